#include "doorbells.hpp"

#include "src/support/atomics.hpp"
#include "src/support/backoff.hpp"
#include "src/support/thread.hpp"

namespace kshmem {
namespace {

char* page_of(u64* word) { return reinterpret_cast<char*>(word) - address_bits(word) % page_size(); }

}  // namespace

GdaDoorbells::GdaDoorbells(Gpu& gpu, std::vector<u64*> registers, const std::string& wanted, bool own_core)
    : gpu_(gpu), registers_(std::move(registers)), pinned_((kFirstRelayed + registers_.size()) * sizeof(u64)) {
  if (wanted == "proxy") why_relayed_ = "KSHMEM_GDA_DOORBELL=proxy";
  const std::string problem = attempt([&] {
    if (why_relayed_.empty() && gpu.absence().empty()) map_registers();
  });
  if (!problem.empty()) {
    unmap_registers();
    why_relayed_ = text("the GPU's driver does not map the NIC's registers (", problem,
                        "); NVIDIA's does with its option PeerMappingOverride=1");
    if (wanted == "kernel") throw Error("KSHMEM_GDA_DOORBELL=kernel is set, but ", why_relayed_);
  }
  gpu.pin(pinned_.data(), pinned_.size());
  if (!why_relayed_.empty())
    relay_ = start_thread("kshmem-doorbell", [=, this](const std::stop_token& stop) { relay(stop, own_core); });
}

GdaDoorbells::~GdaDoorbells() {
  relay_ = {};
  gpu_.unpin(pinned_.data());
  unmap_registers();
}

void GdaDoorbells::map_registers() {
  for (u64* word : registers_) {
    char* page = page_of(word);
    if (!mapped_.contains(page)) mapped_.emplace(page, static_cast<char*>(gpu_.map_doorbell(page, page_size())));
  }
}

void GdaDoorbells::unmap_registers() noexcept {
  for (const auto& [page, seen] : mapped_) gpu_.unpin(page);
  mapped_.clear();
}

u64* GdaDoorbells::for_kernels(u32 queue) const {
  if (mapped_.empty()) return words() + kFirstRelayed + queue;
  u64* word = registers_[queue];
  return reinterpret_cast<u64*>(mapped_.at(page_of(word)) + address_bits(word) % page_size());
}

// A doorbell holds a request's index, so it differs from the last. Only the newest needs to be passed on.
void GdaDoorbells::relay(const std::stop_token& stop, bool own_core) const {
  std::vector<u64> relayed(registers_.size());
  for (Backoff backoff(own_core); !stop.stop_requested(); backoff.pause()) {
    for (std::size_t queue = 0; queue < registers_.size(); ++queue) {
      const u64 doorbell = observe(words()[kFirstRelayed + queue]);
      if (std::exchange(relayed[queue], doorbell) == doorbell) continue;
      std::atomic_ref(*registers_[queue]).store(doorbell, std::memory_order_release);
      std::atomic_thread_fence(std::memory_order_seq_cst);  // a write-combining page would hold the store back
      backoff.reset();
    }
  }
}

}  // namespace kshmem
