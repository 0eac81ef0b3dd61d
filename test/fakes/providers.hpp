// How the providers that fabric.cpp fakes differ, and what it keeps of their objects.
#pragma once

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include <vector>

#include "nic.hpp"

struct Rules {
  const char* name;
  int mr_mode;
  std::uint32_t protocol;
  std::size_t inject_size;
  bool orders_writes, has_atomics;
};
constexpr int kBasic = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
constexpr Rules kRules[] = {
    {"cxi", FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY, FI_PROTO_UNSPEC, 192, true, true},
    {"efa", kBasic, FI_PROTO_EFA, 32, false, false},
    {"verbs", kBasic, FI_PROTO_UNSPEC, 128, true, true}};
constexpr std::size_t kLargestMessage = 1 << 20;  // far below the real ones, so that splitting is tried

struct Registration {
  fid_mr face;
  nic::Window window;
  std::uint64_t access;
  bool on_gpu;
  fid* endpoint;
};

struct Held {
  fi_op op;  // a write and a read are FI_ATOMIC_WRITE and FI_ATOMIC_READ
  iovec here;
  fi_rma_iov there;
  void* context;
  std::string injected{};
  std::uint64_t operand = 0, expected = 0;
  std::optional<std::uint64_t> polls{};  // of the target, when it was first due
};

struct FakeDomain {
  int device = 0;
  bool hmem = false, hybrid = false;
};

struct FakeEndpoint {
  FakeDomain domain;
  bool orders_writes = false;
  fid* queue = nullptr;
  std::vector<Held> held{};
  std::size_t rung = 0;  // how many of those the NIC has been told of
};
