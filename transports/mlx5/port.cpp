#include "port.hpp"

#include <endian.h>
#include <netinet/in.h>

#include <cstring>

namespace kshmem::mlx5 {
namespace {

constexpr int kHopLimit = 255;

struct Address {
  ibv_gid gid;
  std::uint16_t lid;
  std::uint8_t link_layer, mtu, needs_grh, most_reads, unused[2];

  static Address of(std::string_view bytes) {
    Address address{};
    if (bytes.size() != sizeof(address)) throw Error("the address of a peer's port is malformed");
    std::memcpy(&address, bytes.data(), sizeof(address));
    return address;
  }
};

// RoCE v2 is routed, and a site gives its ports IPv4 addresses, or else global IPv6 ones.
int promise_of(const ibv_gid_entry& entry) {
  in6_addr address{};
  std::memcpy(&address, entry.gid.raw, sizeof(address));
  const int reach = IN6_IS_ADDR_V4MAPPED(&address) ? 3 : IN6_IS_ADDR_LINKLOCAL(&address) ? 1 : 2;
  return entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? reach + 3 : reach;
}

}  // namespace

Port::Port(const GdaNic::Options& options)
    : service_level_(options.service_level), traffic_class_(options.traffic_class) {
  open(options);
  check(ibv_query_device(context(), &device_), "ibv_query_device");
  check(ibv_query_port(context(), number_, &attributes_), "ibv_query_port");
  choose_gid(options.gid_index);
  facts_.has_atomics = device_.atomic_cap != IBV_ATOMIC_NONE;
  facts_.description = is_roce() ? text(facts_.device, ", RoCE with GID ", gid_.gid_index)
                                 : text(facts_.device, ", InfiniBand with LID ", attributes_.lid);
}

void Port::open(const GdaNic::Options& options) {
  int count = 0;
  const Owned<ibv_device*> list(ibv_get_device_list(&count));  // null if the kernel has no RDMA
  std::vector<NetworkDevice> ports;
  std::vector<std::pair<ibv_device*, std::uint8_t>> places;
  std::string others;
  for (ibv_device* device : std::span(list.get(), list ? count : 0)) {
    const std::string name = ibv_get_device_name(device);
    const std::string problem = attempt([&] {
      if (!mlx5dv_is_supported(device)) throw Error("it has another driver");
      const auto context = owned(ibv_open_device(device), "ibv_open_device");
      ibv_device_attr attributes{};
      check(ibv_query_device(context.get(), &attributes), "ibv_query_device");
      for (std::uint8_t number = 1; number <= attributes.phys_port_cnt; ++number) {
        ibv_port_attr port{};  // NOLINT(*-enum-default-initialization): the query fills it in
        if (ibv_query_port(context.get(), number, &port) != 0 || port.state != IBV_PORT_ACTIVE) continue;
        ports.push_back({text(name, ':', int{number})});
        places.emplace_back(device, number);
      }
      if (places.empty() || places.back().first != device) throw Error("no port of it is up");
    });
    if (!problem.empty()) others += text(others.empty() ? " (" : "; ", name, ": ", problem);
  }
  if (ports.empty()) throw Error("there is no mlx5 device", others.empty() ? "" : " to use" + others + ')');

  const std::size_t chosen = options.choose(ports);
  facts_.device = ports[chosen].name;
  number_ = places[chosen].second;
  mlx5dv_context_attr attributes{MLX5DV_CONTEXT_FLAGS_DEVX, 0};
  context_.reset(mlx5dv_open_device(places[chosen].first, &attributes));
  if (!context_) throw_system_error(facts_.device, " cannot be opened for DevX, which needs a ConnectX-5 or later");
}

void Port::choose_gid(int wanted) {
  if (wanted >= 0 || !is_roce()) {
    const int index = std::max(wanted, 0);
    if (ibv_query_gid_ex(context(), number_, index, &gid_, 0) == 0) return;
    throw Error(facts_.device, " has no GID ", index, "; show_gids or ibv_devinfo -v lists them");
  }
  int best = 0;
  for (int index = 0; index < attributes_.gid_tbl_len; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(context(), number_, index, &entry, 0) != 0 || promise_of(entry) <= best) continue;
    best = promise_of(gid_ = entry);
  }
  if (best == 0) throw Error(facts_.device, " has no GID; give its network interface an address");
}

std::string Port::address() const {
  const Address mine{gid_.gid,
                     attributes_.lid,
                     attributes_.link_layer,
                     static_cast<std::uint8_t>(attributes_.active_mtu),
                     static_cast<std::uint8_t>((attributes_.flags & IBV_QPF_GRH_REQUIRED) != 0),
                     static_cast<std::uint8_t>(std::min(device_.max_qp_rd_atom, 128)),
                     {}};
  return {reinterpret_cast<const char*>(&mine), sizeof(mine)};
}

int Port::most_reads(std::string_view address) const {
  return std::min<int>(device_.max_qp_init_rd_atom, Address::of(address).most_reads);
}

void Port::set_path(Command& command, ibv_pd* domain, std::string_view address) const {
  const Address theirs = Address::of(address), mine = Address::of(this->address());
  if (theirs.link_layer != mine.link_layer) throw Error("one PE's port is InfiniBand, and another's is RoCE");
  command.set(qp::kMtu, std::min(mine.mtu, theirs.mtu)).set(qp::kPort, number_);
  const bool global = is_roce() || mine.needs_grh != 0 || theirs.needs_grh != 0 ||
                      theirs.gid.global.subnet_prefix != mine.gid.global.subnet_prefix;
  if (global)
    command.set(qp::kRgid, theirs.gid.raw).set(qp::kSrcAddrIndex, gid_.gid_index).set(qp::kHopLimit, kHopLimit);
  if (!is_roce()) {
    command.set(qp::kRlid, theirs.lid).set(qp::kSl, service_level_).set(qp::kGrh, global ? 1 : 0);
    command.set(qp::kTclass, global ? traffic_class_ : 0);
    return;
  }

  // Making an address handle has the kernel find the next hop's MAC, and the driver draw a UDP port.
  ibv_ah_attr route{};
  route.grh = {theirs.gid, 0, static_cast<std::uint8_t>(gid_.gid_index), kHopLimit,
               static_cast<std::uint8_t>(traffic_class_)};
  route.is_global = 1;
  route.port_num = number_;
  const Owned<ibv_ah> handle(ibv_create_ah(domain, &route));
  if (!handle) throw_system_error("GID ", gid_.gid_index, " of ", facts_.device, " has no route to a peer's port");
  mlx5dv_ah inside{};
  mlx5dv_obj object{};
  object.ah = {handle.get(), &inside};
  check(mlx5dv_init_obj(&object, MLX5DV_OBJ_AH), "mlx5dv_init_obj");
  command.set(qp::kRmac, inside.av->rmac).set(qp::kEthPrio, service_level_ % 8);
  if (gid_.gid_type == IBV_GID_TYPE_ROCE_V2)
    command.set(qp::kUdpSport, be16toh(inside.av->rlid)).set(qp::kDscp, traffic_class_ >> 2);
}

}  // namespace kshmem::mlx5
