// How a PE leaves the job: by finalize, or when its process exits.
#pragma once

#include "host_agent.hpp"

namespace kshmem::calls {

// Collective. The last finalize.
void shut_down(const HostAgent& agent);

// Exit handlers run in the reverse of their order, and the runtime must hear of an exit before a GPU's runtime does. So
// this is called at the end of the first init, and again once a GPU is bound.
void watch_for_exit();

}  // namespace kshmem::calls
