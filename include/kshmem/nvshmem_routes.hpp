// NVSHMEM's calls that name their route. One that asks for a route which the PE does not have does nothing, and says
// so.
#pragma once

namespace nvshmemx {

enum class threadgroup { thread, warp, block };

namespace addressing {
struct Auto {};
struct Pointer {};
struct CFT {};
}  // namespace addressing

namespace transport_policy {
struct Auto {};
struct SM {};
struct TMA {};
struct CE {};
struct Network {};
}  // namespace transport_policy

// Calls take these as hints, and find out for themselves.
namespace memory_space {
enum class source { shared, global, generic };
enum class dest { shared, global, generic };
}  // namespace memory_space

}  // namespace nvshmemx

#if defined(KSHMEM_DEVICE_PASS) || defined(KSHMEM_CPU_KERNELS)
namespace kshmem {
namespace calls {

// clang-format off
template <nvshmemx::threadgroup> struct GroupOf { using Type = Thread; };
template <> struct GroupOf<nvshmemx::threadgroup::warp> { using Type = device::Warp; };
template <> struct GroupOf<nvshmemx::threadgroup::block> { using Type = device::Block; };

// Whether a part of a route is to be had, for a PE that is mapped or not. The ordinary path stands in for the network.
KSHMEM_DEVICE bool offers(nvshmemx::addressing::Auto /*part*/, bool /*mapped*/) { return true; }
KSHMEM_DEVICE bool offers(nvshmemx::addressing::Pointer /*part*/, bool mapped) { return mapped; }
KSHMEM_DEVICE bool offers(nvshmemx::transport_policy::Auto /*part*/, bool /*mapped*/) { return true; }
KSHMEM_DEVICE bool offers(nvshmemx::transport_policy::Network /*part*/, bool /*mapped*/) { return true; }
KSHMEM_DEVICE bool offers(nvshmemx::transport_policy::SM /*part*/, bool mapped) { return mapped; }
KSHMEM_DEVICE bool offers(nvshmemx::transport_policy::TMA /*part*/, bool mapped) { return mapped && device::tma::has_loan(); }
template <class Part> KSHMEM_DEVICE bool offers(Part /*part*/, bool /*mapped*/) { return false; }

template <class Policy> struct PathsOf { static constexpr u32 kMask = (KSHMEM_PATHS); };
template <> struct PathsOf<nvshmemx::transport_policy::SM> { static constexpr u32 kMask = (KSHMEM_PATHS) & ~KSHMEM_PATH_TMA; };
// clang-format on

template <class Addressing, class Policy, class Agent>
KSHMEM_DEVICE int route_status(const Agent& agent, const void* remote, int pe) {
  if (pe < 0 || pe >= agent.world().size) return NVSHMEMX_ERROR_INVALID_VALUE;
  const bool mapped = remote == nullptr || agent.pointer(remote, pe) != nullptr;
  return offers(Addressing{}, mapped) && offers(Policy{}, mapped) ? NVSHMEMX_SUCCESS : NVSHMEMX_ERROR_NOT_SUPPORTED;
}

}  // namespace calls
}  // namespace kshmem

#define KSHMEM_ROUTED(name, remote, pe, ...)                                       \
  {                                                                                \
    using namespace kshmem;                                                        \
    using Group = typename calls::GroupOf<Scope>::Type;                            \
    const device::Agent<Group, calls::PathsOf<Policy>::kMask> agent{#name};        \
    const int status = calls::route_status<Addressing, Policy>(agent, remote, pe); \
    if (status == NVSHMEMX_SUCCESS) {                                              \
      __VA_ARGS__;                                                                 \
    }                                                                              \
    return status;                                                                 \
  }
#else
#define KSHMEM_ROUTED(...) ;
#endif

// clang-format off
#define KSHMEM_ROUTE class Addressing, class Policy, nvshmemx::threadgroup Scope
#define KSHMEM_TYPED_ROUTE \
  class T, KSHMEM_ROUTE, nvshmemx::memory_space::source = nvshmemx::memory_space::source::generic, \
  nvshmemx::memory_space::dest = nvshmemx::memory_space::dest::generic
#define KSHMEM_ROUTED_TRANSFERS(S, when) \
  template <KSHMEM_TYPED_ROUTE> __device__ int nvshmemx_put##S(T* dest, const T* source, size_t nelems, int pe) \
    KSHMEM_ROUTED(nvshmemx_put##S, dest, pe, \
                  calls::transfer<sizeof(T), Direction::put, Completion::when>(agent, dest, source, nelems, pe)) \
  template <KSHMEM_TYPED_ROUTE> __device__ int nvshmemx_get##S(T* dest, const T* source, size_t nelems, int pe) \
    KSHMEM_ROUTED(nvshmemx_get##S, source, pe, \
                  calls::transfer<sizeof(T), Direction::get, Completion::when>(agent, dest, source, nelems, pe)) \
  template <KSHMEM_TYPED_ROUTE> __device__ int nvshmemx_put_signal##S( \
      T* dest, const T* source, size_t nelems, uint64_t* sig_addr, uint64_t signal, int sig_op, int pe) \
    KSHMEM_ROUTED(nvshmemx_put_signal##S, sig_addr, pe, \
                  calls::put_signal<sizeof(T), Completion::when>(agent, dest, source, nelems, sig_addr, signal, sig_op, pe))
#define KSHMEM_ROUTED_ORDER(order) \
  template <KSHMEM_ROUTE> __device__ int nvshmemx_##order() KSHMEM_ROUTED(nvshmemx_##order, nullptr, 0, agent.order())
#define KSHMEM_ROUTED_QUERY(...) \
  template <KSHMEM_ROUTE, __VA_ARGS__> \
  __device__ int nvshmemx_rma_capability(const void* remote, const void* /*local*/, size_t /*bytes*/, int pe) \
    KSHMEM_ROUTED(nvshmemx_rma_capability, remote, pe, )

KSHMEM_ROUTED_TRANSFERS(, blocking)
KSHMEM_ROUTED_TRANSFERS(_nbi, deferred)
KSHMEM_ROUTED_ORDER(fence)
KSHMEM_ROUTED_ORDER(quiet)
KSHMEM_ROUTED_ORDER(flush)
KSHMEM_ROUTED_QUERY(nvshmemx::memory_space::source = nvshmemx::memory_space::source::generic)
KSHMEM_ROUTED_QUERY(nvshmemx::memory_space::dest)
template <KSHMEM_ROUTE> __device__ int nvshmemx_signal_op(uint64_t* sig_addr, uint64_t signal, int sig_op, int pe)
  KSHMEM_ROUTED(nvshmemx_signal_op, sig_addr, pe,
                Group::sync(); if (Group::rank() == 0) calls::signal_op(agent.alone(), sig_addr, signal, sig_op, pe))
    // clang-format on
