// NVSHMEM's device calls as functions with C names, for compilers that link LLVM bitcode.
//
// The bitcode is left unoptimized. So it has each template once and a short function for each name, and the compiler
// that links it inlines only what a kernel calls.
#include "language.hpp"

#include "kshmem/shims.h"

#ifdef KSHMEM_FOR_TRITON
#include "triton.hpp"
#else
template <class Group>
using ExportedAgent = kshmem::device::Agent<Group>;
#endif

#define KSHMEM_EXPORT(Group, R, name, params, ...)                  \
  extern "C" __attribute__((device, always_inline)) R name params { \
    const ExportedAgent<kshmem::Group> agent{#name};                \
    return __VA_ARGS__;                                             \
  }
#undef KSHMEM_IN_GROUP
#define KSHMEM_IN_GROUP(Group, ...) KSHMEM_EXPORT(device::Group, __VA_ARGS__)
#undef KSHMEM_ANYWHERE
#define KSHMEM_ANYWHERE(R, name, params, args, ...) KSHMEM_EXPORT(Thread, R, name, params, __VA_ARGS__)

#include "nvshmem.h"

#ifdef KSHMEM_FOR_TRITON
KSHMEM_ONCE_CALLS
#endif
