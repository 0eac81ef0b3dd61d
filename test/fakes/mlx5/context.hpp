// The library's side of the model: the devices and contexts that are its own. All others go on to rdma-core.
#pragma once

#include <dlfcn.h>

#include <memory>
#include <mutex>
#include <thread>

#include "protocol.hpp"

#define INTERPOSED extern "C" __attribute__((visibility("default")))
#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace model {

struct UarPage;

struct Device : ibv_device {
  ibv_device* real;  // with FAKE_MLX5_LINK=verbs
};

// Null unless the caller's code is the plug-in or the model's test.
ibv_device** list_devices(const void* caller, int* count);
// Returns whether the list was the model's.
bool free_devices(ibv_device** list);
Device* find_device(ibv_device* device);

class Context {
 public:
  // Only a context for DevX has a port in the NIC.
  static ibv_context* open(Device& device, bool devx);
  static Context* find(ibv_context* context);
  // The same, but null also if real verbs are behind it.
  static Context* find_simulated(ibv_context* context);
  int close();

  // Returns the error's number, which is also left in errno.
  int call(Message& message, int fd = -1);
  int destroy(u32 number);
  // Counts the range against FAKE_MLX5_LIMIT, and returns whether it fits.
  bool pin(u64 bytes);
  void unpin(u64 bytes) { pinned_ -= bytes; }

  const Settings settings = Settings::from_environment();
  u16 lid = 0;
  std::map<const ibv_pd*, u32> domains;
  std::map<const ibv_ah*, mlx5_wqe_av> address_vectors;
  std::weak_ptr<UarPage> half_used_page;

 private:
  void connect();

  ibv_context simulated_{};
  ibv_context* verbs_ = &simulated_;
  Descriptor socket_;
  std::thread nic_;  // with FAKE_MLX5_LINK=verbs
  std::mutex calling_;
  u64 pinned_ = 0;
};

template <class Result = std::nullptr_t>
Result fail_with(int error, Result result = nullptr) {
  errno = error;
  return result;
}

bool is_uar_page(const void* address);

}  // namespace model
