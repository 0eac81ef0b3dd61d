#include "endpoints.hpp"

#include "limits.hpp"
#include "src/support/backoff.hpp"
#include "src/support/error.hpp"

namespace kshmem {
namespace {

constexpr std::size_t kProbeBytes = 128 << 10;  // past the size at which providers change their protocol
constexpr std::chrono::seconds kTrialTime{20};

char trial_byte(int pe, std::size_t index) { return static_cast<char>(static_cast<std::size_t>(pe) + index % 251); }

void send_to_next(Transport& transport, const Node& node, std::span<char> memory) {
  const int next = (node.my_pe() + 1) % node.n_pes(), previous = (node.my_pe() + node.n_pes() - 1) % node.n_pes();
  const std::span<char> out = memory.first(kProbeBytes), in = memory.subspan(kProbeBytes, kProbeBytes);
  for (std::size_t i = 0; i < kProbeBytes; ++i) out[i] = trial_byte(node.my_pe(), i);
  std::ranges::fill(in, 0);

  const auto deadline = Clock::now() + kTrialTime;
  Backoff backoff;
  bool receiving = false, sending = false;
  for (std::size_t done = 0; done < 2; backoff.pause()) {
    receiving = receiving || transport.receive(in, 0, nullptr);
    sending = sending || transport.send(next, out, 0, nullptr);
    Transport::Event events[2];
    for (const Transport::Event& event : std::span(events, transport.poll(events))) {
      if (event.failure != nullptr)
        throw Error("a message from PE ", previous, " or to PE ", next, " failed: ", event.failure);
      ++done;
    }
    if (Clock::now() > deadline) {
      throw Error("no message came from PE ", previous, " or went to PE ", next, " within ", kTrialTime.count(), " s");
    }
  }
  for (std::size_t i = 0; i < kProbeBytes; ++i) {
    if (in[i] != trial_byte(previous, i)) throw Error("a message from PE ", previous, " arrived damaged");
  }
}

}  // namespace

std::string join(const std::vector<std::string>& parts) {
  std::string joined;
  for (const std::string& part : parts) joined.append(text(part.size(), ':')).append(part);
  return joined;
}

std::vector<std::string> split(std::string_view joined) {
  std::vector<std::string> parts;
  while (!joined.empty()) {
    const std::size_t start = joined.find(':') + 1;
    parts.emplace_back(joined.substr(start, std::stoul(std::string(joined.substr(0, start)))));
    joined.remove_prefix(start + parts.back().size());
  }
  return parts;
}

std::vector<std::string> column(const std::vector<std::string>& all, std::size_t part) {
  std::vector<std::string> parts;
  parts.reserve(all.size());
  for (const std::string& one : all) parts.push_back(split(one).at(part));
  return parts;
}

std::vector<std::string> exchange_or_throw(const Node& node, const std::function<std::string()>& step) {
  std::string mine;
  if (const std::string problem = attempt([&] { mine = 'y' + step(); }); !problem.empty()) {
    const std::string shortage = descriptor_shortage(kDescriptorsOfAnEndpoint);
    mine = text('n', problem, problem.ends_with(shortage) ? "" : "; " + shortage);
  }
  std::vector<std::string> all = node.bootstrap().allgather(mine);
  for (std::size_t pe = 0; pe < all.size(); ++pe) {
    const bool failed = all[pe].front() == 'n';
    all[pe].erase(0, 1);
    if (failed) throw Error(all.size() > 1 && !all[pe].starts_with("on PE ") ? text("on PE ", pe, ", ") : "", all[pe]);
  }
  return all;
}

void require_descriptors() {
  if (const std::string shortage = descriptor_shortage(kDescriptorsOfAnEndpoint); !shortage.empty())
    throw Error(shortage);
}

std::vector<std::unique_ptr<Transport>> open_siblings(const Transport& model, const Node& node,
                                                      std::span<const Transport::Buffers> buffers) {
  std::vector<std::unique_ptr<Transport>> siblings;
  const std::vector<std::string> all = exchange_or_throw(node, [&] {
    std::vector<std::string> addresses;
    for (const Transport::Buffers& one : buffers) {
      require_descriptors();
      addresses.push_back(siblings.emplace_back(model.sibling(one))->address());
    }
    return join(addresses);
  });
  for (std::size_t i = 0; i < siblings.size(); ++i) {
    const auto set_peers = [&] { siblings[i]->set_peers(AddressBook(column(all, i))); };
    // A firewall may let only some sockets through. A NIC has no such trouble, and its connections are dear.
    if (buffers[i].memory.empty() || model.facts().has_nic) {
      set_peers();
    } else {
      try_messages(*siblings[i], node, buffers[i].memory, set_peers);
    }
  }
  return siblings;
}

void try_messages(Transport& transport, const Node& node, std::span<char> memory, const std::function<void()>& before) {
  // Some providers turn away a sender that they have not been told of.
  node.bootstrap().together(before);
  exchange_or_throw(node, [&] {
    send_to_next(transport, node, memory);
    return std::string();
  });
}

}  // namespace kshmem
