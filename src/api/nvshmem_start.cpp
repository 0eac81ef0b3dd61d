// NVSHMEM's ways to start: from the launcher, from an MPI communicator, and from a unique id.
#include "nvshmem_calls.hpp"
#include "src/diagnostics/messages.hpp"
#include "src/runtime/process.hpp"

namespace kshmem::calls {

void barrier_with_gpu(const HostAgent& agent) {
  Runtime& runtime = agent.runtime();
  if (runtime.gpu() == nullptr) guarded(agent.call, [&] { runtime.connect_gpu_if_chosen(); });
  sync_world<Pattern::barrier>(agent);
}

namespace nv {
namespace {

static_assert(sizeof(UniqueId) <= sizeof(nvshmemx_uniqueid_t::internal));

std::unique_ptr<Bootstrap> from_id(const nvshmemx_uniqueid_args_t& given) {
  if (given.id == nullptr) throw Error("the attributes hold no id; call nvshmemx_set_attr_uniqueid_args first");
  UniqueId id{};
  std::memcpy(&id, given.id->internal, sizeof(id));
  return join_by_id(id, given.myrank, given.nranks, ending_with_the_job());
}

// Null for the launcher's. A running OpenSHMEM, ours or another, has the same PEs as that.
std::unique_ptr<Bootstrap> bootstrap_for(unsigned flags, const nvshmemx_init_attr_t* attr) {
  if (flags == 0 || flags == NVSHMEMX_INIT_WITH_SHMEM) return nullptr;
  if (flags != NVSHMEMX_INIT_WITH_MPI_COMM && flags != NVSHMEMX_INIT_WITH_UNIQUEID) {
    throw Error("the flags are ", flags, "; use 0 or one of the NVSHMEMX_INIT_WITH_ constants");
  }
  if (attr == nullptr) throw Error("the attributes are NULL, and these flags need them");
  return flags == NVSHMEMX_INIT_WITH_MPI_COMM ? open_mpi(attr->mpi_comm) : from_id(attr->args.uid_args);
}

}  // namespace

int refuse(const HostAgent& agent, const std::string& why, int status) {
  const auto& bootstrap = Process::get().bootstrap;
  say("warning", bootstrap ? bootstrap->rank() : -1, text(agent.call, " fails: ", why));
  return status;
}

int init(const HostAgent& /*agent*/, const char* name, const char* headers, int level, unsigned flags,
         const nvshmemx_init_attr_t* attr) {
  if (strverscmp(headers, KSHMEM_VERSION) > 0) {
    Process::get().fail(name, text("the program was compiled with the headers of kshmem ", headers,
                                   ", but has loaded the older library " KSHMEM_VERSION "; check LD_LIBRARY_PATH"));
  }
  return start(HostAgent{name}, {level, true, [&] { return bootstrap_for(flags, attr); }});
}

int status(const HostAgent& /*agent*/) {
  const Runtime* runtime = Process::get().runtime.get();
  if (runtime == nullptr) return NVSHMEM_STATUS_NOT_INITIALIZED;
  return runtime->gpu() != nullptr ? NVSHMEM_STATUS_IS_INITIALIZED : NVSHMEM_STATUS_IS_BOOTSTRAPPED;
}

int make_id(const HostAgent& agent, nvshmemx_uniqueid_t* id) {
  if (id == nullptr) return refuse(agent, "the id is NULL");
  return guarded(agent.call, [&] {
    const UniqueId made = Process::get().rendezvous.make_id(Settings::from_environment().interface);
    *id = {};
    std::memcpy(id->internal, &made, sizeof(made));
    return 0;
  });
}

int set_id(const HostAgent& agent, int rank, int size, const nvshmemx_uniqueid_t* id, nvshmemx_init_attr_t* attr) {
  if (id == nullptr || attr == nullptr) return refuse(agent, "the id or the attributes are NULL");
  attr->args.uid_args = {0, const_cast<nvshmemx_uniqueid_t*>(id), rank, size};
  return 0;
}

int set_communicator(const HostAgent& agent, void* communicator, nvshmemx_init_attr_t* attr) {
  if (attr == nullptr) return refuse(agent, "the attributes are NULL");
  attr->mpi_comm = communicator;
  return 0;
}

}  // namespace nv
}  // namespace kshmem::calls
