// The calls of libmlx5 that the model answers.
#include <sys/mman.h>

#include <set>

#include "context.hpp"
#include "memory.hpp"

namespace model {
namespace {

// libmlx5's handles do not show their context, so the model's are told from real ones by their addresses.
class Addresses {
 public:
  template <class Handle>
  Handle* add(Handle* handle) {
    const std::lock_guard lock(mutex_);
    all_.insert(handle);
    return handle;
  }
  bool has(const void* handle) {
    const std::lock_guard lock(mutex_);
    return all_.contains(handle);
  }
  void remove(const void* handle) {
    const std::lock_guard lock(mutex_);
    all_.erase(handle);
  }

 private:
  std::mutex mutex_;
  std::set<const void*> all_;
};

// It is never destroyed, since handles are freed while the process exits.
Addresses& ours() {
  static auto* const one = new Addresses;
  return *one;
}

struct DevxObject {
  Context& context;
  u32 number;
};

struct Umem : mlx5dv_devx_umem {
  Context& context;
  u64 bytes;
};

struct Uar : mlx5dv_devx_uar {
  std::shared_ptr<UarPage> page;
};

// `number` names the object to modify, or is 0. It is left naming the one that was created.
int send_command(Context& context, u32& number, const void* in, size_t in_bytes, void* out, size_t out_bytes) {
  if (in_bytes > kCommandBytes || out_bytes < kReplyBytes) return errno = EINVAL;
  Message message{.call = Call::command, .number = number, .bytes = in_bytes};
  std::memcpy(message.command.data(), in, in_bytes);
  const int error = context.call(message);
  std::memcpy(out, message.command.data(), kReplyBytes);
  number = message.number;
  return error;
}

}  // namespace

struct UarPage {
  UarPage(Context& context, const Descriptor& file, u32 number)
      : context(context), mapping(file, 0, kPageBytes), number(number) {
    ours().add(mapping.start());
  }
  ~UarPage() {
    ours().remove(mapping.start());
    context.destroy(number);
  }
  Context& context;
  Mapping mapping;
  u32 number;
};

bool is_uar_page(const void* address) { return ours().has(address); }

}  // namespace model

using namespace model;

INTERPOSED bool mlx5dv_is_supported(ibv_device* device) {
  return find_device(device) != nullptr || REAL(mlx5dv_is_supported)(device);
}

INTERPOSED ibv_context* mlx5dv_open_device(ibv_device* device, mlx5dv_context_attr* attributes) {
  Device* found = find_device(device);
  if (found == nullptr) return REAL(mlx5dv_open_device)(device, attributes);
  if ((attributes->flags & ~MLX5DV_CONTEXT_FLAGS_DEVX) != 0 || attributes->comp_mask != 0) return fail_with(EINVAL);
  return Context::open(*found, attributes->flags != 0);
}

INTERPOSED int mlx5dv_init_obj(mlx5dv_obj* object, u64 kinds) {
  if (Context* context = kinds == MLX5DV_OBJ_PD ? Context::find(object->pd.in->context) : nullptr) {
    *object->pd.out = {context->domains.at(object->pd.in), 0};
    return 0;
  }
  if (Context* context = kinds == MLX5DV_OBJ_AH ? Context::find(object->ah.in->context) : nullptr) {
    *object->ah.out = {&context->address_vectors.at(object->ah.in), 0};
    return 0;
  }
  return REAL(mlx5dv_init_obj)(object, kinds);
}

INTERPOSED int mlx5dv_devx_query_eqn(ibv_context* verbs, u32 vector, u32* number) {
  if (Context::find(verbs) == nullptr) return REAL(mlx5dv_devx_query_eqn)(verbs, vector, number);
  *number = kEventQueue;
  return vector == 0 ? 0 : EINVAL;
}

INTERPOSED mlx5dv_devx_umem* mlx5dv_devx_umem_reg(ibv_context* verbs, void* start, size_t bytes, u32 access) {
  Context* context = Context::find(verbs);
  if (context == nullptr) return REAL(mlx5dv_devx_umem_reg)(verbs, start, bytes, access);
  if (!context->pin(bytes)) return nullptr;
  Message message{.call = Call::add_umem, .access = access, .address = reinterpret_cast<u64>(start), .bytes = bytes};
  const Descriptor file = export_memory(message);
  if (context->call(message, file.get()) == 0) return ours().add(new Umem{{message.number}, *context, bytes});
  context->unpin(bytes);
  return nullptr;
}

INTERPOSED mlx5dv_devx_umem* mlx5dv_devx_umem_reg_ex(ibv_context* verbs, mlx5dv_devx_umem_in* range) {
  if (Context::find(verbs) == nullptr) return REAL(mlx5dv_devx_umem_reg_ex)(verbs, range);
  if (range->comp_mask != 0) return fail_with(EOPNOTSUPP);  // a dma-buf
  return mlx5dv_devx_umem_reg(verbs, range->addr, range->size, range->access);
}

INTERPOSED int mlx5dv_devx_umem_dereg(mlx5dv_devx_umem* handle) {
  if (!ours().has(handle)) return REAL(mlx5dv_devx_umem_dereg)(handle);
  auto* umem = static_cast<Umem*>(handle);
  if (const int error = umem->context.destroy(umem->umem_id)) return error;
  umem->context.unpin(umem->bytes);
  ours().remove(umem);
  delete umem;
  return 0;
}

// In rdma-core 44 the only other type is a register that the whole context shares, which memory cannot stand in for.
INTERPOSED mlx5dv_devx_uar* mlx5dv_devx_alloc_uar(ibv_context* verbs, u32 type) {
  Context* context = Context::find(verbs);
  if (context == nullptr) return REAL(mlx5dv_devx_alloc_uar)(verbs, type);
  if (type != MLX5DV_UAR_ALLOC_TYPE_BF) return fail_with(EOPNOTSUPP);
  std::shared_ptr<UarPage> page = std::exchange(context->half_used_page, {}).lock();
  const std::size_t offset = kRegisters[page ? 1 : 0];
  if (!page) {
    const Descriptor file(memfd_create("fake-mlx5-uar", MFD_CLOEXEC));
    Message message{.call = Call::add_page};
    if (!file || ftruncate(file.get(), kPageBytes) != 0 || context->call(message, file.get()) != 0) return nullptr;
    context->half_used_page = page = std::make_shared<UarPage>(*context, file, message.number);
  }
  char* start = page->mapping.start();
  return ours().add(new Uar{{start + offset, start, page->number, 0, 0}, page});
}

INTERPOSED void mlx5dv_devx_free_uar(mlx5dv_devx_uar* handle) {
  if (!ours().has(handle)) return REAL(mlx5dv_devx_free_uar)(handle);
  ours().remove(handle);
  delete static_cast<Uar*>(handle);
}

INTERPOSED mlx5dv_devx_obj* mlx5dv_devx_obj_create(ibv_context* verbs, const void* in, size_t in_bytes, void* out,
                                                   size_t out_bytes) {
  Context* context = Context::find(verbs);
  if (context == nullptr) return REAL(mlx5dv_devx_obj_create)(verbs, in, in_bytes, out, out_bytes);
  u32 number = 0;
  if (send_command(*context, number, in, in_bytes, out, out_bytes) != 0) return nullptr;
  return reinterpret_cast<mlx5dv_devx_obj*>(ours().add(new DevxObject{*context, number}));
}

INTERPOSED int mlx5dv_devx_obj_modify(mlx5dv_devx_obj* handle, const void* in, size_t in_bytes, void* out,
                                      size_t out_bytes) {
  if (!ours().has(handle)) return REAL(mlx5dv_devx_obj_modify)(handle, in, in_bytes, out, out_bytes);
  auto* object = reinterpret_cast<DevxObject*>(handle);
  return send_command(object->context, object->number, in, in_bytes, out, out_bytes);
}

INTERPOSED int mlx5dv_devx_obj_destroy(mlx5dv_devx_obj* handle) {
  if (!ours().has(handle)) return REAL(mlx5dv_devx_obj_destroy)(handle);
  auto* object = reinterpret_cast<DevxObject*>(handle);
  if (const int error = object->context.destroy(object->number)) return error;
  ours().remove(object);
  delete object;
  return 0;
}
