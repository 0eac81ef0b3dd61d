/* NVSHMEM's names, from the same rows as OpenSHMEM's. The includer makes KSHMEM_TEAM stand for nvshmem_team_t. */
#ifndef KSHMEM_NVSHMEM_CALLS_H
#define KSHMEM_NVSHMEM_CALLS_H

#include "families.h"
#include "forms.h"

/* clang-format off */
#define KSHMEM_NV_PLAIN(context, group, stream, R, N, B, params, args, core) \
  KSHMEM_ANYWHERE(R, nvshmem##N##B, params, args, KSHMEM_BODY(core, args))
#define KSHMEM_NV_GROUPED(context, group, stream, R, N, B, params, args, core) \
  KSHMEM_IF_##group(KSHMEM_GROUPS(R, nvshmemx##N##B, params, KSHMEM_BODY(core, args)))
#define KSHMEM_NV_STREAMED(context, group, stream, R, N, B, params, args, core) \
  KSHMEM_IF_##stream(KSHMEM_ON_STREAM(R, nvshmemx##N##B##_on_stream, \
                                      (KSHMEM_LIST params, shmemx_stream_t kshmem_stream), KSHMEM_BODY(core, args)))
#define KSHMEM_NV_QUEUE_BODY(core, args) \
  kshmem::calls::KSHMEM_LIST core(agent.on_channel(kshmem::calls::channel_of_queue(qp)), KSHMEM_LIST args)
#define KSHMEM_NV_QUEUED(context, group, stream, R, N, B, params, args, core) \
  KSHMEM_IN_GROUP(Thread, R, nvshmemx_qp##N##B, (KSHMEM_LIST params, nvshmemx_qp_handle_t qp), \
                  KSHMEM_NV_QUEUE_BODY(core, args)) \
  KSHMEM_IF_##group(KSHMEM_GROUPS(R, nvshmemx_qp##N##B, (KSHMEM_LIST params, nvshmemx_qp_handle_t qp), \
                                  KSHMEM_NV_QUEUE_BODY(core, args)))

#define KSHMEM_NV_TYPED(M, N, T) \
  KSHMEM_TRANSFERS(M, N, T) KSHMEM_COLLECTIVES(M, N, T) KSHMEM_SCATTERS(M, N, T) \
  KSHMEM_SUM_PROD(M, N, _reduce, T, reduce) KSHMEM_MIN_MAX(M, N, _reduce, T, reduce)
#define KSHMEM_NV_ROWS(M) \
  KSHMEM_NUMBERS(KSHMEM_NV_TYPED, M) KSHMEM_HALVES(KSHMEM_NV_TYPED, M) KSHMEM_UNTYPED_TRANSFERS(M) \
  KSHMEM_SIZED_COLLECTIVES(M, , mem, void, 1) \
  KSHMEM_BIT_NUMBERS(KSHMEM_BIT_REDUCTIONS, M) KSHMEM_BIT_NUMBERS(KSHMEM_BIT_SCATTERS, M) \
  KSHMEM_WORDS(KSHMEM_WAITS, M) KSHMEM_SHORTS(KSHMEM_WAITS, M) \
  M(0, 1, 1, int, , _team_sync, (nvshmem_team_t team), (team), (sync_team<kshmem::Pattern::sync>)) \
  M(0, 1, 1, int, , _barrier, (nvshmem_team_t team), (team), (sync_team<kshmem::Pattern::barrier>))
#define KSHMEM_NV_QUEUE_ROWS(M, N, T) KSHMEM_CONTIGUOUS(M, N, , T, sizeof(T)) KSHMEM_ELEMENTS(M, N, T)
#define KSHMEM_NV_SIGNAL_OP (uint64_t* sig_addr, uint64_t signal, int sig_op, int pe), (sig_addr, signal, sig_op, pe)
#define KSHMEM_NV_EXPANDED(macro, ...) macro(__VA_ARGS__)

#define KSHMEM_NV_SETUP_CALLS \
  KSHMEM_MANAGE(int, kshmem_nvshmem_init, \
                (const char* name, const char* headers, int level, unsigned flags, const nvshmemx_init_attr_t* attr), \
                (name, headers, level, flags, attr), nv::init) \
  KSHMEM_ON_HOST(int, nvshmemx_hostlib_init_attr, (unsigned flags, nvshmemx_init_attr_t* attr), (), \
                 kshmem::calls::nv::init(agent, agent.call, KSHMEM_VERSION, NVSHMEM_THREAD_SERIALIZED, flags, attr)) \
  KSHMEM_ON_HOST(void, nvshmemx_hostlib_finalize, (void), (), kshmem::calls::finalize(agent)) \
  KSHMEM_ON_HOST(void, nvshmem_finalize, (void), (), kshmem::calls::finalize(agent)) \
  KSHMEM_ON_HOST(int, nvshmemx_init_status, (void), (), kshmem::calls::nv::status(agent)) \
  KSHMEM_MANAGE(void, nvshmem_query_thread, (int* provided), (provided), query_thread) \
  KSHMEM_MANAGE(int, nvshmemx_get_uniqueid, (nvshmemx_uniqueid_t* uniqueid), (uniqueid), nv::make_id) \
  KSHMEM_MANAGE(int, nvshmemx_set_attr_uniqueid_args, \
                (int myrank, int nranks, const nvshmemx_uniqueid_t* uniqueid, nvshmemx_init_attr_t* attr), \
                (myrank, nranks, uniqueid, attr), nv::set_id) \
  KSHMEM_MANAGE(int, nvshmemx_set_attr_mpi_comm_args, (void* mpi_comm, nvshmemx_init_attr_t* attr), (mpi_comm, attr), \
                nv::set_communicator) \
  KSHMEM_MANAGE(void*, nvshmem_malloc, (size_t size), (size), nv::malloc) \
  KSHMEM_MANAGE(void*, nvshmem_calloc, (size_t count, size_t size), (count, size), nv::calloc) \
  KSHMEM_MANAGE(void*, nvshmem_align, (size_t alignment, size_t size), (alignment, size), nv::align) \
  KSHMEM_MANAGE(void, nvshmem_free, (void* ptr), (ptr), free) \
  KSHMEM_MANAGE(int, nvshmemx_buffer_register, (void* addr, size_t length), (addr, length), nv::add_buffer) \
  KSHMEM_MANAGE(int, nvshmemx_buffer_unregister, (void* addr), (addr), nv::remove_buffer) \
  KSHMEM_ON_HOST(void, nvshmemx_buffer_unregister_all, (void), (), kshmem::calls::nv::remove_buffers(agent)) \
  KSHMEM_ON_HOST(void*, nvshmemx_buffer_register_symmetric, (void* addr, size_t size, int flags), (), \
                 kshmem::calls::nv::adopt(agent, addr, size, nullptr, flags)) \
  KSHMEM_MANAGE(void*, nvshmemx_buffer_register_symmetric_at_preferred_address, \
                (void* addr, size_t size, void* preferred, int flags), (addr, size, preferred, flags), nv::adopt) \
  KSHMEM_MANAGE(int, nvshmemx_region_start, (nvshmemx_region_handle_t* handle, const nvshmemx_region_attrs_t* attrs), \
                (handle, attrs), start_region) \
  KSHMEM_MANAGE(int, nvshmemx_region_stop, (nvshmemx_region_handle_t handle), (handle), stop_region) \
  KSHMEM_MANAGE(int, nvshmemx_buffer_unregister_symmetric, (void* addr, size_t size), (addr, size), nv::disown) \
  KSHMEM_MANAGE(int, nvshmemx_cumodule_init, (struct CUmod_st* module), (module), nv::add_code) \
  KSHMEM_MANAGE(int, nvshmemx_culibrary_init, (struct CUlib_st* library), (library), nv::add_code) \
  KSHMEM_MANAGE(int, nvshmemx_cumodule_finalize, (struct CUmod_st* module), (module), nv::remove_code) \
  KSHMEM_MANAGE(int, nvshmemx_culibrary_finalize, (struct CUlib_st* library), (library), nv::remove_code) \
  KSHMEM_MANAGE(int, nvshmemx_qp_create, (int num_qps, nvshmemx_qp_handle_t** qps), (num_qps, qps), nv::create_queues)

#define KSHMEM_NV_TEAM_CALLS \
  KSHMEM_MANAGE(int, nvshmem_team_split_strided, \
                (nvshmem_team_t parent_team, int start, int stride, int size, const nvshmem_team_config_t* config, \
                 long config_mask, nvshmem_team_t* new_team), \
                (parent_team, start, stride, size, config, config_mask, new_team), nv::split_strided) \
  KSHMEM_MANAGE(int, nvshmem_team_split_2d, \
                (nvshmem_team_t parent_team, int xrange, const nvshmem_team_config_t* xaxis_config, long xaxis_mask, \
                 nvshmem_team_t* xaxis_team, const nvshmem_team_config_t* yaxis_config, long yaxis_mask, \
                 nvshmem_team_t* yaxis_team), \
                (parent_team, xrange, xaxis_config, xaxis_mask, xaxis_team, yaxis_config, yaxis_mask, yaxis_team), \
                nv::split_2d) \
  KSHMEM_MANAGE(int, nvshmemx_team_get_uniqueid, (nvshmemx_team_uniqueid_t* uniqueid), (uniqueid), nv::make_team_id) \
  KSHMEM_MANAGE(int, nvshmemx_team_init, \
                (nvshmem_team_t* team, const nvshmem_team_config_t* config, long config_mask, int npes, int index), \
                (team, config, config_mask, npes, index), nv::join_team) \
  KSHMEM_MANAGE(void, nvshmem_team_get_config, (nvshmem_team_t team, nvshmem_team_config_t* config), (team, config), \
                nv::team_config) \
  KSHMEM_MANAGE(void, nvshmem_team_destroy, (nvshmem_team_t team), (team), nv::destroy_team) \
  KSHMEM_SIMPLE(int, nvshmem_team_my_pe, (nvshmem_team_t team), (team), team_my_pe) \
  KSHMEM_SIMPLE(int, nvshmem_team_n_pes, (nvshmem_team_t team), (team), team_n_pes) \
  KSHMEM_SIMPLE(int, nvshmem_team_translate_pe, (nvshmem_team_t src_team, int src_pe, nvshmem_team_t dest_team), \
                (src_team, src_pe, dest_team), team_translate_pe)

#define KSHMEM_NV_UNTYPED_CALLS \
  KSHMEM_ANYWHERE(int, nvshmem_my_pe, (void), (), kshmem::calls::my_pe(agent)) \
  KSHMEM_ANYWHERE(int, nvshmem_n_pes, (void), (), kshmem::calls::n_pes(agent)) \
  KSHMEM_SIMPLE(void*, nvshmem_ptr, (const void* ptr, int pe), (ptr, pe), gpu_heap_ptr) \
  KSHMEM_SIMPLE(void*, nvshmemx_mc_ptr, (nvshmem_team_t team, const void* ptr), (team, ptr), multicast_ptr) \
  KSHMEM_ANYWHERE(void, nvshmem_info_get_version, (int* major, int* minor), (major, minor), \
                  kshmem::calls::version<NVSHMEM_MAJOR_VERSION, NVSHMEM_MINOR_VERSION>(agent, major, minor)) \
  KSHMEM_ANYWHERE(void, nvshmemx_vendor_get_version_info, (int* major, int* minor, int* patch), (major, minor, patch), \
                  (*patch = NVSHMEM_VENDOR_PATCH_VERSION, \
                   kshmem::calls::version<NVSHMEM_VENDOR_MAJOR_VERSION, NVSHMEM_VENDOR_MINOR_VERSION>(agent, major, minor))) \
  KSHMEM_ANYWHERE(void, nvshmem_info_get_name, (char* name), (name), \
                  kshmem::calls::copy_text(agent, name, NVSHMEM_VENDOR_STRING)) \
  KSHMEM_SIMPLE(void, nvshmem_global_exit, (int status), (status), global_exit) \
  KSHMEM_NV_EXPANDED(KSHMEM_SIMPLE, void, nvshmemx_signal_op, KSHMEM_NV_SIGNAL_OP, signal_op) \
  KSHMEM_SIMPLE(void, nvshmemx_uint64_signal, (uint64_t* dest, uint64_t value, int pe), (dest, value, pe), p) \
  KSHMEM_SIMPLE(uint64_t, nvshmem_signal_fetch, (const uint64_t* sig_addr), (sig_addr), signal_fetch) \
  KSHMEM_SIMPLE(uint64_t, nvshmem_signal_wait_until, (uint64_t* sig_addr, int cmp, uint64_t cmp_value), \
                (sig_addr, cmp, cmp_value), signal_wait_until) \
  KSHMEM_SIMPLE(void, nvshmemx_signal_counted_reset, (uint64_t* sig_addr), (sig_addr), reset_count) \
  KSHMEM_SIMPLE(int, nvshmemx_region_is_active, (uint32_t hints, int* active), (hints, active), region_is_active) \
  KSHMEM_SIMPLE(int, nvshmemx_ask_smem, (nvshmemx_smem_amount_t amount), (amount), shared_bytes_to_lend) \
  KSHMEM_ANYWHERE(void, nvshmemx_flush, (void), (), agent.flush()) \
  KSHMEM_ANYWHERE(void, nvshmem_fence, (void), (), kshmem::calls::fence(agent)) \
  KSHMEM_ANYWHERE(void, nvshmem_quiet, (void), (), kshmem::calls::quiet(agent)) \
  KSHMEM_ANYWHERE(void, nvshmem_sync_all, (void), (), kshmem::calls::sync_world<kshmem::Pattern::sync>(agent)) \
  KSHMEM_ANYWHERE(void, nvshmem_barrier_all, (void), (), kshmem::calls::barrier_with_gpu(agent))

#define KSHMEM_NV_ADD(N, T, core, fetching_core) \
  KSHMEM_SIMPLE(void, nvshmemx##N##_atomic_add, (T* dest, T value, int pe), (dest, value, pe), core) \
  KSHMEM_SIMPLE(T, nvshmemx##N##_atomic_fetch_add, (T* dest, T value, int pe), (dest, value, pe), fetching_core)
#define KSHMEM_NV_REAL_ADD(M, N, T) \
  KSHMEM_NV_ADD(N, T, update<kshmem::Atomic::float_add>, fetch_update<kshmem::Atomic::float_add>)
#define KSHMEM_NV_ADDED_ATOMICS \
  KSHMEM_REALS(KSHMEM_NV_REAL_ADD, ) KSHMEM_NV_ADD(_half, shmemx_half, add_half, fetch_add_half) \
  KSHMEM_SIMPLE(shmemx_half, nvshmem_half_atomic_fetch, (const shmemx_half* source, int pe), (source, pe), fetch_half) \
  KSHMEM_SIMPLE(void, nvshmem_half_atomic_set, (shmemx_half* dest, shmemx_half value, int pe), (dest, value, pe), set_half) \
  KSHMEM_SIMPLE(shmemx_half, nvshmem_half_atomic_swap, (shmemx_half* dest, shmemx_half value, int pe), (dest, value, pe), \
                swap_half)

#define KSHMEM_NV_HOST_CALLS \
  KSHMEM_NV_SETUP_CALLS KSHMEM_NV_TEAM_CALLS KSHMEM_NV_UNTYPED_CALLS KSHMEM_NV_ROWS(KSHMEM_NV_PLAIN) \
  KSHMEM_WORDS(KSHMEM_ATOMICS, KSHMEM_NV_PLAIN) KSHMEM_BIT_WORDS(KSHMEM_BIT_ATOMICS, KSHMEM_NV_PLAIN) \
  KSHMEM_REALS(KSHMEM_ATOMIC_ACCESS, KSHMEM_NV_PLAIN) KSHMEM_REALS(KSHMEM_REAL_ATOMICS, KSHMEM_NV_PLAIN) \
  KSHMEM_NV_ADDED_ATOMICS KSHMEM_NV_ROWS(KSHMEM_NV_STREAMED) \
  KSHMEM_NV_EXPANDED(KSHMEM_NV_STREAMED, 0, 0, 1, void, , _signal_op, KSHMEM_NV_SIGNAL_OP, (signal_op)) \
  KSHMEM_NV_STREAMED(0, 0, 1, void, , _signal_wait_until, (uint64_t* sig_addr, int cmp, uint64_t cmp_value), \
                     (sig_addr, cmp, cmp_value), (wait_until)) \
  KSHMEM_ON_STREAM(void, nvshmemx_quiet_on_stream, (shmemx_stream_t kshmem_stream), kshmem::calls::quiet(agent)) \
  KSHMEM_ON_STREAM(void, nvshmemx_flush_on_stream, (shmemx_stream_t kshmem_stream), agent.flush()) \
  KSHMEM_ON_STREAM(void, nvshmemx_barrier_all_on_stream, (shmemx_stream_t kshmem_stream), \
                   kshmem::calls::sync_world<kshmem::Pattern::barrier>(agent)) \
  KSHMEM_ON_STREAM(void, nvshmemx_sync_all_on_stream, (shmemx_stream_t kshmem_stream), \
                   kshmem::calls::sync_world<kshmem::Pattern::sync>(agent))

#define KSHMEM_NV_QUEUE_ORDER(name, core) \
  KSHMEM_IN_GROUP(Thread, void, name, (int pe, const nvshmemx_qp_handle_t* qps, int num_qps), \
                  kshmem::calls::core(agent, pe, qps, num_qps)) \
  KSHMEM_GROUPS(void, name, (int pe, const nvshmemx_qp_handle_t* qps, int num_qps), \
                  kshmem::calls::core(agent, pe, qps, num_qps))

/* Older releases of NVSHMEM spell put16 as put6 in these four. */
#define KSHMEM_NV_DEVICE_CALLS \
  KSHMEM_NV_ROWS(KSHMEM_NV_GROUPED) \
  KSHMEM_SIGNALLED(KSHMEM_NV_GROUPED, , _put6_signal, void, 2, blocking) \
  KSHMEM_SIGNALLED(KSHMEM_NV_GROUPED, , _put6_signal_nbi, void, 2, deferred) \
  KSHMEM_GROUPS(void, nvshmemx_barrier_all, (void), kshmem::calls::sync_world<kshmem::Pattern::barrier>(agent)) \
  KSHMEM_GROUPS(void, nvshmemx_sync_all, (void), kshmem::calls::sync_world<kshmem::Pattern::sync>(agent)) \
  KSHMEM_GROUPS(void, nvshmemx_fence, (void), kshmem::calls::fence(agent)) \
  KSHMEM_GROUPS(void, nvshmemx_quiet, (void), kshmem::calls::quiet(agent)) \
  KSHMEM_GROUPS(void, nvshmemx_flush, (void), agent.flush()) \
  KSHMEM_IN_GROUP(Thread, void, nvshmemx_give_smem, (void* smem, size_t size), agent.lend(smem, size)) \
  KSHMEM_IN_GROUP(Thread, void, nvshmemx_release_smem, (void), agent.take_back()) \
  KSHMEM_IN_GROUP(Block, int, nvshmemx_region_start_block, \
                  (nvshmemx_region_handle_t* handle, const nvshmemx_region_attrs_t* attrs), \
                  kshmem::calls::start_region(agent, handle, attrs)) \
  KSHMEM_IN_GROUP(Block, int, nvshmemx_region_stop_block, (nvshmemx_region_handle_t handle), \
                  kshmem::calls::stop_region(agent, handle)) \
  KSHMEM_IN_GROUP(Thread, uint64_t, nvshmemx_signal_counted_load, (const uint64_t* sig_addr), \
                  kshmem::calls::signal_fetch(agent, sig_addr)) \
  KSHMEM_IN_GROUP(Thread, void, nvshmemx_signal_counted_wait_until, (const uint64_t* sig_addr, uint64_t expected), \
                  kshmem::calls::await_count(agent, sig_addr, expected)) \
  KSHMEM_IN_GROUP(Block, int, nvshmemx_putmem_signal_counted_nbi_block, \
                  (void* dest, const void* source, size_t bytes, uint64_t* sig_addr, int pe), \
                  kshmem::calls::put_counted(agent, dest, source, bytes, sig_addr, pe)) \
  KSHMEM_IN_GROUP(Warp, int, nvshmemx_barrier_warpgroup, (nvshmem_team_t team), \
                  kshmem::calls::barrier_of_warps<128>(agent, team)) \
  KSHMEM_IN_GROUP(Block, int, nvshmemx_double2_maxloc_reduce_block, \
                  (nvshmem_team_t team, double2* dest, const double2* source, size_t nreduce), \
                  kshmem::calls::reduce_to_largest(agent, team, dest, source, nreduce)) \
  KSHMEM_NUMBERS(KSHMEM_NV_QUEUE_ROWS, KSHMEM_NV_QUEUED) KSHMEM_HALVES(KSHMEM_NV_QUEUE_ROWS, KSHMEM_NV_QUEUED) \
  KSHMEM_NV_EXPANDED(KSHMEM_NV_QUEUED, 0, 0, 0, void, , _signal_op, KSHMEM_NV_SIGNAL_OP, (signal_op)) \
  KSHMEM_NV_QUEUE_ORDER(nvshmemx_qp_quiet, quiet_queues) KSHMEM_NV_QUEUE_ORDER(nvshmemx_qp_fence, fence_queues)
/* clang-format on */

#endif
