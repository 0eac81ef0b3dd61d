#include "exposure.hpp"

#include <numeric>

#include "src/diagnostics/messages.hpp"

namespace kshmem {
namespace {

// Trials use three pieces of this size in the world team's scratch area, which no collective has used yet.
constexpr u64 kTrialBytes = 64 << 10, kTrialOffset = offsetof(Control, areas) + offsetof(TeamArea, scratch);

std::vector<u32> trial_pattern(int pe) {
  std::vector<u32> words(kTrialBytes / sizeof(u32));
  std::iota(words.begin(), words.end(), 0x9e3779b9U * static_cast<u32>(pe + 1));
  return words;
}

}  // namespace

Aperture& Exposure::try_gdrcopy(Aperture& plain, const std::string& wanted) {
  Verdict& verdict = gdrcopy_verdict_;
  if (wanted == "off" ||
      (wanted == "auto" && (gpu_.facts().kind != DeviceMemory::Kind::cuda || !engine_.has_transport()))) {
    verdict.detail = wanted == "off" ? "KSHMEM_GDRCOPY=off" : "it is only for jobs with CUDA and a transport";
    return plain;
  }
  verdict.detail = attempt([&] {
    gdrcopy_ = std::make_unique<GdrAperture>(plain);
    gdrcopy_->map(heap_, window_.chunks().front().bytes);
    const u64 sent = 0x0123456789abcdef;
    u64 mark = 0, seen = 0;
    gpu_.clear(heap_ + kTrialOffset, sizeof(sent));
    gdrcopy_->write(heap_ + kTrialOffset, &sent, sizeof(sent));
    gdrcopy_->mark(Aperture::kInward, &mark, 1);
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

const Transport::NearRegion& Exposure::register_chunk(Window::Chunk chunk) {
  const Gpu::Facts facts = gpu_.facts();
  const Descriptor dmabuf = gpu_.export_dmabuf(heap_ + chunk.offset, chunk.bytes);
  return engine_.register_chunk(chunk.offset,
                                {heap_ + chunk.offset, chunk.bytes, facts.kind, facts.ordinal, dmabuf.get()});
}

// Each PE writes to the next and reads that back. Returns how it was registered, or throws on every PE.
std::string Exposure::prove_registration() {
  Bootstrap& bootstrap = node_.bootstrap();
  const int me = node_.my_pe(), next = (me + 1) % node_.n_pes(), previous = (me + node_.n_pes() - 1) % node_.n_pes();
  std::string key, way;
  bootstrap.together([&] {
    gpu_.clear(heap_ + kTrialOffset, 3 * kTrialBytes);
    gpu_.copy(heap_ + kTrialOffset, trial_pattern(me).data(), kTrialBytes);
    const Transport::NearRegion& region = register_chunk(window_.chunks().front());
    key = region.key;
    way = region.way;
  });
  key = bootstrap.allgather(key)[next];
  bootstrap.together([&] { engine_.try_transfers(next, key, kTrialOffset, kTrialBytes); });
  bootstrap.together([&] {
    std::vector<u32> written(kTrialBytes / sizeof(u32)), read(written.size());
    gpu_.copy(written.data(), heap_ + kTrialOffset + kTrialBytes, kTrialBytes);
    gpu_.copy(read.data(), heap_ + kTrialOffset + 2 * kTrialBytes, kTrialBytes);
    if (written != trial_pattern(previous) || read != trial_pattern(me)) throw Error("trial data arrived damaged");
  });
  return way;
}

void Exposure::try_registration(const std::string& wanted, bool needed) {
  Verdict& verdict = registration_;
  if (wanted == "off" || !needed) {
    verdict.detail = wanted == "off" ? "KSHMEM_REGISTER=off" : "every GPU heap is reached directly";
    return;
  }
  if (wanted == "auto" && !node_.bootstrap().first_problem(engine_.transport()->in_hardware() ? "" : "no").empty()) {
    verdict.detail =
        "with no RDMA NIC the transport would copy by itself, which is slower than staging, and with calls into the "
        "program's GPU context, which can deadlock";
    verdict.cure = "KSHMEM_REGISTER=on uses it all the same";
    return;
  }
  const std::string problem =
      attempt([&] { verdict.detail = "the transport reads and writes it, " + prove_registration(); });
  verdict.works = problem.empty();
  if (verdict.works) return engine_.use_registered_chunks();
  verdict.detail = problem;
  verdict.cure = "it needs a libfabric or UCX built for this GPU, and a driver with dma-buf or a peer-memory module";
  if (wanted == "on") throw Error("KSHMEM_REGISTER=on cannot be had: ", problem, ". Cure: ", verdict.cure);
  if (node_.my_pe() == 0) say("note", -1, "the NIC cannot reach the GPU heap, so data is staged: " + problem);
}

void Exposure::catch_up() {
  for (; chunks_ < window_.chunks().size(); ++chunks_) {
    const Window::Chunk chunk = window_.chunks()[chunks_];
    const std::string problem = registration_.works ? attempt([&] { register_chunk(chunk); }) : "";
    if (!problem.empty() && !std::exchange(warned_, true)) {
      say("note", node_.my_pe(),
          text("a further ", size_text(chunk.bytes),
               " of the GPU heap cannot be registered, so its data is staged: ", problem));
    }
    // The window through which the CPU sees a GPU may be small, and a chunk beyond it only loses a shortcut.
    if (gdrcopy_) attempt([&] { engine_.with_aperture([&] { gdrcopy_->map(heap_ + chunk.offset, chunk.bytes); }); });
  }
}

}  // namespace kshmem
