// Emulates a GPU's queues with a thread. As on a GPU, several of them share each queue of the hardware.
#pragma once

#include <memory>

#include "src/gpu/queues.hpp"

namespace kshmem::cpu {

std::unique_ptr<Queues> make_queues();

}  // namespace kshmem::cpu
