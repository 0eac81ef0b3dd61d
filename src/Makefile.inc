# The runtime below the API is a library of its own so that unit tests can link it.
noinst_LTLIBRARIES += libdiagnostics.la libcore.la
libdiagnostics_la_SOURCES = \
  src/diagnostics/messages.cpp \
  src/diagnostics/messages.hpp \
  src/diagnostics/nvtx.hpp \
  src/diagnostics/settings.cpp \
  src/diagnostics/settings.hpp \
  src/diagnostics/trace.cpp \
  src/diagnostics/trace.hpp \
  src/diagnostics/wait_scope.cpp \
  src/diagnostics/wait_scope.hpp \
  src/diagnostics/verdict.hpp
libcore_la_SOURCES = \
  src/support/atomics.hpp \
  src/support/backoff.hpp \
  src/support/cores.hpp \
  src/support/descriptor.hpp \
  src/support/error.hpp \
  src/support/limits.hpp \
  src/support/pages.hpp \
  src/support/plugin.cpp \
  src/support/plugin.hpp \
  src/support/signals.hpp \
  src/support/text.hpp \
  src/support/thread.hpp \
  src/bootstrap/address.cpp \
  src/bootstrap/bootstrap.cpp \
  src/bootstrap/bootstrap.hpp \
  src/bootstrap/choice.cpp \
  src/bootstrap/environment.hpp \
  src/bootstrap/launched.cpp \
  src/bootstrap/launcher.hpp \
  src/bootstrap/node.cpp \
  src/bootstrap/node.hpp \
  src/bootstrap/pmi.cpp \
  src/bootstrap/pmi.hpp \
  src/bootstrap/pmi1.cpp \
  src/bootstrap/pmi2.cpp \
  src/bootstrap/pmix.cpp \
  src/bootstrap/rendezvous.cpp \
  src/bootstrap/rendezvous.hpp \
  src/bootstrap/socket.cpp \
  src/bootstrap/socket.hpp \
  src/bootstrap/tree.cpp \
  src/bootstrap/tree.hpp \
  src/bootstrap/unlaunched.cpp \
  src/memory/allocator.cpp \
  src/memory/allocator.hpp \
  src/memory/backing.hpp \
  src/memory/fork.cpp \
  src/memory/fork.hpp \
  src/memory/globals.cpp \
  src/memory/globals.hpp \
  src/memory/heap.cpp \
  src/memory/heap.hpp \
  src/memory/host_backing.cpp \
  src/memory/host_backing.hpp \
  src/memory/host_head.hpp \
  src/memory/program.cpp \
  src/memory/program.hpp \
  src/memory/segment.hpp \
  src/memory/shared_memory.cpp \
  src/memory/shared_memory.hpp \
  src/memory/sharing.hpp \
  src/memory/va_reservation.cpp \
  src/memory/va_reservation.hpp \
  src/net/endpoints.cpp \
  src/net/endpoints.hpp \
  src/net/gpu_locality.cpp \
  src/net/gpu_locality.hpp \
  src/net/host_registration.cpp \
  src/net/host_registration.hpp \
  src/net/limits.cpp \
  src/net/limits.hpp \
  src/net/network.cpp \
  src/net/network.hpp \
  src/net/nic_affinity.cpp \
  src/net/nic_affinity.hpp \
  src/net/registration.cpp \
  src/net/registration.hpp \
  src/net/topology.hpp \
  src/net/trial.cpp \
  src/net/trial.hpp \
  src/channel/bulk_forwarder.cpp \
  src/channel/bulk_forwarder.hpp \
  src/channel/channel.cpp \
  src/channel/channel.hpp \
  src/channel/channels.cpp \
  src/channel/channels.hpp \
  src/channel/channels_rma.cpp \
  src/channel/completion_tracker.hpp \
  src/channel/link_monitor.cpp \
  src/channel/link_monitor.hpp \
  src/channel/op.hpp \
  src/channel/per_pe.hpp \
  src/channel/proxy_threads.cpp \
  src/channel/proxy_threads.hpp \
  src/channel/ring_reader.cpp \
  src/channel/ring_reader.hpp \
  src/channel/send_queue.cpp \
  src/channel/send_queue.hpp \
  src/channel/shuffler.cpp \
  src/channel/shuffler.hpp \
  src/channel/am/ack_piggyback.hpp \
  src/channel/am/aggregator.cpp \
  src/channel/am/aggregator.hpp \
  src/channel/am/buffer_pool.hpp \
  src/channel/am/executor.cpp \
  src/channel/am/executor.hpp \
  src/channel/am/initiator.cpp \
  src/channel/am/initiator.hpp \
  src/channel/am/stripes.cpp \
  src/channel/am/stripes.hpp \
  src/channel/am/wire.cpp \
  src/channel/am/wire.hpp \
  src/channel/rma/atomics.hpp \
  src/channel/rma/bounce_pool.hpp \
  src/channel/rma/hinted_blocks.hpp \
  src/channel/rma/initiator.cpp \
  src/channel/rma/initiator.hpp \
  src/channel/rma/queue.cpp \
  src/channel/rma/queue.hpp \
  src/channel/rma/registry.cpp \
  src/channel/rma/registry.hpp \
  src/delivery/copy_tracker.hpp \
  src/delivery/inbox.cpp \
  src/delivery/inbox.hpp \
  src/teams/internal_collective.hpp \
  src/teams/table.cpp \
  src/teams/table.hpp \
  src/gda/completions.cpp \
  src/gda/completions.hpp \
  src/gda/doorbells.cpp \
  src/gda/doorbells.hpp \
  src/gda/gda.cpp \
  src/gda/gda.hpp \
  src/gpu/choice.cpp \
  src/gpu/choice.hpp \
  src/gpu/copy_list.hpp \
  src/gpu/disjoint_ranges.hpp \
  src/gpu/offered_work.hpp \
  src/gpu/list_copier.cpp \
  src/gpu/list_copier.hpp \
  src/gpu/gdrcopy.cpp \
  src/gpu/gdrcopy.hpp \
  src/gpu/gpu.hpp \
  src/gpu/loaded_drivers.cpp \
  src/gpu/loaded_drivers.hpp \
  src/gpu/modules.cpp \
  src/gpu/modules.hpp \
  src/gpu/none.cpp \
  src/gpu/none.hpp \
  src/gpu/on_host_memory.hpp \
  src/gpu/queues.hpp \
  src/gpu/stream_op.hpp \
  src/trigger/alias.hpp \
  src/trigger/backend.hpp \
  src/trigger/backends.cpp \
  src/trigger/backends.hpp \
  src/trigger/context.cpp \
  src/trigger/context.hpp \
  src/trigger/learner.cpp \
  src/trigger/learner.hpp \
  src/trigger/nic.cpp \
  src/trigger/nic.hpp \
  src/trigger/plans.cpp \
  src/trigger/plans.hpp \
  src/trigger/probe.cpp \
  src/trigger/probe.hpp \
  src/trigger/queue.cpp \
  src/trigger/queue.hpp \
  src/trigger/soft.cpp \
  src/trigger/soft.hpp \
  src/trigger/triggers.cpp \
  src/trigger/triggers.hpp \
  src/watchdog/hang_analyzer.cpp \
  src/watchdog/hang_analyzer.hpp \
  src/watchdog/kernel_waits.cpp \
  src/watchdog/kernel_waits.hpp \
  src/watchdog/link_watch.cpp \
  src/watchdog/link_watch.hpp \
  src/watchdog/peer_liveness.cpp \
  src/watchdog/peer_liveness.hpp \
  src/watchdog/peer_status.hpp \
  src/watchdog/status_exchange.cpp \
  src/watchdog/status_exchange.hpp \
  src/watchdog/wait.cpp \
  src/watchdog/wait.hpp \
  src/watchdog/watchdog.cpp \
  src/watchdog/watchdog.hpp \
  src/runtime/departure.hpp \
  src/runtime/gpu_links.cpp \
  src/runtime/gpu_links.hpp \
  src/runtime/gpu_session.cpp \
  src/runtime/gpu_session.hpp \
  src/runtime/observers.cpp \
  src/runtime/observers.hpp \
  src/runtime/output.cpp \
  src/runtime/output.hpp \
  src/runtime/process.cpp \
  src/runtime/process.hpp \
  src/runtime/runtime.cpp \
  src/runtime/runtime.hpp
libcore_la_CPPFLAGS = $(AM_CPPFLAGS) $(PMIX_CFLAGS:-I%=-isystem %) $(HWLOC_CFLAGS)
libcore_la_LIBADD = libdiagnostics.la $(PMIX_LIBS) $(HWLOC_LIBS) -ldl

lib_LTLIBRARIES += libkshmem.la
libkshmem_la_SOURCES = \
  src/api/added_names.cpp \
  src/api/allocation.cpp \
  src/api/exit.cpp \
  src/api/exit.hpp \
  src/api/exports.hpp \
  src/api/hooks.cpp \
  src/api/host_agent.cpp \
  src/api/host_agent.hpp \
  src/api/host_arithmetic.cpp \
  src/api/host_arithmetic.hpp \
  src/api/host_calls.hpp \
  src/api/host_collectives.cpp \
  src/api/lifecycle.cpp \
  src/api/nvshmem_calls.hpp \
  src/api/nvshmem_names.cpp \
  src/api/nvshmem_resources.cpp \
  src/api/nvshmem_start.cpp \
  src/api/nvshmem_teams.cpp \
  src/api/plan_calls.cpp \
  src/api/plan_calls.hpp \
  src/api/refusable.hpp \
  src/api/refusal.cpp \
  src/api/refusal.hpp \
  src/api/standard_names.cpp \
  src/api/stream_agent.cpp \
  src/api/stream_agent.hpp \
  src/api/survey.cpp \
  src/api/survey.hpp \
  src/api/team_management.cpp \
  src/api/team_rendezvous.cpp \
  src/rpc/bindings.cpp \
  src/rpc/bindings.hpp \
  src/rpc/mailbox.hpp \
  src/rpc/fair_queue.hpp \
  src/rpc/service.cpp \
  src/rpc/server.cpp \
  src/rpc/server.hpp
libkshmem_la_LIBADD = libcore.la
# src/memory/fork.cpp explains initfirst. The library must therefore have no other static constructor.
libkshmem_la_LDFLAGS = -version-info 0:0:0 -Wl,--version-script=$(srcdir)/src/api/libkshmem.map -Wl,-z,nodelete,-z,initfirst
EXTRA_libkshmem_la_DEPENDENCIES = src/api/libkshmem.map
EXTRA_DIST += src/api/libkshmem.map

# `make unity goals=TARGETS` compiles the core as one file and the API as another, which is several times as fast. The
# wheel and CI's extra builds do so. The files of exported names stay apart, since they redefine each other's macros.
name_sources = $(filter %_names.cpp,$(libkshmem_la_SOURCES))
unity_objects = libcore_la_OBJECTS=core.lo libkshmem_la_OBJECTS='api.lo $(name_sources:.cpp=.lo)'
CLEANFILES += core.cpp api.cpp
core.lo: $(libcore_la_SOURCES) $(libdiagnostics_la_SOURCES) $(public_headers)
	$(AM_V_GEN)printf '#include "%s"\n' $(filter %.cpp,$(libcore_la_SOURCES)) >core.cpp && \
	  $(LTCXXCOMPILE) $(libcore_la_CPPFLAGS) -Wno-subobject-linkage -c core.cpp -o $@
api.lo: $(libkshmem_la_SOURCES) $(libcore_la_SOURCES) $(libdiagnostics_la_SOURCES) $(public_headers)
	$(AM_V_GEN)printf '#include "%s"\n' $(filter-out $(name_sources),$(filter %.cpp,$(libkshmem_la_SOURCES))) >api.cpp && \
	  $(LTCXXCOMPILE) -Wno-subobject-linkage -c api.cpp -o $@
.PHONY: unity
unity:
	$(MAKE) $(AM_MAKEFLAGS) $(unity_objects) $(goals)

if HAVE_CUDA
pkglib_LTLIBRARIES += kshmem_nvtx.la
kshmem_nvtx_la_SOURCES = src/diagnostics/nvtx.cpp $(plugin_version)
kshmem_nvtx_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
kshmem_nvtx_la_LIBADD = -ldl
kshmem_nvtx_la_LDFLAGS = $(plugin_flags)
endif

if HAVE_MPI
pkglib_LTLIBRARIES += kshmem_mpi.la
kshmem_mpi_la_SOURCES = src/bootstrap/mpi.cpp $(plugin_version)
kshmem_mpi_la_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
kshmem_mpi_la_LIBADD = $(MPI_LIBS)
kshmem_mpi_la_LDFLAGS = $(plugin_flags)
endif
