// Chooses the transport and its NICs: each candidate is opened and made to carry real bytes, and the PEs agree on the
// first that works.
#pragma once

#include "src/bootstrap/node.hpp"
#include "src/diagnostics/settings.hpp"
#include "src/diagnostics/verdict.hpp"
#include "transports/deferred.hpp"

namespace kshmem {

struct NetworkRequest {
  const Node& node;
  const Settings& settings;
  std::string gpu;  // its PCI address, if it is known
  Transport::Buffers buffers;
};

// What the PEs have agreed on.
struct NetworkChoice {
  std::string candidate;
  bool has_nic = false, suits_hosts = false;  // as in Transport::Facts, but on all
  // A PE's NICs are in the order of their nearness, or if those did not reach each other, in one order for all.
  bool by_nearness = true;
  std::size_t first_nic = 0;  // the place in that order of the one that carries messages
  std::size_t nics = 0;       // how many from there on are worth using
  std::string setback;        // why a NIC that there is could not be used, with the cure
};

// Collective. Throws on every PE if nothing works, with all that was tried.
std::unique_ptr<Transport> open_network(const NetworkRequest& request, NetworkChoice& choice,
                                        std::vector<Verdict>& verdicts);

// Collective. An endpoint for transfers only, on the NIC that is so many places after the first. Throws on every PE or
// on none.
std::unique_ptr<Transport> open_further_nic(const NetworkRequest& request, const NetworkChoice& choice,
                                            std::size_t number);

// Collective. Gives an endpoint further threads for large batches, if they would help, and says so in the verdict.
std::unique_ptr<Transport> with_stripes(std::unique_ptr<Transport> transport, const NetworkRequest& request,
                                        const NetworkChoice& choice, Verdict& verdict);

// Collective. Throws on every PE or on none. Also tells how many PEs share its NIC.
std::unique_ptr<DeferredQueue> open_deferred(const NetworkRequest& request, const std::string& provider, int& sharers);

// Collective. Tries every candidate that has no verdict yet, and keeps none open.
void survey_network(const NetworkRequest& request, std::vector<Verdict>& verdicts);

}  // namespace kshmem
