// Opens the host heap and the global variables to the transport, on every NIC that is worth using. Each is tried for
// real, and what fails is left to batches.
#pragma once

#include "network.hpp"
#include "src/channel/channels.hpp"
#include "src/memory/va_reservation.hpp"

namespace kshmem {

// Collective. Registers a chunk of a symmetric space with all channels, and hands out its keys. Returns why some PE
// could not, and then it is registered on none.
std::string register_everywhere(Channels& channels, const Node& node, Address address, const DeviceMemory& memory);

class HostRegistration {
 public:
  HostRegistration(Channels& channels, const Node& node, const Spaces& spaces, const VaReservation& heap)
      : channels_(channels), node_(node), spaces_(spaces), heap_(heap) {}

  // Collective, once the channels are open and their proxy threads run.
  void start(const NetworkRequest& request, const NetworkChoice& choice);
  bool started() const { return started_; }
  // Collective. Takes in the chunks that the heap has grown by.
  void catch_up();

  const Verdict& verdict() const { return verdict_; }

 private:
  void add_rails(const NetworkRequest& request, const NetworkChoice& choice);
  void register_globals(rma::Use use);
  std::string register_chunk(u32 space, u64 offset, u64 bytes);
  void note(const std::string& message) const;

  Channels& channels_;
  const Node& node_;
  const Spaces& spaces_;
  const VaReservation& heap_;
  Verdict verdict_{"registered", false, "every PE's is mapped", {}};
  std::size_t chunks_ = 1;
  bool started_ = false, has_nic_ = false, warned_ = false;
};

}  // namespace kshmem
