// What the fake CUDA driver tells a test of this PE's links. No kernel may be running when it starts or stops.
#pragma once

struct FakeTraffic {
  long read[8], written[8];  // bytes, by GPU
  long atomics;              // those that were the first to touch a page; they are told apart only on x86-64
};

extern "C" [[gnu::visibility("default")]] void fake_cuda_start_counting();
extern "C" [[gnu::visibility("default")]] void fake_cuda_stop_counting(FakeTraffic* traffic);
