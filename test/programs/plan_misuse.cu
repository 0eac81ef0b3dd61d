// Makes one mistake with a plan on the last PE, while the other PEs wait for it.
#include <functional>
#include <map>

#include "harness.hpp"

using namespace test;

namespace {

__global__ void fire(shmemx_plan_t plan) { shmemx_plan_fire(plan); }

void fire_and_settle(shmemx_plan_t plan) {
  shmemx::launch(fire, 1, 1, nullptr, plan);
  shmemx::synchronize();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  shmem_init();
  auto* words = static_cast<uint64_t*>(shmemx_calloc_gpu(4, sizeof(uint64_t)));
  auto* freed = static_cast<uint64_t*>(shmemx_calloc_gpu(4, sizeof(uint64_t)));
  shmemx_plan_t plan = shmemx_plan_create(), stale = shmemx_plan_create();
  shmemx_plan_uint64_put(plan, words, words + 1, 1, next());
  shmemx_plan_uint64_put(stale, freed, words, 1, next());
  shmemx_plan_commit(stale);
  shmem_free(freed);

  const auto fire_then_destroy = [&] {
    shmemx_plan_commit(plan);
    fire_and_settle(plan);
    shmemx_plan_destroy(plan);
  };
  const std::map<std::string, std::function<void()>> mistakes{
      {"too-many",
       [] {
         for (int i = 0; i < 1000; ++i) shmemx_plan_create();
       }},
      {"too-long",
       [&] {
         for (int i = 0; i < 1000; ++i) shmemx_plan_uint64_put(plan, words, words + 1, 1, next());
       }},
      {"record-freed", [&] { shmemx_plan_uint64_put(plan, freed, words, 1, next()); }},
      {"fire-freed", [&] { fire_and_settle(stale); }},
      {"stream-freed", [&] { shmemx_plan_fire_on_stream(stale, nullptr); }},
      {"uncommitted", [&] { fire_and_settle(plan); }},
      {"destroyed",
       [&] {
         fire_then_destroy();
         fire_and_settle(plan);
       }},
      {"changed",
       [&] {
         shmemx_plan_commit(plan);
         shmemx_plan_set_threshold(plan, 2);
       }},
      {"threshold", [&] { shmemx_plan_set_threshold(plan, 0); }},
      {"half-arrived",
       [&] {
         shmemx_plan_set_threshold(plan, 2);
         fire_then_destroy();
       }},
      {"half-freed",
       [&] {
         shmemx_plan_set_threshold(plan, 2);
         shmemx_plan_commit(plan);
         fire_and_settle(plan);
         shmem_free(words);
       }},
      {"at-gate", [&] {
         shmemx_plan_set_gate(plan, words + 2);
         fire_then_destroy();
       }}};
  if (me() == pes() - 1) mistakes.at(argv[1])();
  settle();
  shmem_finalize();
  return 0;
}
