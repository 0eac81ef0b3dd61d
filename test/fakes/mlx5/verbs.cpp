// The calls of libibverbs that the model answers.
#include <endian.h>

#include <bit>

#include "context.hpp"
#include "memory.hpp"

using namespace model;

INTERPOSED ibv_device** ibv_get_device_list(int* count) {
  ibv_device** list = list_devices(__builtin_return_address(0), count);
  return list != nullptr ? list : REAL(ibv_get_device_list)(count);
}

INTERPOSED void ibv_free_device_list(ibv_device** list) {
  if (!free_devices(list)) REAL(ibv_free_device_list)(list);
}

INTERPOSED ibv_context* ibv_open_device(ibv_device* device) {
  Device* ours = find_device(device);
  return ours != nullptr ? Context::open(*ours, false) : REAL(ibv_open_device)(device);
}

INTERPOSED int ibv_close_device(ibv_context* verbs) {
  Context* context = Context::find(verbs);
  return context != nullptr ? context->close() : REAL(ibv_close_device)(verbs);
}

INTERPOSED int ibv_query_device(ibv_context* verbs, ibv_device_attr* device) {
  const Context* context = Context::find(verbs);
  if (context == nullptr || context->settings.verbs) {
    if (const int error = REAL(ibv_query_device)(verbs, device)) return error;
  } else {
    *device = {};
    device->vendor_id = 0x2c9;
    device->max_mr_size = ~u64{0};
    device->max_qp_wr = 1 << 15;
    device->max_qp_rd_atom = device->max_qp_init_rd_atom = 1 << kLogMostReads;
    device->atomic_cap = IBV_ATOMIC_HCA;
    device->phys_port_cnt = 1;
  }
  if (context != nullptr && context->settings.no_atomics) device->atomic_cap = IBV_ATOMIC_NONE;
  return 0;
}

// The inline wrapper comes here, with a cleared ibv_port_attr, for a context that has no table of extended calls.
// The parentheses keep its macro from expanding.
INTERPOSED int(ibv_query_port)(ibv_context* verbs, u8 number, _compat_ibv_port_attr* result) {
  const Context* context = Context::find_simulated(verbs);
  if (context == nullptr) return REAL(ibv_query_port)(verbs, number, result);
  if (number != 1) return EINVAL;
  const bool roce = context->settings.roce;
  auto& port = *reinterpret_cast<ibv_port_attr*>(result);
  port.state = context->settings.port_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE;
  port.max_mtu = IBV_MTU_4096;
  port.active_mtu = mtu_of(context->settings);
  port.gid_tbl_len = 8;
  port.max_msg_sz = 1 << 30;
  port.pkey_tbl_len = 1;
  port.lid = roce ? 0 : context->lid;
  port.link_layer = roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
  port.flags = roce ? IBV_QPF_GRH_REQUIRED : 0;
  return 0;
}

INTERPOSED int _ibv_query_gid_ex(ibv_context* verbs, u32 port, u32 index, ibv_gid_entry* entry, u32 flags,
                                 size_t size) {
  const Context* context = Context::find_simulated(verbs);
  if (context == nullptr) return REAL(_ibv_query_gid_ex)(verbs, port, index, entry, flags, size);
  const bool roce = context->settings.roce;
  if (port != 1 || flags != 0 || index >= 8) return EINVAL;
  if (index >= (roce ? kRoceGids : 1)) return ENODATA;
  const u32 type = !roce ? IBV_GID_TYPE_IB : is_roce_v2(index) ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
  *entry = {std::bit_cast<ibv_gid>(gid_of(context->lid, index)), index, port, type, 0};
  return 0;
}

INTERPOSED ibv_pd* ibv_alloc_pd(ibv_context* verbs) {
  Context* context = Context::find(verbs);
  if (context == nullptr) return REAL(ibv_alloc_pd)(verbs);
  if (context->lid == 0) return fail_with(EOPNOTSUPP);
  ibv_pd* domain = context->settings.verbs ? REAL(ibv_alloc_pd)(verbs) : new ibv_pd{verbs, 0};
  if (domain == nullptr) return nullptr;
  Message message{.call = Call::add_domain, .address = reinterpret_cast<u64>(domain)};
  context->call(message);
  context->domains[domain] = message.number;
  return domain;
}

INTERPOSED int ibv_dealloc_pd(ibv_pd* domain) {
  Context* context = Context::find(domain->context);
  if (context == nullptr) return REAL(ibv_dealloc_pd)(domain);
  if (const int error = context->destroy(context->domains.at(domain))) return error;
  context->domains.erase(domain);
  if (context->settings.verbs) return REAL(ibv_dealloc_pd)(domain);
  delete domain;
  return 0;
}

INTERPOSED ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* start, size_t bytes, u64 iova, unsigned access) {
  Context* context = Context::find(domain->context);
  if (context == nullptr) return REAL(ibv_reg_mr_iova2)(domain, start, bytes, iova, access);
  if (!context->pin(bytes)) return nullptr;
  ibv_mr* region = nullptr;
  if (context->settings.verbs) {
    region = REAL(ibv_reg_mr_iova2)(domain, start, bytes, iova, access);
  } else {
    Message message{.call = Call::add_region,
                    .number = context->domains.at(domain),
                    .access = access,
                    .address = reinterpret_cast<u64>(start),
                    .bytes = bytes,
                    .iova = iova};
    const Descriptor file = export_memory(message);
    if (context->call(message, file.get()) == 0)
      region = new ibv_mr{domain->context, domain, start, bytes, message.number, message.number, message.rkey};
  }
  if (region == nullptr) context->unpin(bytes);
  return region;
}

INTERPOSED ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* domain, u64 offset, size_t bytes, u64 iova, int fd, int access) {
  if (Context::find(domain->context) != nullptr) return fail_with(EOPNOTSUPP);
  return REAL(ibv_reg_dmabuf_mr)(domain, offset, bytes, iova, fd, access);
}

INTERPOSED int ibv_dereg_mr(ibv_mr* region) {
  Context* context = Context::find(region->context);
  if (context != nullptr) context->unpin(region->length);
  if (context == nullptr || context->settings.verbs) return REAL(ibv_dereg_mr)(region);
  const std::unique_ptr<ibv_mr> owned(region);
  return context->destroy(region->handle);
}

INTERPOSED ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* path) {
  Context* context = Context::find(domain->context);
  if (context == nullptr) return REAL(ibv_create_ah)(domain, path);
  const Settings& settings = context->settings;
  if (path->port_num != 1 || (settings.roce && path->is_global == 0)) return fail_with(EINVAL);
  if (!settings.verbs && path->grh.sgid_index >= (settings.roce ? kRoceGids : 1)) return fail_with(ENODATA);
  ibv_ah* handle = settings.verbs ? REAL(ibv_create_ah)(domain, path) : new ibv_ah{domain->context, domain, 0};
  if (handle == nullptr) return nullptr;
  mlx5_wqe_av& vector = context->address_vectors[handle];
  // For RoCE v2 the place of the LID holds the UDP source port.
  vector.rlid = htobe16(!settings.roce ? path->dlid : is_roce_v2(path->grh.sgid_index) ? 0xc000 | context->lid : 0);
  vector.tclass = path->grh.traffic_class;
  vector.hop_limit = path->grh.hop_limit;
  std::ranges::copy(path->grh.dgid.raw, vector.rgid);
  if (settings.roce) std::ranges::copy(next_hop_to(std::bit_cast<Gid>(path->grh.dgid.raw)), vector.rmac);
  return handle;
}

INTERPOSED int ibv_destroy_ah(ibv_ah* handle) {
  Context* context = Context::find(handle->context);
  if (context != nullptr) context->address_vectors.erase(handle);
  if (context == nullptr || context->settings.verbs) return REAL(ibv_destroy_ah)(handle);
  delete handle;
  return 0;
}
