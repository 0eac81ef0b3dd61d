// The rows of plans, which NVSHMEM does not have.
#pragma once

#include <memory>

#include "stage.hpp"

namespace bench {
namespace plans {

static __global__ void fire_and_wait(Buffers /*b*/, uint64_t rounds, shmemx_plan_t plan) {
  for (uint64_t i = 0; i < rounds; ++i) shmemx_plan_wait_block(plan, shmemx_plan_fire_block(plan));
}

// A plan is made when its row first runs, and the next row's takes its place.
class Current {
 public:
  shmemx_plan_t for_put(const Stage& s, size_t count) {
    if (count == count_) return plan_;
    shmemx_plan_destroy(plan_);
    plan_ = shmemx_plan_create();
    shmemx_plan_uint32_put(plan_, s.b.dest, s.b.source, count, s.peer);
    shmemx_plan_commit(plan_);
    count_ = count;
    return plan_;
  }

 private:
  shmemx_plan_t plan_ = SHMEMX_PLAN_INVALID;
  size_t count_ = 0;
};

inline Group group(const Stage& s) {
  const auto current = std::make_shared<Current>();
  Group result{"plans", {}};
  for (const size_t count : {size_t{2}, 32 * kKiB, kMiB}) {
    result.rows.push_back(
        {"plan, fire to done", count * sizeof(uint32_t), "us", 0, count,
         [=](uint64_t n) { s.launch(s.me == 0, fire_and_wait, 1, 256, n, current->for_put(s, count)); },
         s.holds(s.peer, count, 0)});
  }
  return result;
}

}  // namespace plans
}  // namespace bench
