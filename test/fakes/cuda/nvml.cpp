// Stands in for NVML, which sees the GPUs that CUDA_VISIBLE_DEVICES hides, but not those that a cgroup does.
#include <cstring>

#include "machine.hpp"

namespace {

enum Status : int { kSuccess = 0, kNotFound = 6, kDriverNotLoaded = 9, kVersionMismatch = 25 };
enum Capability : int { kRead, kWrite, kNvlink, kAtomics };
constexpr int kP2pOk = 0, kP2pNotSupported = 5;

struct FabricInfo {
  unsigned version;
  unsigned char cluster[16];
  int status;
  unsigned clique;
  unsigned char state;
  unsigned health;
};

int starts = 0;
std::array<fake::Gpu, 64> handles;

const fake::Gpu& gpu_of(const fake::Gpu* handle) {
  fake::require(starts > 0 && handle >= handles.data() && handle < handles.data() + handles.size(),
                "NVML is not started, or that is no handle");
  return *handle;
}

[[gnu::destructor]] void check_shutdown() { fake::require(starts == 0, "NVML was never shut down"); }

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int nvmlInit_v2() {
  if (fake::setting("FAKE_CUDA_NVML") == "off") return kDriverNotLoaded;
  ++starts;
  return kSuccess;
}

int nvmlShutdown() {
  fake::require(starts-- > 0, "NVML is not started");
  return kSuccess;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, fake::Gpu** handle) {
  fake::require(starts > 0, "NVML is not started");
  for (int index = 0; index < fake::gpus_on_machine() && !fake::is_mig(); ++index) {
    const fake::Gpu gpu{fake::machine(), index};
    char name[48];
    std::snprintf(name, sizeof(name), "GPU-fa0e0020-800a-0000-0000-00000000%02x%02x", gpu.machine, index);
    if (std::strcmp(name, uuid) != 0 || !fake::may_open(gpu)) continue;
    *handle = &(handles.at(index) = gpu);
    return kSuccess;
  }
  return kNotFound;
}

int nvmlDeviceGetP2PStatus(const fake::Gpu* one, const fake::Gpu* other, int capability, int* status) {
  const fake::Wire wire = fake::wire_between(gpu_of(one), gpu_of(other));
  fake::require(wire != fake::Wire::same && capability >= kRead && capability <= kAtomics,
                "a GPU has no link to itself, or the fake knows no such capability");
  *status =
      wire == fake::Wire::nvlink || (wire == fake::Wire::pcie && capability < kNvlink) ? kP2pOk : kP2pNotSupported;
  return kSuccess;
}

// With switches that join only its own GPUs, a machine has registered too, in a cluster of zeros.
int nvmlDeviceGetGpuFabricInfoV(const fake::Gpu* gpu, FabricInfo* info) {
  if (info->version != (36U | 2U << 24)) return kVersionMismatch;
  *info = {info->version, {}, kSuccess, static_cast<unsigned>(fake::clique_of(gpu_of(gpu).machine)), 3, 0};
  info->cluster[7] = fake::has_fabric() ? 0xc1 : 0;
  return kSuccess;
}
}
#pragma GCC visibility pop
