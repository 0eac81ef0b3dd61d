// Owners for rdma-core's objects, and its errors as exceptions.
#pragma once

#include <infiniband/mlx5dv.h>

#include <memory>

#include "src/support/error.hpp"

namespace kshmem::mlx5 {

struct Release {
  void operator()(ibv_device** list) const { ibv_free_device_list(list); }
  void operator()(ibv_context* context) const { ibv_close_device(context); }
  void operator()(ibv_pd* domain) const { ibv_dealloc_pd(domain); }
  void operator()(ibv_mr* region) const { ibv_dereg_mr(region); }
  void operator()(ibv_ah* handle) const { ibv_destroy_ah(handle); }
  void operator()(mlx5dv_devx_umem* memory) const { mlx5dv_devx_umem_dereg(memory); }
  void operator()(mlx5dv_devx_uar* page) const { mlx5dv_devx_free_uar(page); }
  void operator()(mlx5dv_devx_obj* object) const { mlx5dv_devx_obj_destroy(object); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

// For a call that returns null and sets errno.
template <class T>
Owned<T> owned(T* object, const char* call) {
  if (object == nullptr) throw_system_error(call, " failed");
  return Owned<T>(object);
}

// For one that returns the number of the error.
inline void check(int code, const char* call) {
  if (code != 0) throw Error(call, " failed: ", std::generic_category().message(std::abs(code)));
}

}  // namespace kshmem::mlx5
