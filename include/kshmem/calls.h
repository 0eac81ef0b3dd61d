/* The calls that have no family of types, and the lists of all calls that each header declares. */
#ifndef KSHMEM_CALLS_H
#define KSHMEM_CALLS_H

#include "families.h"
#include "forms.h"

/* clang-format off */
#define KSHMEM_SETUP_CALLS \
  KSHMEM_ON_HOST(void, shmem_init, (void), (), kshmem::calls::init(agent)) \
  KSHMEM_MANAGE(int, shmem_init_thread, (int requested, int* provided), (requested, provided), init_thread) \
  KSHMEM_MANAGE(void, shmem_query_thread, (int* provided), (provided), query_thread) \
  KSHMEM_MANAGE(void, shmem_query_initialized, (int* initialized), (initialized), query_initialized) \
  KSHMEM_ON_HOST(void, shmem_finalize, (void), (), kshmem::calls::finalize(agent)) \
  KSHMEM_MANAGE(void, shmem_pcontrol, (int level, ...), (level), pcontrol) \
  KSHMEM_MANAGE(void*, shmem_malloc, (size_t size), (size), malloc) \
  KSHMEM_MANAGE(void*, shmem_malloc_with_hints, (size_t size, long hints), (size, hints), malloc) \
  KSHMEM_MANAGE(void*, shmem_calloc, (size_t count, size_t size), (count, size), calloc<kshmem::kHostHeap>) \
  KSHMEM_MANAGE(void*, shmem_align, (size_t alignment, size_t size), (alignment, size), align<kshmem::kHostHeap>) \
  KSHMEM_MANAGE(void*, shmem_realloc, (void* ptr, size_t size), (ptr, size), realloc) \
  KSHMEM_MANAGE(void, shmem_free, (void* ptr), (ptr), free) \
  KSHMEM_MANAGE(int, shmem_team_split_strided, \
                (shmem_team_t parent_team, int start, int stride, int size, const shmem_team_config_t* config, \
                 long config_mask, shmem_team_t* new_team), \
                (parent_team, start, stride, size, config, config_mask, new_team), split_strided) \
  KSHMEM_MANAGE(int, shmem_team_split_2d, \
                (shmem_team_t parent_team, int xrange, const shmem_team_config_t* xaxis_config, long xaxis_mask, \
                 shmem_team_t* xaxis_team, const shmem_team_config_t* yaxis_config, long yaxis_mask, \
                 shmem_team_t* yaxis_team), \
                (parent_team, xrange, xaxis_config, xaxis_mask, xaxis_team, yaxis_config, yaxis_mask, yaxis_team), \
                split_2d) \
  KSHMEM_MANAGE(int, shmem_team_get_config, (shmem_team_t team, long config_mask, shmem_team_config_t* config), \
                (team, config_mask, config), team_config) \
  KSHMEM_MANAGE(void, shmem_team_destroy, (shmem_team_t team), (team), destroy_team) \
  KSHMEM_MANAGE(int, shmem_team_create_ctx, (shmem_team_t team, long options, shmem_ctx_t* ctx), (team, options, ctx), \
                create_context) \
  KSHMEM_ON_HOST(int, shmem_ctx_create, (long options, shmem_ctx_t* ctx), (options, ctx), \
                 kshmem::calls::create_context(agent, SHMEM_TEAM_WORLD, options, ctx)) \
  KSHMEM_MANAGE(void, shmem_ctx_destroy, (shmem_ctx_t ctx), (ctx), destroy_context)

#define KSHMEM_QUERY_CALLS \
  KSHMEM_ANYWHERE(int, shmem_my_pe, (void), (), kshmem::calls::my_pe(agent)) \
  KSHMEM_ANYWHERE(int, shmem_n_pes, (void), (), kshmem::calls::n_pes(agent)) \
  KSHMEM_SIMPLE(int, shmem_pe_accessible, (int pe), (pe), pe_accessible) \
  KSHMEM_SIMPLE(int, shmem_addr_accessible, (const void* addr, int pe), (addr, pe), addr_accessible) \
  KSHMEM_SIMPLE(void*, shmem_ptr, (const void* dest, int pe), (dest, pe), ptr) \
  KSHMEM_SIMPLE(void*, shmem_team_ptr, (shmem_team_t team, const void* dest, int pe), (team, dest, pe), team_ptr) \
  KSHMEM_SIMPLE(int, shmem_team_my_pe, (shmem_team_t team), (team), team_my_pe) \
  KSHMEM_SIMPLE(int, shmem_team_n_pes, (shmem_team_t team), (team), team_n_pes) \
  KSHMEM_SIMPLE(int, shmem_team_translate_pe, (shmem_team_t src_team, int src_pe, shmem_team_t dest_team), \
                (src_team, src_pe, dest_team), team_translate_pe) \
  KSHMEM_SIMPLE(int, shmem_ctx_get_team, (shmem_ctx_t ctx, shmem_team_t* team), (ctx, team), context_team) \
  KSHMEM_ANYWHERE(void, shmem_info_get_version, (int* major, int* minor), (major, minor), \
                  kshmem::calls::version<SHMEM_MAJOR_VERSION, SHMEM_MINOR_VERSION>(agent, major, minor)) \
  KSHMEM_ANYWHERE(void, shmem_info_get_name, (char* name), (name), \
                  kshmem::calls::copy_text(agent, name, SHMEM_VENDOR_STRING)) \
  KSHMEM_SIMPLE(void, shmem_global_exit, (int status), (status), global_exit)

#define KSHMEM_SIGNAL_CALL(name, op) \
  KSHMEM_ANYWHERE(void, shmem##name, (uint64_t* sig_addr, uint64_t signal, int pe), (sig_addr, signal, pe), \
                  kshmem::calls::signal_op(agent, sig_addr, signal, op, pe)) \
  KSHMEM_ANYWHERE(void, shmem_ctx##name, (shmem_ctx_t ctx, uint64_t* sig_addr, uint64_t signal, int pe), \
                  (ctx, sig_addr, signal, pe), KSHMEM_CONTEXT_BODY((signal_op), (sig_addr, signal, op, pe)))

#define KSHMEM_ORDERING_CALLS \
  KSHMEM_SIGNAL_CALL(_signal_set, SHMEM_SIGNAL_SET) KSHMEM_SIGNAL_CALL(_signal_add, SHMEM_SIGNAL_ADD) \
  KSHMEM_SIMPLE(uint64_t, shmem_signal_fetch, (const uint64_t* sig_addr), (sig_addr), signal_fetch) \
  KSHMEM_SIMPLE(uint64_t, shmem_signal_wait_until, (uint64_t* sig_addr, int cmp, uint64_t cmp_value), \
                (sig_addr, cmp, cmp_value), signal_wait_until) \
  KSHMEM_ANYWHERE(void, shmem_fence, (void), (), kshmem::calls::fence(agent)) \
  KSHMEM_ANYWHERE(void, shmem_quiet, (void), (), kshmem::calls::quiet(agent)) \
  KSHMEM_SIMPLE(void, shmem_ctx_fence, (shmem_ctx_t ctx), (ctx), context_fence) \
  KSHMEM_SIMPLE(void, shmem_ctx_quiet, (shmem_ctx_t ctx), (ctx), context_quiet) \
  KSHMEM_SIMPLE(void, shmem_pe_quiet, (const int* target_pes, size_t npes), (target_pes, npes), pe_quiet) \
  KSHMEM_SIMPLE(void, shmem_ctx_pe_quiet, (shmem_ctx_t ctx, const int* target_pes, size_t npes), \
                (ctx, target_pes, npes), context_pe_quiet) \
  KSHMEM_SIMPLE(void, shmem_ctx_session_start, \
                (shmem_ctx_t ctx, long options, const shmem_ctx_session_config_t* config, long config_mask), \
                (ctx, options, config, config_mask), session) \
  KSHMEM_SIMPLE(void, shmem_ctx_session_stop, (shmem_ctx_t ctx), (ctx), session) \
  KSHMEM_ANYWHERE(void, shmem_barrier_all, (void), (), kshmem::calls::sync_world<kshmem::Pattern::barrier>(agent)) \
  KSHMEM_ANYWHERE(void, shmem_sync_all, (void), (), kshmem::calls::sync_world<kshmem::Pattern::sync>(agent)) \
  KSHMEM_SIMPLE(int, shmem_team_sync, (shmem_team_t team), (team), sync_team<kshmem::Pattern::sync>) \
  KSHMEM_SIMPLE(void, shmem_set_lock, (long* lock), (lock), set_lock) \
  KSHMEM_SIMPLE(int, shmem_test_lock, (long* lock), (lock), test_lock) \
  KSHMEM_SIMPLE(void, shmem_clear_lock, (long* lock), (lock), clear_lock)

#define KSHMEM_SET_PARAMETERS int PE_start, int logPE_stride, int PE_size
#define KSHMEM_SET kshmem::calls::ActiveSet{PE_start, logPE_stride, PE_size, pSync}
#define KSHMEM_SET_GATHER(name, pattern, bits) \
  KSHMEM_ON_HOST(void, name##bits, (void* dest, const void* source, size_t nelems, KSHMEM_SET_PARAMETERS, long* pSync), \
                 (), kshmem::calls::on_set(agent, KSHMEM_SET, kshmem::Pattern::pattern, dest, source, nelems, bits / 8))
#define KSHMEM_SET_COLLECTIVES(bits) \
  KSHMEM_ON_HOST(void, shmem_broadcast##bits, \
                 (void* dest, const void* source, size_t nelems, int PE_root, KSHMEM_SET_PARAMETERS, long* pSync), (), \
                 kshmem::calls::broadcast_on_set(agent, KSHMEM_SET, dest, source, nelems, bits / 8, PE_root)) \
  KSHMEM_SET_GATHER(shmem_collect, collect, bits) KSHMEM_SET_GATHER(shmem_fcollect, fcollect, bits) \
  KSHMEM_SET_GATHER(shmem_alltoall, alltoall, bits) \
  KSHMEM_ON_HOST(void, shmem_alltoalls##bits, \
                 (void* dest, const void* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, KSHMEM_SET_PARAMETERS, \
                  long* pSync), (), \
                 kshmem::calls::alltoalls_on_set<bits / 8>(agent, KSHMEM_SET, dest, source, dst, sst, nelems))
#define KSHMEM_TO_ALL(N, B, T, op) \
  KSHMEM_ON_HOST(void, shmem##N##B##_to_all, \
                 (T* dest, const T* source, int nreduce, KSHMEM_SET_PARAMETERS, T* pWrk, long* pSync), (), \
                 kshmem::calls::reduce_on_set<kshmem::Operator::op>(agent, KSHMEM_SET, dest, source, nreduce, pWrk))
#define KSHMEM_UNORDERED_TO_ALL(M, N, T) KSHMEM_TO_ALL(N, _sum, T, sum) KSHMEM_TO_ALL(N, _prod, T, prod)
#define KSHMEM_REAL_TO_ALL(M, N, T) \
  KSHMEM_UNORDERED_TO_ALL(M, N, T) KSHMEM_TO_ALL(N, _min, T, min) KSHMEM_TO_ALL(N, _max, T, max)
#define KSHMEM_INTEGER_TO_ALL(M, N, T) \
  KSHMEM_REAL_TO_ALL(M, N, T) \
  KSHMEM_TO_ALL(N, _and, T, bit_and) KSHMEM_TO_ALL(N, _or, T, bit_or) KSHMEM_TO_ALL(N, _xor, T, bit_xor)

#define KSHMEM_DEPRECATED_CALLS \
  KSHMEM_MANAGE(void, start_pes, (int npes), (npes), start_pes) \
  KSHMEM_ON_HOST(int, _my_pe, (void), (), kshmem::calls::my_pe(agent)) \
  KSHMEM_ON_HOST(int, _num_pes, (void), (), kshmem::calls::n_pes(agent)) \
  KSHMEM_MANAGE(void*, shmalloc, (size_t size), (size), malloc) \
  KSHMEM_MANAGE(void*, shmemalign, (size_t alignment, size_t size), (alignment, size), align<kshmem::kHostHeap>) \
  KSHMEM_MANAGE(void*, shrealloc, (void* ptr, size_t size), (ptr, size), realloc) \
  KSHMEM_MANAGE(void, shfree, (void* ptr), (ptr), free) \
  KSHMEM_MANAGE(void, shmem_wait, (long* ivar, long cmp_value), (ivar, cmp_value), wait_for_change) \
  KSHMEM_ON_HOST(void, shmem_barrier, (KSHMEM_SET_PARAMETERS, long* pSync), (), \
                 kshmem::calls::on_set(agent, KSHMEM_SET, kshmem::Pattern::barrier, nullptr, nullptr, 0, 0)) \
  KSHMEM_ON_HOST(void, shmem_sync, (KSHMEM_SET_PARAMETERS, long* pSync), (), \
                 kshmem::calls::on_set(agent, KSHMEM_SET, kshmem::Pattern::sync, nullptr, nullptr, 0, 0)) \
  KSHMEM_SET_COLLECTIVES(32) KSHMEM_SET_COLLECTIVES(64) \
  KSHMEM_OLD_INTEGERS(KSHMEM_INTEGER_TO_ALL, ) KSHMEM_REALS(KSHMEM_REAL_TO_ALL, ) \
  KSHMEM_LONG_DOUBLE(KSHMEM_REAL_TO_ALL, ) KSHMEM_COMPLEX(KSHMEM_UNORDERED_TO_ALL, )

/* In C++, an overload takes the place of this one. */
#define KSHMEM_UNTYPED_WAIT_UNTIL \
  KSHMEM_MANAGE(void, shmem_wait_until, (long* ivar, int cmp, long cmp_value), (ivar, cmp, cmp_value), wait_until)

#define KSHMEM_STANDARD_CALLS \
  KSHMEM_SETUP_CALLS KSHMEM_QUERY_CALLS KSHMEM_ORDERING_CALLS KSHMEM_DEPRECATED_CALLS \
  KSHMEM_ALL_TRANSFERS(KSHMEM_STANDARD, KSHMEM_HOST_STANDARD) KSHMEM_ALL_ATOMICS(KSHMEM_STANDARD) \
  KSHMEM_ALL_WAITS(KSHMEM_STANDARD) KSHMEM_ALL_COLLECTIVES(KSHMEM_STANDARD, KSHMEM_HOST_STANDARD)

#define KSHMEM_ADDED_CALLS \
  KSHMEM_MANAGE(void*, shmemx_malloc_gpu, (size_t size), (size), malloc_gpu) \
  KSHMEM_MANAGE(void*, shmemx_malloc_gpu_with_hints, (size_t size, long hints), (size, hints), malloc_gpu) \
  KSHMEM_MANAGE(void*, shmemx_calloc_gpu, (size_t count, size_t size), (count, size), calloc<kshmem::kGpuHeap>) \
  KSHMEM_MANAGE(void*, shmemx_align_gpu, (size_t alignment, size_t size), (alignment, size), align<kshmem::kGpuHeap>) \
  KSHMEM_ON_HOST(const char*, shmemx_gpu_platform, (void), (), kshmem::calls::gpu_platform(agent)) \
  KSHMEM_ON_HOST(int, shmemx_gpu_device, (void), (), kshmem::calls::gpu_device(agent)) \
  KSHMEM_SIMPLE(int, shmemx_team_barrier, (shmem_team_t team), (team), sync_team<kshmem::Pattern::barrier>) \
  KSHMEM_ALL_ADDITIONS(KSHMEM_ADDED)

/* What both groups and streams can do. */
#define KSHMEM_SCOPED_CALLS(M) \
  KSHMEM_ALL_TRANSFERS(M, KSHMEM_NOTHING) KSHMEM_ALL_WAITS(M) KSHMEM_ALL_COLLECTIVES(M, KSHMEM_NOTHING) \
  KSHMEM_ALL_ADDITIONS(M) \
  M(0, 1, 1, int, , _team_sync, (shmem_team_t team), (team), (sync_team<kshmem::Pattern::sync>)) \
  M(0, 1, 1, int, , _team_barrier, (shmem_team_t team), (team), (sync_team<kshmem::Pattern::barrier>))

#define KSHMEM_GROUP_CALLS \
  KSHMEM_SCOPED_CALLS(KSHMEM_GROUPED) \
  KSHMEM_GROUPS(void, shmemx_fence, (void), kshmem::calls::fence(agent)) \
  KSHMEM_GROUPS(void, shmemx_quiet, (void), kshmem::calls::quiet(agent)) \
  KSHMEM_GROUPS(void, shmemx_barrier_all, (void), kshmem::calls::sync_world<kshmem::Pattern::barrier>(agent)) \
  KSHMEM_GROUPS(void, shmemx_sync_all, (void), kshmem::calls::sync_world<kshmem::Pattern::sync>(agent))

#define KSHMEM_STREAM_CALLS \
  KSHMEM_SCOPED_CALLS(KSHMEM_STREAMED) \
  KSHMEM_STREAMED(0, 0, 1, void, , _signal_op, (uint64_t* sig_addr, uint64_t signal, int sig_op, int pe), \
                  (sig_addr, signal, sig_op, pe), (signal_op)) \
  KSHMEM_STREAMED(0, 0, 1, void, , _signal_wait_until, (uint64_t* sig_addr, int cmp, uint64_t cmp_value), \
                  (sig_addr, cmp, cmp_value), (wait_until)) \
  KSHMEM_ON_STREAM(void, shmemx_quiet_on_stream, (shmemx_stream_t kshmem_stream), kshmem::calls::quiet(agent)) \
  KSHMEM_ON_STREAM(void, shmemx_barrier_all_on_stream, (shmemx_stream_t kshmem_stream), \
                   kshmem::calls::sync_world<kshmem::Pattern::barrier>(agent)) \
  KSHMEM_ON_STREAM(void, shmemx_sync_all_on_stream, (shmemx_stream_t kshmem_stream), \
                   kshmem::calls::sync_world<kshmem::Pattern::sync>(agent))
/* clang-format on */

#endif
