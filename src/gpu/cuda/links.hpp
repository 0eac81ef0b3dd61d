// What joins a GPU to others. The driver knows only the visible ones, so NVML is asked about the rest.
#pragma once

#include "driver.hpp"

namespace kshmem::cuda {

// As nvidia-smi shows it.
std::string uuid_of(CUdevice device);

// Between two GPUs of one machine.
Link link_between(CUdevice device, const std::string& other_uuid);

// Equal for GPUs that NVLink joins across machines, and empty for a GPU that is in no such domain.
std::string fabric_of(CUdevice device);

}  // namespace kshmem::cuda
