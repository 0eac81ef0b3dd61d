// What each kind of name in kshmem/forms.h becomes in the library. The plain name is a weak alias of the one with a p
// before it, so that a profiling tool can take its place.
#pragma once

#include "host_calls.hpp"
#include "include/kshmem/added_types.h"
#include "include/kshmem/calls.h"
#include "refusal.hpp"
#include "stream_agent.hpp"

static_assert(SHMEM_CMP_EQ == int(kshmem::Comparison::equal) && SHMEM_CMP_NE == int(kshmem::Comparison::not_equal) &&
              SHMEM_CMP_GT == int(kshmem::Comparison::greater) && SHMEM_CMP_LE == int(kshmem::Comparison::at_most) &&
              SHMEM_CMP_LT == int(kshmem::Comparison::less) && SHMEM_CMP_GE == int(kshmem::Comparison::at_least));
static_assert(SHMEM_SIGNAL_SET == kshmem::kSignalSet && SHMEM_SIGNAL_ADD == kshmem::kSignalAdd);

// clang-format off
#define KSHMEM_EXPORT extern "C" __attribute__((visibility("default")))
#define KSHMEM_RETURN(R, name, ...) \
  try { \
    return __VA_ARGS__; \
  } catch (const kshmem::Refusal& refusal) { \
    return kshmem::refused<R>(#name, refusal); \
  }
#define KSHMEM_ON_HOST(R, name, params, args, ...) \
  KSHMEM_EXPORT R p##name params { \
    const kshmem::HostAgent agent{#name}; \
    KSHMEM_RETURN(R, name, __VA_ARGS__) \
  } \
  KSHMEM_EXPORT __attribute__((weak, alias("p" #name))) R name params;
#define KSHMEM_ANYWHERE KSHMEM_ON_HOST
#define KSHMEM_ON_STREAM(R, name, params, ...) \
  KSHMEM_EXPORT R name params { \
    const kshmem::StreamAgent agent{{#name}, kshmem_stream}; \
    KSHMEM_RETURN(R, name, __VA_ARGS__) \
  }
// clang-format on
