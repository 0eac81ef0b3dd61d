// The runtime's own kernels, from one source for every platform. Those that return text return null, or why they
// failed.
#pragma once

#include <vector>

#include "copy_list.hpp"
#include "device/abi/state.hpp"
#include "stream_op.hpp"

namespace kshmem::kernels {

const char* write_state(const State& state, void* stream);
const char* launch(const StreamOp& op, void* stream);
// For a platform that launches it by itself.
const void* entry_for(const StreamOp& op);
const char* launch_helper(Control* control, Pinned* pinned, void* stream);
const char* launch_list(CopyList::Launch launch, void* stream);

// For a platform that loads kernels on first use, which would wait for the application's running kernels. The helper
// comes first, and then the kernel for lists.
std::vector<const void*> entries();

}  // namespace kshmem::kernels
