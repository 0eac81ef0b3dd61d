// Copies go in lists, keep their order, and get done even if no kernel can run.
#include "src/gpu/list_copier.hpp"

#include <criterion/criterion.h>

#include "fake_job.hpp"

using namespace kshmem;

namespace {

struct Copies {
  Copies() {
    std::ranges::generate(source, [&] { return static_cast<char>(random()); });
  }

  void write(u64 to, u64 from, u64 bytes) {
    copier.write(&heap[to], &source[from], bytes);
    std::memcpy(&model[to], &source[from], bytes);
  }
  void finish() {
    copier.mark(GpuCopier::kInward, &mark, ++marks);
    while (mark != marks) copier.poll();
  }

  static constexpr u64 kBytes = 4 << 20;
  std::mt19937_64 random{9};
  std::vector<char> source = std::vector<char>(kBytes), heap = source, model = source;
  u64 mark = 0, marks = 0;
  fake::GpuState gpu;
  bool reachable = true;
  ListCopier copier{std::make_unique<fake::Copier>(gpu), [this](const void*) { return reachable; },
                    [](std::span<char>) { return nullptr; }};
};

}  // namespace

TestSuite(copy_lists, .timeout = 60);

Test(copy_lists, a_thousand_scattered_records_cost_one_launch_and_a_lone_one_none) {
  Copies copies;
  copies.write(0, 0, 500);
  copies.finish();
  cr_expect(copies.gpu.writes_started == 1 && copies.gpu.lists_launched == 0);
  for (u64 i = 0; i < 1000; ++i) copies.write(i * 37 % 1000 * 512, i * 504, 500);
  copies.finish();
  cr_expect(copies.gpu.writes_started == 1 && copies.gpu.lists_launched == 1 && copies.heap == copies.model);
}

Test(copy_lists, a_full_batch_goes_in_a_list_and_half_a_batch_does_not) {
  Copies copies;
  copies.write(0, 0, 128 << 10);
  copies.finish();
  cr_expect(copies.gpu.writes_started == 1 && copies.gpu.lists_launched == 0);
  for (u64 i = 0; i < 8; ++i) {
    copies.write(i << 18, 24 + (i << 18), 256 << 10);
    copies.finish();
  }
  cr_expect(copies.gpu.lists_launched == 8 && copies.heap == copies.model);
}

Test(copy_lists, the_engines_get_whole_copies_of_a_withdrawn_list) {
  Copies copies;
  copies.gpu.held[GpuCopier::kHelper] = true;
  for (u64 i = 0; i < 8; ++i) copies.write(i << 18, 24 + (i << 18), 256 << 10);
  copies.finish();
  cr_expect(copies.gpu.lists_launched == 1 && copies.gpu.writes_started == 8 && copies.heap == copies.model);
  copies.gpu.held[GpuCopier::kHelper] = false;
  copies.copier.poll();
}

Test(copy_lists, memory_that_the_kernel_cannot_address_is_left_to_the_engines) {
  Copies copies;
  copies.reachable = false;
  for (u64 i = 0; i < 100; ++i) copies.write(i * 1000, i * 500, 500);
  copies.finish();
  cr_expect(copies.gpu.lists_launched == 0 && copies.gpu.writes_started == 100 && copies.heap == copies.model);
}

Test(copy_lists, the_later_of_two_copies_to_the_same_bytes_wins) {
  Copies copies;
  for (int round = 0; round < 200; ++round) {
    copies.gpu.held[GpuCopier::kHelper] = round % 7 == 1;
    for (u64 left = copies.random() % 60; left > 0; --left) {
      const u64 bytes = 1 + copies.random() % (u64{1} << copies.random() % 19);
      copies.write(copies.random() % (round % 2 == 0 ? 20000 : Copies::kBytes - bytes), copies.random() % 100000,
                   bytes);
      if (copies.random() % 16 == 0) copies.copier.mark(GpuCopier::kInward, &copies.mark, ++copies.marks);
    }
    copies.finish();
    cr_assert(copies.heap == copies.model, "round %d", round);
  }
  cr_expect(copies.gpu.lists_launched > 100);
}

Test(copy_lists, a_kernel_that_starts_late_finds_its_list_withdrawn) {
  Copies copies;
  copies.gpu.held[GpuCopier::kHelper] = true;
  for (u64 i = 0; i < 100; ++i) copies.write(i * 1000, i * 500, 500);
  copies.finish();
  cr_expect(copies.gpu.lists_launched == 1 && copies.gpu.writes_started == 100 && copies.heap == copies.model);
  std::ranges::fill(copies.source, 0);
  copies.gpu.held[GpuCopier::kHelper] = false;
  copies.copier.poll();
  cr_expect(copies.heap == copies.model);
}
