/* Turns a row of families.h into names. The includer defines what becomes of a name:
 *
 *   KSHMEM_ANYWHERE(result, name, (parameters), (arguments), body)   host and kernels
 *   KSHMEM_ON_HOST(result, name, (parameters), (arguments), body)    host only
 *   KSHMEM_IN_GROUP(Group, result, name, (parameters), body)         all threads of a warp or block
 *   KSHMEM_ON_STREAM(result, name, (parameters), body)               host, with a stream after the parameters
 *
 * A body is an expression in the parameters and `agent`. */
#ifndef KSHMEM_FORMS_H
#define KSHMEM_FORMS_H

/* clang-format off */
#define KSHMEM_LIST(...) __VA_ARGS__
#define KSHMEM_IF_0(...)
#define KSHMEM_IF_1(...) __VA_ARGS__
#define KSHMEM_NOTHING(...)
#define KSHMEM_TEAM shmem_team_t

#define KSHMEM_BODY(core, args) kshmem::calls::KSHMEM_LIST core(agent, KSHMEM_LIST args)
#define KSHMEM_CONTEXT_BODY(core, args) \
  (pe = kshmem::calls::world_pe(agent, ctx, pe), \
   kshmem::calls::KSHMEM_LIST core(kshmem::calls::on_context(agent, ctx), KSHMEM_LIST args))

#define KSHMEM_SIMPLE(R, name, params, args, core) KSHMEM_ANYWHERE(R, name, params, args, KSHMEM_BODY((core), args))
#define KSHMEM_MANAGE(R, name, params, args, core) KSHMEM_ON_HOST(R, name, params, args, KSHMEM_BODY((core), args))

#define KSHMEM_PLAIN_FORMS(WHERE, P, context, R, N, B, params, args, core) \
  WHERE(R, P##N##B, params, args, KSHMEM_BODY(core, args)) \
  KSHMEM_IF_##context(WHERE(R, P##_ctx##N##B, (shmem_ctx_t ctx, KSHMEM_LIST params), (ctx, KSHMEM_LIST args), \
                            KSHMEM_CONTEXT_BODY(core, args)))
#define KSHMEM_GROUPS(R, name, params, ...) \
  KSHMEM_IN_GROUP(Warp, R, name##_warp, params, __VA_ARGS__) KSHMEM_IN_GROUP(Block, R, name##_block, params, __VA_ARGS__)

/* The values of M. */
#define KSHMEM_STANDARD(context, group, stream, ...) KSHMEM_PLAIN_FORMS(KSHMEM_ANYWHERE, shmem, context, __VA_ARGS__)
#define KSHMEM_HOST_STANDARD(context, group, stream, ...) KSHMEM_PLAIN_FORMS(KSHMEM_ON_HOST, shmem, context, __VA_ARGS__)
#define KSHMEM_ADDED(context, group, stream, ...) KSHMEM_PLAIN_FORMS(KSHMEM_ANYWHERE, shmemx, context, __VA_ARGS__)
#define KSHMEM_GROUPED(context, group, stream, R, N, B, params, args, core) \
  KSHMEM_IF_##group(KSHMEM_GROUPS(R, shmemx##N##B, params, KSHMEM_BODY(core, args)) \
    KSHMEM_IF_##context(KSHMEM_GROUPS(R, shmemx_ctx##N##B, (shmem_ctx_t ctx, KSHMEM_LIST params), \
                                      KSHMEM_CONTEXT_BODY(core, args))))
#define KSHMEM_STREAMED(context, group, stream, R, N, B, params, args, core) \
  KSHMEM_IF_##stream(KSHMEM_ON_STREAM(R, shmemx##N##B##_on_stream, (KSHMEM_LIST params, shmemx_stream_t kshmem_stream), \
                                      KSHMEM_BODY(core, args)))
/* clang-format on */

#endif
