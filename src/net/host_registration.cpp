#include "host_registration.hpp"

#include "endpoints.hpp"
#include "limits.hpp"
#include "src/diagnostics/messages.hpp"
#include "trial.hpp"

namespace kshmem {
namespace {

DeviceMemory host_memory(char* start, u64 bytes) { return {start, bytes, DeviceMemory::Kind::host, 0, -1}; }

TransferTrial::Findings try_host_memory(const Transport& transport, const Node& node, bool atomics) {
  const Pages scratch(kTrialBytes);
  const auto copy = [](void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); };
  return TransferTrial{host_memory(scratch.data(), scratch.size()), 0, copy, atomics}.run(transport, node);
}

}  // namespace

std::string register_everywhere(Channels& channels, const Node& node, Address address, const DeviceMemory& memory) {
  const std::string problem = attempt([&] {
    const auto keys = exchange_or_throw(node, [&] {
      std::string mine;
      const std::string failure = attempt([&] { mine = channels.register_memory(memory); });
      const std::string limit =
          !failure.empty() && memory.kind == DeviceMemory::Kind::host ? locked_memory_limit(failure) : "";
      return failure.empty() ? mine : throw Error(failure, limit.empty() ? "" : "; ", limit);
    });
    channels.make_symmetric(memory.start, address, AddressBook(keys));
  });
  if (!problem.empty()) channels.deregister_memory(memory.start);
  return problem;
}

void HostRegistration::note(const std::string& message) const {
  if (has_nic_ && node_.my_pe() == 0) say("note", -1, message);
}

std::string HostRegistration::register_chunk(u32 space, u64 offset, u64 bytes) {
  return register_everywhere(channels_, node_, make_address(space, offset),
                             host_memory(spaces_[space].base + offset, bytes));
}

void HostRegistration::add_rails(const NetworkRequest& request, const NetworkChoice& choice) {
  std::vector<Transport::Buffers> buffers(channels_.all().size(), {{}, rma::Queue::kMostPosted});
  if (buffers.size() > 1) buffers[1].for_bulk = true;
  for (std::size_t number = 1; number < choice.nics; ++number) {
    std::string device = "a further NIC";
    const std::string problem = attempt([&] {
      const std::unique_ptr<Transport> model = open_further_nic(request, choice, number);
      device = model->facts().device;
      if (!try_host_memory(*model, node_, false).offloads) throw Error("its transfers need the target's CPU");
      channels_.add_rail(open_siblings(*model, node_, buffers), node_.rank_on_host());
    });
    if (!problem.empty())
      note(text(device, " is left out: ", problem, ". Name the NICs to use, as kshmem(7) says under KSHMEM_MAX_NICS"));
  }
}

// Executables that differ have variables of different sizes, so there they are left to batches.
void HostRegistration::register_globals(rma::Use use) {
  const Segment& globals = spaces_[kGlobals];
  if (globals.size == 0 || !globals.strangers.empty()) return;
  channels_.use_for(kGlobals, use);
  for (const auto [offset, bytes] : globals.variables) {
    const std::string problem = register_chunk(kGlobals, offset, bytes);
    if (!problem.empty())
      return note("the global variables cannot be registered, so the target's CPU serves them: " + problem);
  }
}

void HostRegistration::start(const NetworkRequest& request, const NetworkChoice& choice) {
  started_ = true;
  has_nic_ = choice.has_nic;
  if (request.settings.registration == "off" || (!choice.has_nic && !choice.suits_hosts)) {
    verdict_.detail =
        request.settings.registration == "off" ? "KSHMEM_REGISTER=off" : "batches suit this transport better";
    return;
  }
  TransferTrial::Findings findings{};
  verdict_.detail = attempt([&] {
    findings = try_host_memory(*channels_[0].transport(), node_, true);
    if (!findings.offloads && !choice.suits_hosts) throw Error("the provider's transfers need the target's CPU");
    if (findings.offloads) add_rails(request, choice);
    const auto [offset, bytes] = heap_.chunks().front();
    if (const std::string problem = register_chunk(kHostHeap, offset, bytes); !problem.empty()) throw Error(problem);
    if (findings.offloads) node_.bootstrap().together([&] { channels_.open_bounce_buffers(); });
  });
  verdict_.works = verdict_.detail.empty();
  if (!verdict_.works) return note("the NIC cannot serve host memory, so the target's CPU does: " + verdict_.detail);

  const rma::Use use = findings.offloads ? rma::Use::all : rma::Use::large;
  channels_.use_for(kHostHeap, use);
  if (findings.has_atomics) channels_.allow_atomics(kHostHeap);
  verdict_.detail = findings.offloads ? channels_.describe_rails(kHostHeap) : "the transport copies large transfers";
  if (findings.offloads) register_globals(use);
  catch_up();
  if (findings.offloads) channels_.connect_ahead();
}

void HostRegistration::catch_up() {
  for (; verdict_.works && chunks_ < heap_.chunks().size(); ++chunks_) {
    const auto [offset, bytes] = heap_.chunks()[chunks_];
    const std::string problem = register_chunk(kHostHeap, offset, bytes);
    if (!problem.empty() && !std::exchange(warned_, true))
      note(text("a further ", size_text(bytes),
                " of the host heap cannot be registered, so the target's CPU serves it: ", problem));
  }
}

}  // namespace kshmem
