// What waits for what. Each test holds up one part of a job, and looks at what gets past it.
#include <criterion/criterion.h>

#include "fake_job.hpp"

using namespace kshmem;
using namespace kshmem::fake;

namespace {

constexpr int kBulkChannel = 1;
constexpr u64 kFlag = 64, kOtherFlag = 128, kData = 1 << 20, kOtherData = 8 << 20;

// PE 0 sends, from a GPU heap that holds ones. No thread runs but the test's.
struct Job {
  explicit Job(int for_contexts = -1, rma::Use use = rma::Use::none, bool orders_writes = false) {
    network.orders_writes = orders_writes;
    for (int pe = 0; pe < 3; ++pe) pes.emplace_back(network, pe, 3, for_contexts).attach_gpu();
    std::memset(pes[0].gpu_heap.data(), 1, kHeapBytes);
    if (use != rma::Use::none) register_heaps(pes, kGpuHeap, use);
  }

  Pe& target() { return pes[1]; }
  Channel& channel() { return pes[0].channels[0]; }
  void run(int turns = 2000) {
    for (int turn = 0; turn < turns; ++turn) {
      for (Pe& pe : pes) pe.channels.serve_as_first(false, true);
    }
    // The helper kernel is started only after some microseconds.
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    if (turns > 100) run(100);
  }

  void put(u64 offset, u64 bytes, int pe = 1, u32 number = 0) {
    pes[0].channels[number].put(pe, make_address(kGpuHeap, offset), {pes[0].gpu_heap.data(), true}, bytes,
                                Completion::deferred);
  }
  void put_staged(u64 offset, u64 bytes) {
    channel().put(1, make_address(kGpuHeap, offset), on_host(pes[0].gpu_heap.data()), bytes, Completion::deferred);
  }
  void amo(Command command, u64 offset, u64 value, u64* result = nullptr) {
    channel().amo(1, command, make_address(kGpuHeap, offset), value, 0, on_host(result), Completion::deferred);
  }
  void signal(u64 offset, u64 after_bytes) { amo(Command::signal(Atomic::store, after_bytes), offset, 1); }

  u64 word(u64 offset) { return *reinterpret_cast<u64*>(target().gpu_heap.data() + offset); }
  bool has_data(u64 offset, u64 bytes, int pe = 1) {
    return std::ranges::all_of(std::span(pes[pe].gpu_heap.data() + offset, bytes), [](char byte) { return byte == 1; });
  }

  Network network;
  std::deque<Pe> pes;
};

}  // namespace

TestSuite(registered, .timeout = 60);
TestSuite(signals, .timeout = 60);
TestSuite(inbox, .timeout = 60);
TestSuite(runs, .timeout = 60);
TestSuite(bulk, .timeout = 60);
TestSuite(stopped_peer, .timeout = 60);

Test(registered, a_signal_waits_for_the_write_and_for_the_flush_after_it) {
  Job job(-1, rma::Use::large);
  job.network.transfers_held = true;
  job.put(kData, 3 << 20);
  job.signal(kFlag, 3 << 20);
  job.run();
  cr_expect(job.network.transfers_started == 3 && job.word(kFlag) == 0);
  job.network.transfers_held = false;
  job.run();
  cr_expect(job.has_data(kData, 3 << 20) && job.word(kFlag) == 1 && job.target().gpu.flushes > 0);
  cr_expect(job.target().gpu.writes_started == 0);
}

Test(registered, a_target_whose_cpu_carries_out_the_writes_learns_that_it_has_work) {
  Job job;
  register_heaps(job.pes, kHostHeap, rma::Use::large);
  Channel& target = job.target().channels[0];
  job.run();
  cr_assert(!target.serve());
  job.channel().put(1, make_address(kHostHeap, kData), on_host(job.pes[0].gpu_heap.data()), 1 << 20,
                    Completion::deferred);
  bool had_work = false;
  for (int turn = 0; turn < 200; ++turn) {
    job.channel().serve();
    had_work |= target.serve();
  }
  cr_expect(job.network.transfers_started == 1 && had_work && job.target().host_heap.data()[kData] == 1);
}

Test(registered, a_transfer_waits_for_a_staged_put_only_behind_a_fence) {
  for (const bool fenced : {false, true}) {
    for (const bool write : {false, true}) {
      Job job(-1, rma::Use::large);
      job.target().gpu.held[GpuCopier::kInward] = true;
      job.put_staged(kData, 4096);
      if (fenced) job.channel().fence();
      if (write) {
        job.put(kOtherData, 4096);
      } else {
        job.channel().get(1, make_address(kGpuHeap, kData), {job.pes[0].gpu_heap.data() + kData, true}, 4096,
                          Completion::deferred);
      }
      job.run();
      cr_expect(job.network.transfers_started == (fenced ? 0 : 1), "fenced %d, write %d", fenced, write);
      job.target().gpu.held[GpuCopier::kInward] = false;
      job.run();
      cr_expect(job.network.transfers_started == 1 && job.has_data(kData, 4096, fenced && !write ? 0 : 1));
    }
  }
}

Test(registered, a_signal_is_posted_behind_its_data_at_once_only_where_writes_are_ordered) {
  for (const bool ordered : {false, true}) {
    Job job(-1, rma::Use::all, ordered);
    job.network.transfers_held = true;
    job.put(kOtherData, 4096);
    job.signal(kData, 4096);
    job.put(kOtherData + 4096, 4096);
    job.run();
    cr_expect(job.network.transfers_started == (ordered ? 3 : 2), "ordered %d", ordered);
    job.network.transfers_held = false;
    job.network.port(1).held = true;
    job.run();
    cr_expect(job.has_data(kOtherData, 8192) && job.word(kData) == 1 && job.target().gpu.served.empty());
  }
}

Test(registered, a_signal_that_adds_waits_for_the_write_and_holds_up_no_later_one) {
  Job job(-1, rma::Use::all);
  job.network.transfers_held = true;
  job.put(kOtherData, 4096);
  job.amo(Command::signal(Atomic::add, 4096), kData, 1);
  job.put(kOtherData + 4096, 4096);
  job.run();
  cr_expect(job.network.transfers_started == 2 && job.word(kData) == 0);
  job.network.transfers_held = false;
  job.run();
  cr_expect(job.word(kData) == 1);
}

Test(registered, a_flood_of_words_gathers_in_batches_and_the_last_store_to_each_wins) {
  constexpr u64 kWords = 700, kStores = 10 * kWords;
  Job job(-1, rma::Use::all);
  job.network.transfers_held = true;
  for (u64 i = 0; i < kStores; ++i) job.amo(Command::put_scalar(8), kData + i % kWords * 8, i);
  job.network.transfers_held = false;
  job.run(20000);
  cr_expect(job.network.transfers_started > 0 && job.network.transfers_started < static_cast<int>(kStores / 4));
  for (u64 i = 0; i < kWords; ++i) cr_assert(job.word(kData + i * 8) == kStores - kWords + i);
  const int before = job.network.transfers_started;
  job.amo(Command::put_scalar(8), kData, 1);
  cr_expect(job.network.transfers_started == before + 1, "it is over once the batches are");
}

Test(signals, one_is_delayed_behind_its_data_while_later_data_goes_ahead) {
  Job job;
  job.target().gpu.held[GpuCopier::kInward] = true;
  job.put(kData, 4096);
  job.signal(kFlag, 4096);
  job.put(kOtherData, 4096);
  job.signal(kOtherFlag, 4096);
  job.run();
  cr_expect(job.target().gpu.writes_started == 2 && job.target().gpu.served.empty());
  job.target().gpu.held[GpuCopier::kInward] = false;
  job.run();
  cr_expect(job.word(kFlag) == 1 && job.word(kOtherFlag) == 1 && job.has_data(kOtherData, 4096));
  cr_expect((job.target().gpu.served.at(0).bits & Command::kAcquire) != 0);
}

Test(signals, a_fence_keeps_data_behind_a_word_that_is_still_in_the_inbox) {
  Job job;
  job.target().gpu.held[GpuCopier::kHelper] = true;
  job.amo(Command::put_scalar(8), kFlag, 5);
  job.channel().fence();
  job.put(kData, 4096);
  job.run();
  cr_expect(job.target().gpu.writes_started == 0);
  job.target().gpu.held[GpuCopier::kHelper] = false;
  job.run();
  cr_expect(job.word(kFlag) == 5 && job.has_data(kData, 4096));
}

Test(inbox, entries_share_a_round_unless_they_clash) {
  Job job;
  job.target().gpu.held[GpuCopier::kHelper] = true;
  const Command store = Command::put_scalar(8), add = Command::amo(Atomic::add, 8);
  job.amo(add, kFlag, 1);
  job.amo(add, kFlag, 2);
  job.amo(store, kOtherFlag, 3);
  job.amo(store, kOtherFlag, 4);
  job.run();
  job.target().gpu.held[GpuCopier::kHelper] = false;
  job.run();
  std::vector<bool> ordered;
  for (const Command command : job.target().gpu.served) ordered.push_back(command.ordered());
  cr_expect((ordered == std::vector{false, false, false, true}));
  cr_expect(job.word(kFlag) == 3 && job.word(kOtherFlag) == 4);
}

Test(inbox, a_full_one_holds_its_senders_back_and_loses_nothing) {
  constexpr u64 kAdds = kInboxCells + 5000;
  Job job;
  job.target().gpu.held[GpuCopier::kHelper] = true;
  std::vector<u64> fetched(kAdds / 1000);
  for (u64 i = 0; i < kAdds; ++i) {
    const bool fetches = i % 1000 == 999;
    job.amo(Command::amo(Atomic::add, 8, fetches ? Command::kFetch : 0), kFlag, 1,
            fetches ? &fetched[i / 1000] : nullptr);
    if (fetches) job.run(20);
  }
  job.run();
  cr_expect(job.word(kFlag) == 0);
  job.target().gpu.held[GpuCopier::kHelper] = false;
  job.run();
  job.run();
  cr_expect(job.word(kFlag) == kAdds);
  for (u64 i = 0; i < fetched.size(); ++i) cr_expect(fetched[i] == 1000 * i + 999);
}

namespace {

// It has a ring on PE 0, into which the test writes as a kernel would.
struct JobWithRing : Job {
  explicit JobWithRing(rma::Use use = rma::Use::none) : Job(-1, use) { channel().attach_ring(ring(), nullptr); }
  HostRing& ring() const { return *reinterpret_cast<HostRing*>(pages.data()); }
  void post(Command command, int pe, u64 offset, u64 operand) {
    ring().cells[tail++] = Cell::make(Cell::kMark, command, pe, make_address(kGpuHeap, offset), operand, 0);
  }

  Pages pages{sizeof(HostRing)};
  u32 tail = 0;
};

}  // namespace

Test(runs, words_for_several_pes_travel_together_and_each_gets_its_answer) {
  constexpr u32 kWords = 3000;
  JobWithRing job;
  job.pes[2].spaces[kGpuHeap].on_gpu = false;
  for (u32 i = 0; i < kWords; ++i) job.post(Command::amo(Atomic::add, 8, Command::kFetch), 1 + i % 2, kFlag, 1);
  job.run();
  for (u32 i = 0; i < kWords; ++i) cr_assert(job.ring().cells[i].word[2] == i / 2 && job.ring().cells[i].word[3] == 0);
  cr_expect(job.ring().cursors.completed == kWords && job.ring().cursors.answered == kWords);
  cr_expect(job.network.bytes_sent < 26 * kWords, "%llu bytes", job.network.bytes_sent);
}

Test(runs, they_stay_runs_behind_a_target_that_has_stopped) {
  constexpr u32 kWords = 100000;
  JobWithRing job;
  job.network.port(1).held = true;
  for (u32 i = 0; i < kWords; ++i) job.post(Command::amo(Atomic::add, 8), 1, kFlag, 1);
  job.run();
  job.network.port(1).held = false;
  job.run();
  job.run();
  cr_expect(job.word(kFlag) == kWords && job.network.bytes_sent < 17 * kWords, "%llu bytes", job.network.bytes_sent);
}

Test(runs, one_stays_behind_a_fence_and_behind_an_earlier_store_to_its_word) {
  JobWithRing job;
  job.target().gpu.held[GpuCopier::kInward] = true;
  job.put_staged(kData, 4096);
  job.post(Command::of(Request::fence), 0, 0, 0);
  for (u32 i = 0; i < 200; ++i) job.post(Command::put_scalar(8), 1, kOtherData + 8 * (i % 100), i);
  job.run();
  cr_expect(job.target().gpu.served.empty() && job.ring().cursors.completed == 0);
  job.target().gpu.held[GpuCopier::kInward] = false;
  job.run();
  const std::vector<Command>& served = job.target().gpu.served;
  cr_assert(served.size() == 200 && job.has_data(kData, 4096) && job.ring().cursors.completed == job.tail);
  cr_expect((served[0].bits & Command::kAcquire) != 0 && served[100].ordered());
  cr_expect(std::ranges::count_if(served, &Command::ordered) == 1);
}

Test(runs, a_few_stores_are_left_to_the_nic_and_atomics_wait_for_those) {
  JobWithRing job(rma::Use::all);
  job.network.transfers_held = true;
  for (u32 i = 0; i < 32; ++i) job.post(Command::put_scalar(8), 1, kData + 8 * i, 5);
  for (u32 i = 0; i < 32; ++i) job.post(Command::amo(Atomic::add, 8), 1, kData + 8 * i, 1);
  job.run();
  cr_expect(job.network.transfers_started == 32 && job.target().gpu.served.empty());
  job.network.transfers_held = false;
  job.run();
  cr_expect(job.word(kData) == 6 && job.word(kData + 8 * 31) == 6 && job.network.bytes_sent < 32 * 20);
}

Test(runs, one_that_reaches_past_the_heap_is_refused_whole) {
  JobWithRing job;
  for (u32 i = 0; i < 20; ++i) job.post(Command::put_scalar(8), 1, i == 7 ? kHeapBytes : 8 * i, 5);
  const std::string problem = attempt([&] { job.run(); });
  cr_expect(problem.find("lies outside symmetric memory") != std::string::npos && job.word(0) == 0);
}

Test(bulk, small_operations_pass_it_unless_something_orders_them) {
  using Step = void (*)(Job&);
  const std::pair<Step, bool> cases[] = {
      {[](Job& job) { job.amo(Command::put_scalar(8), kFlag, 1); }, true},
      {[](Job& job) { job.put(kOtherData, 4096), job.signal(kFlag, 4096); }, true},
      {[](Job& job) { job.signal(kFlag, kBulkBytes); }, false},
      {[](Job& job) { job.channel().fence(), job.amo(Command::put_scalar(8), kFlag, 1); }, false},
      {[](Job& job) { job.put(kData + 64, 4096), job.signal(kFlag, 4096); }, false},
  };
  for (int number = 0; const auto& [step, passes] : cases) {
    Job job(0);
    job.network.port(1, kBulkChannel).held = true;
    job.put(kData, kBulkBytes);
    step(job);
    job.run();
    cr_expect(!job.has_data(kData, 8) && job.word(kFlag) == (passes ? 1 : 0), "case %d", number);
    ++number;
    job.network.port(1, kBulkChannel).held = false;
    job.run();
    cr_expect(job.has_data(kData, kBulkBytes) && job.word(kFlag) == 1);
  }
}

Test(bulk, it_waits_for_a_small_put_before_the_fence) {
  Job job(0);
  job.network.port(1).held = true;
  job.put(kOtherData, 4096);
  job.channel().fence();
  job.put(kData, kBulkBytes);
  job.run();
  cr_expect(!job.has_data(kData, 8));
  job.network.port(1).held = false;
  job.run();
  cr_expect(job.has_data(kData, kBulkBytes) && job.has_data(kOtherData, 4096));
}

Test(stopped_peer, it_takes_neither_all_buffers_nor_the_place_of_the_others_in_line) {
  for (const u32 number : {0, 1}) {
    Job job(1);
    for (int channel = 0; channel < 3; ++channel) job.network.port(2, channel).held = true;
    for (int i = 0; i < 400; ++i) {
      job.put(kData, i % 2 == 0 ? 1 << 20 : 20000, 2, number);
      job.run(5);
    }
    job.put(kData, 4 << 20, 1, number);
    job.put(kOtherData, 20000, 1, number);
    job.run();
    cr_expect(job.has_data(kData, 4 << 20) && job.has_data(kOtherData, 20000) && !job.has_data(kData, 8, 2));
    cr_expect((job.pes[0].channels.debtors() == std::vector{2}));
  }
}
