#include "links.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <optional>

namespace kshmem::cuda {
namespace {

constexpr const char* kShowAllGpus =
    "let every PE see all of the job's GPUs on its node: under Slurm, srun --gres-flags=allow-task-sharing or "
    "--gpu-bind=none, and elsewhere the same CUDA_VISIBLE_DEVICES for all";

// The library comes with the driver, but not every toolkit has its header. All calls return 0 for success.
class Nvml {
 public:
  enum Capability : int { kNvlink = 2, kAtomics = 3 };

  Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NODELETE)), started_(call("nvmlInit_v2")) {}
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml() {
    if (started_) call("nvmlShutdown");
    if (library_ != nullptr) dlclose(library_);
  }

  // Null if the GPU is kept from this process too.
  void* find(const std::string& uuid) const {
    void* gpu = nullptr;
    return started_ && call("nvmlDeviceGetHandleByUUID", uuid.c_str(), &gpu) ? gpu : nullptr;
  }

  bool has(void* one, void* other, Capability capability) const {
    int status = -1;
    return call("nvmlDeviceGetP2PStatus", one, other, static_cast<int>(capability), &status) && status == 0;
  }

  std::string fabric_of(void* gpu) const {
    constexpr u8 kCompleted = 3;
    struct {
      u32 version;
      u8 cluster[16];
      int status;
      u32 clique;
      u8 state;
      u32 health;
    } info{};
    info.version = sizeof(info) | 2U << 24;
    // A machine whose switches join only its own GPUs reports a cluster of zeros.
    const bool joined = call("nvmlDeviceGetGpuFabricInfoV", gpu, static_cast<void*>(&info)) &&
                        info.state == kCompleted && info.status == 0 && std::ranges::max(info.cluster) != 0;
    return joined ? text(std::string(std::begin(info.cluster), std::end(info.cluster)), info.clique) : "";
  }

 private:
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    void* entry = library_ != nullptr ? dlsym(library_, name) : nullptr;
    return entry != nullptr && reinterpret_cast<int (*)(Arguments...)>(entry)(arguments...) == 0;
  }

  void* library_;
  bool started_;
};

std::optional<CUdevice> visible_gpu(const std::string& uuid) {
  int count = 0;
  check(cuDeviceGetCount(&count), "cuDeviceGetCount");
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    check(cuDeviceGet(&device, ordinal), "cuDeviceGet");
    if (uuid_of(device) == uuid) return device;
  }
  return std::nullopt;
}

bool is_mig_instance(CUdevice device) {
  char name[128] = {};
  return cuDeviceGetName(name, sizeof(name) - 1, device) == CUDA_SUCCESS &&
         std::string_view(name).find(" MIG ") != std::string_view::npos;
}

Link link_with(bool atomics, bool nvlink) {
  const char* medium = nvlink ? "NVLink" : "PCIe";
  return atomics ? Link{Access::atomics, medium}
                 : Link{Access::stores, medium, "the link between the two GPUs has no atomics"};
}

}  // namespace

std::string uuid_of(CUdevice device) {
  CUuuid uuid{};
  check(cuDeviceGetUuid_v2(&uuid, device), "cuDeviceGetUuid");
  std::string name = "GPU";
  for (std::size_t i = 0; i < sizeof(uuid.bytes); ++i) {
    const bool dash = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
    name += text(dash ? "-" : "", std::hex, std::setw(2), std::setfill('0'), uuid.bytes[i] & 255);
  }
  return name;
}

// Where nobody can tell, the mapping is still tried, and trusted with no atomic.
Link link_between(CUdevice device, const std::string& other_uuid) {
  if (is_mig_instance(device)) {
    return {Access::stores, "MIG", "MIG keeps its instances apart", "give the job whole GPUs"};
  }
  if (const std::optional<CUdevice> other = visible_gpu(other_uuid)) {
    const auto has = [&](CUdevice_P2PAttribute attribute) {
      int value = 0;
      return cuDeviceGetP2PAttribute(&value, attribute, device, *other) == CUDA_SUCCESS && value != 0;
    };
    if (!has(CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED))
      return {Access::none, "PCIe", "the driver allows no access between the two GPUs"};
    const bool atomics = has(CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED);
    return link_with(atomics, atomics);
  }
  const Nvml nvml;
  void *mine = nvml.find(uuid_of(device)), *theirs = nvml.find(other_uuid);
  if (mine == nullptr || theirs == nullptr)
    return {Access::stores, "an unknown link", "its GPU is hidden from this PE", kShowAllGpus};
  return link_with(nvml.has(mine, theirs, Nvml::kAtomics), nvml.has(mine, theirs, Nvml::kNvlink));
}

std::string fabric_of(CUdevice device) {
  int supported = 0;
  if (cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED, device) != CUDA_SUCCESS ||
      supported == 0) {
    return {};
  }
  const Nvml nvml;
  void* gpu = nvml.find(uuid_of(device));
  return gpu != nullptr ? nvml.fabric_of(gpu) : "";
}

}  // namespace kshmem::cuda
