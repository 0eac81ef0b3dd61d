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

// Whether a NIC does the provider's work.
bool is_hardware(const std::string& provider);
// Of the interface: the newest that both the headers and the library have, so far as we use it.
std::uint32_t interface_version();

Owned<fi_info> choose_device(const Transport::Options& options);
Owned<fi_info> choose_deferring_device(const Transport::Options& options);

}  // namespace kshmem::ofi
