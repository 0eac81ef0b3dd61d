// Owners for libfabric's objects, and the choice of a provider's device.
#pragma once

#include <rdma/fabric.h>

#include <memory>

#include "transports/transport.hpp"

namespace kshmem::ofi {

// Throws for a negative status.
void check(long status, const char* call);

struct Close {
  template <class T>
  void operator()(T* object) const {
    fi_close(&object->fid);
  }
  void operator()(fi_info* info) const { fi_freeinfo(info); }
};

template <class T>
using Owned = std::unique_ptr<T, Close>;

template <class T, class Open>
Owned<T> opened(const char* call, Open open) {
  T* object = nullptr;
  check(open(&object), call);
  return Owned<T>(object);
}

// Whether a NIC reaches registered memory by itself, which is why that must be backed by pages.
bool has_nic(const fi_info& info);
// Of the interface: the newest that both the headers and the library have, so far as we use it.
std::uint32_t interface_version();

struct Choice {
  Owned<fi_info> info;
  // Null, unless that provider is only a layer over a NIC's connected endpoints. Transfers then use those themselves,
  // since the layer would leave atomics to the target's CPU, and would call the GPU's runtime for its own buffers.
  Owned<fi_info> connected;
  bool has_nic = false;
};

Owned<fi_info> copy_of(const fi_info& info);
Choice choose_device(const Transport::Options& options);
Owned<fi_info> choose_deferring_device(const Transport::Options& options);

}  // namespace kshmem::ofi
