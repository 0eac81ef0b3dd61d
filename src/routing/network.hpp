// Chooses the transport: each candidate is opened and made to carry real bytes, and the PEs agree on the first that
// works.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "src/bootstrap/node.hpp"
#include "src/diagnostics/verdict.hpp"
#include "transports/transport.hpp"

namespace kshmem {

// Collective. `wanted` is the value of KSHMEM_TRANSPORT. Throws on every PE if nothing works, with all that was tried.
std::unique_ptr<Transport> open_network(const Node& node, const std::string& wanted, std::span<char> memory,
                                        std::size_t in_flight, std::vector<Verdict>& verdicts);

}  // namespace kshmem
