// One port of an mlx5 NIC: how it is chosen, its address, and the path from it to another.
#pragma once

#include "command.hpp"
#include "handles.hpp"
#include "transports/gda.hpp"

namespace kshmem::mlx5 {

class Port {
 public:
  // Throws if there is none that is up and has DevX.
  explicit Port(const GdaNic::Options& options);

  ibv_context* context() const { return context_.get(); }
  std::uint8_t number() const { return number_; }
  const ibv_device_attr& device() const { return device_; }
  const GdaNic::Facts& facts() const { return facts_; }

  std::string address() const;
  // Fills in how a queue pair reaches that address.
  void set_path(Command& command, ibv_pd* domain, std::string_view address) const;
  // How many reads and atomics a queue pair may have under way to it.
  int most_reads(std::string_view address) const;

 private:
  bool is_roce() const { return attributes_.link_layer == IBV_LINK_LAYER_ETHERNET; }
  void open(const GdaNic::Options& options);
  void choose_gid(int wanted);

  Owned<ibv_context> context_;
  std::uint8_t number_ = 0;
  int service_level_, traffic_class_;
  ibv_device_attr device_{};
  ibv_port_attr attributes_{};  // NOLINT(*-enum-default-initialization): the query fills it in
  ibv_gid_entry gid_{};
  GdaNic::Facts facts_{};
};

}  // namespace kshmem::mlx5
