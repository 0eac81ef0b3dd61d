#include "regions.hpp"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <sys/uio.h>

#include <random>
#include <stdexcept>

namespace kshmem::ofi {
namespace {

std::uint64_t random_key(std::size_t bytes) {
  std::random_device source;
  const std::uint64_t key = std::uint64_t{source()} << 32 | source();
  return bytes == 0 || bytes >= sizeof(key) ? key >> 1 : key >> (64 - 8 * bytes);  // all ones means no key
}

int try_keys(const Registrar& registrar, fi_mr_attr attributes, std::uint64_t flags, fid_mr** registration) {
  int status = -FI_ENOKEY;
  for (int tries = 0; tries < 8 && status == -FI_ENOKEY; ++tries) {
    attributes.requested_key = random_key(registrar.domain->info().domain_attr->mr_key_size);
    status = fi_mr_regattr(registrar.domain->handle(), &attributes, flags, registration);
  }
  return status;
}

int try_dmabuf([[maybe_unused]] const Registrar& registrar, [[maybe_unused]] fi_mr_attr attributes,
               [[maybe_unused]] const DeviceMemory& memory, [[maybe_unused]] fid_mr** registration) {
#ifdef FI_MR_DMABUF
  // cxi makes a dma-buf of its own, and before libfabric 2.5 it reads ours as an empty range, with success.
  if (memory.dmabuf >= 0 && registrar.domain->cxi_calls() == nullptr && interface_version() >= FI_VERSION(1, 20)) {
    const fi_mr_dmabuf buffer{memory.dmabuf, 0, memory.bytes, memory.start};
    attributes.dmabuf = &buffer;
    return try_keys(registrar, attributes, FI_MR_DMABUF, registration);
  }
#endif
  return -FI_ENOSYS;
}

}  // namespace

std::unique_ptr<RemoteKey> unpack(std::string_view key) {
  auto remote = std::make_unique<RemoteKey>();
  if (key.size() != sizeof(Key)) throw std::runtime_error("a key of the wrong length arrived");
  key.copy(reinterpret_cast<char*>(&remote->key), sizeof(Key));
  return remote;
}

std::unique_ptr<MemoryRegion> Registrar::register_memory(const DeviceMemory& memory, std::uint64_t access) const {
  const fi_info& info = domain->info();
  const bool on_gpu = memory.kind != DeviceMemory::Kind::host;
  if (on_gpu && (info.caps & FI_HMEM) == 0) {
    throw std::runtime_error("the provider takes no GPU memory (FI_HMEM); libfabric must be built with CUDA or ROCr");
  }
  const iovec range{memory.start, memory.bytes};
  fi_mr_attr attributes{};
  attributes.mr_iov = &range;
  attributes.iov_count = 1;
  attributes.access = access;
  attributes.iface = !on_gpu ? FI_HMEM_SYSTEM : memory.kind == DeviceMemory::Kind::cuda ? FI_HMEM_CUDA : FI_HMEM_ROCR;
  if (on_gpu) attributes.device.cuda = memory.device;  // ROCr's, where it is read, lies in the same place

  auto region = std::make_unique<MemoryRegion>();
  fid_mr* registration = nullptr;
  region->way = "as a dma-buf";
  region->domain = domain;
  region->on_gpu = on_gpu;
  if (!on_gpu || try_dmabuf(*this, attributes, memory, &registration) != 0) {
    region->way = on_gpu ? "by address" : "as host memory";
    check(try_keys(*this, attributes, 0, &registration), "fi_mr_regattr");
  }
  region->registration.reset(registration);
  if ((info.domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) {
    check(fi_mr_bind(registration, &endpoint->fid, 0), "fi_mr_bind");
    check(fi_mr_enable(registration), "fi_mr_enable");
  }
  region->descriptor = fi_mr_desc(registration);
  const bool by_address = (info.domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0;
  const Key key{fi_mr_key(registration), by_address ? reinterpret_cast<std::uintptr_t>(memory.start) : 0};
  if (key.key == FI_KEY_NOTAVAIL && (access & FI_REMOTE_WRITE) != 0)
    throw std::runtime_error("the provider gave no key");
  region->key.assign(reinterpret_cast<const char*>(&key), sizeof(key));
  return region;
}

}  // namespace kshmem::ofi
