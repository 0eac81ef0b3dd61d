// Chooses the transport: each candidate is opened and made to carry real bytes, and the PEs agree on the first that
// works.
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
  std::span<char> memory;
  std::size_t in_flight;
};

// Collective. Throws on every PE if nothing works, with all that was tried.
std::unique_ptr<Transport> open_network(const NetworkRequest& request, std::vector<Verdict>& verdicts);

// Collective. A further endpoint of the candidate that was chosen. Throws on every PE or on none.
std::unique_ptr<Transport> open_endpoint(const NetworkRequest& request, const std::string& candidate);

// Collective. Gives an endpoint further threads for large batches, if they would help, and says so in the verdict.
std::unique_ptr<Transport> with_stripes(std::unique_ptr<Transport> transport, const NetworkRequest& request,
                                        Verdict& verdict);

// Collective. Throws on every PE or on none.
std::unique_ptr<DeferredQueue> open_deferred(const NetworkRequest& request, const std::string& provider);

// Collective. Tries every candidate that has no verdict yet, and keeps none open.
void survey_network(const NetworkRequest& request, std::vector<Verdict>& verdicts);

}  // namespace kshmem
