// What a PE posts in its host heap for the others' watchdogs: what it has long been waiting for, and that it lives.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <chrono>
#include <optional>

#include "device/abi/stall.hpp"
#include "device/abi/team.hpp"

namespace kshmem {

// Host calls and kernels each have their own sequence of collectives on a team.
enum Side : u8 { kOnHost, kInKernel, kSides };

struct PeerStatus {
  struct Wait {
    Stall::Kind kind;
    Side side;
    bool disputed;  // in an active set: all whom it waits for have come, and not with its signature
    u32 step;
    u64 team;  // the slot, or a SetCode
    Vector signature;
    std::array<char, 240> call;  // in words, with its signature

    bool is_collective() const { return kind == Stall::collective || kind == Stall::active_set; }
    bool same_signature(const Wait& other) const {
      return signature.low == other.signature.low && signature.high == other.signature.high;
    }
  };

  u64 check;        // of all that follows, since it is read while it is written
  u32 beat;         // tells a PE that still waits from one that is stopped
  int leaver;       // one more than a PE known to be finalizing, or 0
  bool leaving;     // it is finalizing, and its kernels have ended
  bool idle;        // it does nothing but wait, as far as can be told
  bool one_thread;  // makes its host calls
  u32 count;
  // Its longest wait that is not for the members of a collective, in words. Such a wait is what holds collectives up.
  struct Root {
    u32 rank,
        age_ms;  // the former is 0 if there is none, and higher for a kind that other waits are likelier to follow from
    std::array<char, 112> place;
    std::array<char, 200> awaited;
  } root;
  std::array<Wait, 4> waits;
  // Those that it has begun, on the first team slots. The kernels' are known only once it is leaving.
  std::array<std::array<u32, kLargeSlots>, kSides> steps;
};

// For the PEs of one node, and for one that calls shmem_global_exit.
struct LivenessWords {
  static constexpr u32 kFlushed = 0x666c7573;  // unlike what a late answer to another question may hold
  static constexpr std::chrono::seconds kTimeToFlush{2};

  // A notice says with which status the job ends.
  static u32 notice_of(int status) { return 256 + static_cast<u8>(status); }
  static std::optional<int> status_in(u32& notice) {
    const u32 word = std::atomic_ref(notice).load();
    return word != 0 ? std::optional<int>(word % 256) : std::nullopt;
  }

  // Robust, and held by the watchdog, so that the kernel marks it if the process dies.
  alignas(64) pthread_mutex_t alive;
  alignas(64) u32 held;  // at one offset on every architecture, whatever the size of its mutexes
  u32 ending;            // on the node's first PE: the notice of the first to fail
  u32 global_exit;       // the notice of a PE that has called it
  u32 flushed;           // the answer to that
};

}  // namespace kshmem
