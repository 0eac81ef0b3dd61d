#include "registration.hpp"

#include "host_registration.hpp"
#include "src/diagnostics/messages.hpp"
#include "trial.hpp"

namespace kshmem {
namespace {

constexpr u64 kTrialOffset = offsetof(Control, trial);

}  // namespace

GpuCopier& Registration::try_gdrcopy(GpuCopier& plain, const std::string& wanted) {
  Verdict& verdict = gdrcopy_verdict_;
  if (wanted == "off" ||
      (wanted == "auto" && (gpu_.facts().kind != DeviceMemory::Kind::cuda || !channels_.has_transport()))) {
    verdict.detail = wanted == "off" ? "KSHMEM_GDRCOPY=off" : "it is only for jobs with CUDA and a transport";
    return plain;
  }
  verdict.detail = attempt([&] {
    gdrcopy_ = std::make_unique<GdrCopier>(plain.sibling(false));
    gdrcopy_->map(heap_, reservation_.chunks().front().bytes);
    const u64 sent = 0x0123456789abcdef;
    u64 mark = 0, seen = 0;
    gpu_.clear(heap_ + kTrialOffset, sizeof(sent));
    gdrcopy_->write(heap_ + kTrialOffset, &sent, sizeof(sent));
    gdrcopy_->mark(GpuCopier::kInward, &mark, 1);
    gpu_.copy(&seen, heap_ + kTrialOffset, sizeof(seen));
    if (seen != sent) throw Error("a trial write did not arrive");
  });
  verdict.works = verdict.detail.empty();
  if (verdict.works) {
    verdict.detail = "the CPU makes small writes";
    return *gdrcopy_;
  }
  if (wanted == "on") throw Error("KSHMEM_GDRCOPY=on cannot be had: ", verdict.detail);
  verdict.cure = "install GDRCopy and load its kernel module, for faster small puts";
  gdrcopy_.reset();
  return plain;
}

std::string Registration::register_chunk(VaReservation::Chunk chunk) {
  return with_device_memory(gpu_, heap_, chunk, !by_address_, [&](const DeviceMemory& memory) {
    return register_everywhere(channels_, node_, make_address(kGpuHeap, chunk.offset), memory);
  });
}

// Throws on every PE or on none.
void Registration::open_to_transport(bool forced) {
  const VaReservation::Chunk first = reservation_.chunks().front();
  TransferTrial::Findings findings{};
  bool has_dmabuf = false;
  const auto run_trial = [&] {
    with_device_memory(gpu_, heap_, first, !by_address_, [&](const DeviceMemory& memory) {
      has_dmabuf = memory.dmabuf >= 0;
      const auto copy = [&](void* to, const void* from, std::size_t bytes) { gpu_.copy(to, from, bytes); };
      findings = TransferTrial{memory, kTrialOffset, copy, channels_.has_atomics(kHostHeap)}.run(
          *channels_[0].transport(), node_);
      // The library would then copy with calls into the program's GPU context.
      if (findings.claims_offload && !findings.offloads && !forced) throw Error("its transfers need the target's CPU");
    });
  };
  if (const std::string problem = attempt(run_trial); !problem.empty()) {
    // A provider may take a dma-buf that its NIC then cannot use.
    by_address_ = node_.bootstrap().any(has_dmabuf);
    if (!by_address_ || !attempt(run_trial).empty()) throw Error(problem);
  }
  if (const std::string problem = register_chunk(first); !problem.empty()) throw Error(problem);

  const bool offloads = findings.offloads && channels_.use_of(kHostHeap) == rma::Use::all;
  const bool alone = offloads && node_.bootstrap().all(gpu_.facts().sees_network_writes);
  channels_.use_for(kGpuHeap, alone ? rma::Use::all : rma::Use::large);
  if (alone && findings.has_atomics) channels_.allow_atomics(kGpuHeap);
  rdma_verdict_.detail = text("the transport reads and writes it, ", findings.way, "; ",
                              alone      ? channels_.describe_rails(kGpuHeap)
                              : offloads ? "the target's CPU flushes each write into its GPU"
                                         : "the target's CPU takes part");
}

void Registration::try_registration(const std::string& wanted, bool needed) {
  Verdict& verdict = rdma_verdict_;
  if (wanted == "off" || !needed) {
    verdict.detail = wanted == "off" ? "KSHMEM_REGISTER=off" : "every GPU heap is reached directly";
    return;
  }
  if (wanted == "auto" && !node_.bootstrap().all(channels_[0].transport()->facts().has_nic)) {
    verdict.detail =
        "with no RDMA NIC the transport would copy by itself, which is slower than staging, and with calls into the "
        "program's GPU context, which can deadlock";
    verdict.cure = "KSHMEM_REGISTER=on uses it all the same";
    return;
  }
  const std::string problem = attempt([&] { open_to_transport(wanted == "on"); });
  verdict.works = problem.empty();
  if (verdict.works) return;
  verdict.detail = problem;
  verdict.cure = "it needs a libfabric or UCX built for this GPU, and a driver with dma-buf or a peer-memory module";
  if (wanted == "on") throw Error("KSHMEM_REGISTER=on cannot be had: ", problem, ". Cure: ", verdict.cure);
  if (node_.my_pe() == 0) say("note", -1, "the NIC cannot reach the GPU heap, so data is staged: " + problem);
}

void Registration::catch_up() {
  for (; chunks_ < reservation_.chunks().size(); ++chunks_) {
    const VaReservation::Chunk chunk = reservation_.chunks()[chunks_];
    const std::string problem = rdma_verdict_.works ? register_chunk(chunk) : "";
    if (!problem.empty() && !std::exchange(warned_, true) && node_.my_pe() == 0) {
      say("note", -1,
          text("a further ", size_text(chunk.bytes),
               " of the GPU heap cannot be registered, so its data is staged: ", problem));
    }
    // The window through which the CPU sees a GPU may be small, and a chunk beyond it only loses a shortcut.
    if (gdrcopy_) attempt([&] { gdrcopy_->map(heap_ + chunk.offset, chunk.bytes); });
  }
}

}  // namespace kshmem
