// Remote calls. Unless a case says otherwise, every PE serves, and calls the next.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>

#include "harness.hpp"

using namespace test;

namespace {

constexpr size_t kAny = SHMEMX_CALL_ANY_SIZE;
using Request = shmemx_call_request_t;

// Collective. Functions are forgotten at its end.
struct Calls {
  Calls() { shmemx_call_init(); }
  Calls(const Calls&) = delete;
  Calls& operator=(const Calls&) = delete;
  ~Calls() { shmemx_call_finalize(); }
};

shmemx_call_t bound(const char* name, void* input, size_t input_bytes, void* output, size_t output_bytes, int pe,
                    long options = 0) {
  shmemx_call_t call;
  EXPECT(shmemx_call_bind(&call, name, input, input_bytes, output, output_bytes, options, pe) == SHMEMX_CALL_OK);
  return call;
}

int outcome(const shmemx_call_t& call) {
  EXPECT(shmemx_call_invoke(call) == SHMEMX_CALL_OK);
  return shmemx_call_wait(call);
}

int succeed(const Request* /*request*/) { return SHMEMX_CALL_OK; }

int add_caller(const Request* request) {
  EXPECT(request->stream == nullptr && request->input_bytes == request->output_bytes);
  const auto* input = static_cast<const int*>(request->input);
  for (size_t i = 0; i < request->input_bytes / sizeof(int); ++i)
    static_cast<int*>(request->output)[i] = input[i] + *static_cast<int*>(request->user) + request->caller;
  return SHMEMX_CALL_OK;
}

__global__ void increment(const int* input, int* output, size_t count) {
  for (size_t i = threadIdx.x; i < count; i += blockDim.x) output[i] = input[i] + 1;
}

// `user` points to the size of the block.
int launch_increment(const Request* request) {
  shmemx::launch(increment, 1, *static_cast<unsigned*>(request->user), static_cast<shmemx::Stream>(request->stream),
                 static_cast<const int*>(request->input), static_cast<int*>(request->output),
                 request->input_bytes / sizeof(int));
  return SHMEMX_CALL_OK;
}

// Each output becomes the next input.
__global__ void call_in_turns(Scope scope, shmemx_call_t call, int* input, const int* output, size_t count, int turns,
                              int* line) {
  for (int turn = 0; turn < turns; ++turn) {
    CLAIM(line, (scope == kBlock  ? shmemx_call_invoke_block(call)
                 : scope == kWarp ? shmemx_call_invoke_warp(call)
                                  : shmemx_call_invoke(call)) == SHMEMX_CALL_OK);
    if (scope == kThread) {
      while (shmemx_call_test(call) == SHMEMX_CALL_PENDING) continue;
    }
    CLAIM(line, (scope == kBlock  ? shmemx_call_wait_block(call)
                 : scope == kWarp ? shmemx_call_wait_warp(call)
                                  : shmemx_call_wait(call)) == SHMEMX_CALL_OK);
    for (size_t i = threadIdx.x; i < count; i += blockDim.x) input[i] = output[i];
  }
}

// Holds the server's thread until it is opened, and records whom it has served.
struct Turnstile {
  std::atomic<bool> open{false};
  std::vector<int> served;

  static int pass(const Request* request) {
    auto& self = *static_cast<Turnstile*>(request->user);
    do std::this_thread::sleep_for(std::chrono::milliseconds(2));
    while (!self.open);
    self.served.push_back(request->caller);
    return SHMEMX_CALL_OK;
  }
};

}  // namespace

TEST(a_host_function_turns_inputs_into_outputs) {
  int addend = 1000;
  shmemx_call_register("add", add_caller, &addend, kAny, kAny);
  const Calls calls;
  for (const Space space : {kHostHeap, kGlobals}) {
    for (const size_t count : {0, 1, 1000, 300001}) {
      note(space, count);
      const Array<int> all(2 * count * pes() + 1, space);
      int *input = all + 2 * count * me(), *output = input + count;
      for (const int pe : {next(), me()}) {
        const shmemx_call_t call = bound("add", input, count * sizeof(int), output, count * sizeof(int), pe);
        for (int turn = 0; turn < 3; ++turn) {
          for (size_t i = 0; i < count; ++i) input[i] = static_cast<int>(noise(turn + 3 * pe, i));
          EXPECT(outcome(call) == SHMEMX_CALL_OK);
          for (size_t i = 0; i < count; ++i) EXPECT(output[i] == input[i] + addend + me());
        }
        shmemx_call_unbind(call);
      }
    }
  }
}

// The last PE calls the first, which so has its GPU to itself.
TEST(a_launch_is_called_from_the_host_a_thread_a_warp_and_a_block) {
  constexpr size_t kCount = 3001, kBytes = kCount * sizeof(int);
  constexpr int kTurns = 4;
  unsigned threads = 64;
  shmemx_call_register_launch("increment", launch_increment, &threads, kBytes, kBytes);
  const Calls calls;
  for (const Scope scope : {kHost, kThread, kWarp, kBlock}) {
    note(scope);
    const Array<int> input(kCount), output(kCount);
    const Verdict verdict(kThread);
    if (me() == pes() - 1) {
      std::vector<int> values(kCount);
      for (size_t i = 0; i < kCount; ++i) values[i] = static_cast<int>(noise(scope, i));
      input.write(values);
      const shmemx_call_t call = bound("increment", input.data(), kBytes, output.data(), kBytes, 0,
                                       scope == kHost ? 0 : SHMEMX_CALL_FROM_KERNELS);
      if (scope == kHost) {
        EXPECT(outcome(call) == SHMEMX_CALL_OK);
      } else {
        shmemx::launch(call_in_turns, 1,
                       scope == kThread ? 1
                       : scope == kWarp ? 32
                                        : 100,
                       nullptr, scope, call, input.data(), output.data(), kCount, kTurns, verdict.line());
        shmemx::synchronize();
      }
      for (int& value : values) value += scope == kHost ? 1 : kTurns;
      EXPECT(output.read() == values);
      shmemx_call_unbind(call);
    }
    EXPECT_CLAIMS(verdict);
  }
}

TEST(a_bad_binding_comes_back_as_a_status) {
  const Array<char> host(64, kHostHeap), gpu(64);
  char on_stack[8];
  if (me() == 0) {
    shmemx_call_register("eight", succeed, nullptr, 8, 8);
    shmemx_call_register("any", succeed, nullptr, kAny, kAny);
    shmemx_call_register_launch("launch", succeed, nullptr, 8, 8);
  }
  const Calls calls;
  const auto refused = [](int status, const char* name, void* input, size_t input_bytes, size_t output_bytes, int pe) {
    shmemx_call_t call;
    return shmemx_call_bind(&call, name, input, input_bytes, input, output_bytes, 0, pe) == status &&
           shmemx_call_invoke(call) == status && shmemx_call_test(call) == status && shmemx_call_wait(call) == status;
  };
  EXPECT(refused(SHMEMX_CALL_UNKNOWN_NAME, "eigh", host.data(), 8, 8, 0));
  EXPECT(refused(SHMEMX_CALL_UNKNOWN_NAME, "system", host.data(), 8, 8, 0));
  EXPECT(refused(SHMEMX_CALL_UNKNOWN_NAME, std::string(500, 'x').c_str(), host.data(), 8, 8, 0));
  EXPECT(refused(SHMEMX_CALL_UNKNOWN_NAME, "eight", host.data(), 8, 8, 1));
  EXPECT(refused(SHMEMX_CALL_WRONG_SIZE, "eight", host.data(), 7, 8, 0));
  EXPECT(refused(SHMEMX_CALL_WRONG_SIZE, "eight", host.data(), 8, 16, 0));
  EXPECT(refused(SHMEMX_CALL_WRONG_SIZE, "any", host.data(), size_t{1} << 50, 8, 0));
  EXPECT(refused(SHMEMX_CALL_WRONG_MEMORY, "eight", on_stack, 8, 8, 0));
  EXPECT(refused(SHMEMX_CALL_WRONG_MEMORY, "eight", gpu.data(), 8, 8, 0));
  EXPECT(refused(SHMEMX_CALL_WRONG_MEMORY, "launch", host.data(), 8, 8, 0));
  EXPECT(shmemx_call_invoke(shmemx_call_t{}) == SHMEMX_CALL_NOT_BOUND);

  const shmemx_call_t first = me() == 1 ? bound("eight", host.data(), 8, host + 8, 8, 0) : shmemx_call_t{};
  shmem_barrier_all();
  if (me() != 1) EXPECT(refused(SHMEMX_CALL_REGION_IN_USE, "eight", host + 12, 8, 8, 0));
  shmem_barrier_all();
  if (me() != 1) return;
  shmemx_call_unbind(first);
  std::vector<shmemx_call_t> many(256);
  for (shmemx_call_t& call : many) call = bound("any", nullptr, 0, nullptr, 0, 0);
  EXPECT(refused(SHMEMX_CALL_NO_ROOM, "any", nullptr, 0, 0, 0));
  EXPECT(shmemx_call_invoke(first) == SHMEMX_CALL_NOT_BOUND);
  EXPECT(outcome(many.back()) == SHMEMX_CALL_OK);
}

TEST(a_failure_comes_back_as_a_status_with_no_output_and_the_server_goes_on) {
  const auto obey = [](const Request* request) {
    *static_cast<int*>(request->output) = 1;
    const int status = *static_cast<const int*>(request->input);
    if (status == 99) throw std::runtime_error("it was told to throw");
    return status;
  };
  unsigned good = 32, bad = 4096;
  const Array<int> host(2 * static_cast<size_t>(pes()), kHostHeap), gpu(2 * static_cast<size_t>(pes()));
  shmemx_call_register("obey", obey, nullptr, 4, 4);
  shmemx_call_register_launch("good", launch_increment, &good, 4, 4);
  shmemx_call_register_launch("bad", launch_increment, &bad, 4, 4);
  const Calls calls;
  const size_t mine = 2 * static_cast<size_t>(me());
  int *input = host + mine, *output = input + 1;
  const shmemx_call_t call = bound("obey", input, 4, output, 4, next());
  for (const auto& [order, status] : {std::pair{7, 7},
                                      {99, SHMEMX_CALL_FAILED},
                                      {SHMEMX_CALL_PENDING, SHMEMX_CALL_FAILED},
                                      {SHMEMX_CALL_WRONG_SIZE, SHMEMX_CALL_WRONG_SIZE},
                                      {0, SHMEMX_CALL_OK}}) {
    note(order);
    *input = order;
    EXPECT(outcome(call) == status && *output == (status == SHMEMX_CALL_OK));
  }
  EXPECT(outcome(bound("bad", gpu + mine, 4, gpu + (mine + 1), 4, next())) == SHMEMX_CALL_FAILED);
  EXPECT(gpu.read()[mine + 1] == 0);
  EXPECT(outcome(bound("good", gpu + mine, 4, gpu + (mine + 1), 4, next())) == SHMEMX_CALL_OK);
  EXPECT(gpu.read()[mine + 1] == 1);
}

// PE 1 queues many calls at PE 0 before each of the others makes one.
TEST(calls_pipeline_and_a_long_queue_does_not_hold_up_other_callers) {
  constexpr size_t kMany = 40;
  for (const auto enter : {shmemx_call_register, shmemx_call_register_launch}) {
    Turnstile turnstile;
    if (me() == 0) enter("pass", Turnstile::pass, &turnstile, 0, 0);
    {
      const Calls calls;
      std::vector<shmemx_call_t> mine(me() == 1 ? kMany : 1);
      for (shmemx_call_t& call : mine) call = bound("pass", nullptr, 0, nullptr, 0, 0);
      for (const bool first : {true, false}) {
        shmem_barrier_all();
        if (first != (me() == 1)) continue;
        for (const shmemx_call_t& call : mine) EXPECT(shmemx_call_invoke(call) == SHMEMX_CALL_OK);
      }
      EXPECT(shmemx_call_test(mine[0]) == SHMEMX_CALL_PENDING && shmemx_call_invoke(mine[0]) == SHMEMX_CALL_BUSY);
      shmem_barrier_all();
      turnstile.open = true;
    }
    if (me() != 0) continue;
    const std::vector<int>& served = turnstile.served;
    EXPECT(served.size() == kMany + pes() - 1);
    EXPECT(std::count(served.end() - kMany / 2, served.end(), 1) == kMany / 2);
  }
}

// It leaves the calls open, so it is the last.
TEST(finalize_waits_for_calls_that_are_under_way) {
  static Turnstile turnstile;
  turnstile.open = true;
  shmemx_call_register("pass", Turnstile::pass, &turnstile, 0, 0);
  shmemx_call_init();
  std::vector<shmemx_call_t> mine(30);
  for (shmemx_call_t& call : mine) call = bound("pass", nullptr, 0, nullptr, 0, next());
  for (const shmemx_call_t& call : mine) EXPECT(shmemx_call_invoke(call) == SHMEMX_CALL_OK);
  std::atexit([] {
    if (turnstile.served.size() != 30) std::_Exit(1);
  });
}

int main(int argc, char** argv) { return run(argc, argv); }
