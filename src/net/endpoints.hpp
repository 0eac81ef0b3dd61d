// Opens endpoints on all PEs together. Each call is collective, and throws on every PE or on none.
#pragma once

#include "src/bootstrap/node.hpp"
#include "transports/transport.hpp"

namespace kshmem {

constexpr int kDescriptorsOfAnEndpoint = 24;

// Several texts of any bytes as one, and back.
std::string join(const std::vector<std::string>& parts);
std::vector<std::string> split(std::string_view joined);
// One of the parts of every PE's.
std::vector<std::string> column(const std::vector<std::string>& all, std::size_t part);

// Returns what the step has on each PE, in one round over the bootstrap. An error names a shortage of descriptors.
std::vector<std::string> exchange_or_throw(const Node& node, const std::function<std::string()>& step);

// Throws unless there are descriptors for an endpoint, since UCX may abort the process if they run out later.
void require_descriptors();

// One on the device of `model` for each of the buffers. Each reaches its like on the other PEs.
std::vector<std::unique_ptr<Transport>> open_siblings(const Transport& model, const Node& node,
                                                      std::span<const Transport::Buffers> buffers);

// Each PE sends a message to the next. All have run `before` by then.
void try_messages(Transport& transport, const Node& node, std::span<char> memory, const std::function<void()>& before);

}  // namespace kshmem
