// Where kernels ring the NIC's doorbells: at its registers if the GPU's driver will map those, and else at pinned words
// that a thread relays.
#pragma once

#include <map>
#include <thread>
#include <vector>

#include "src/gpu/gpu.hpp"
#include "src/support/pages.hpp"

namespace kshmem {

class GdaDoorbells {
 public:
  // `wanted` is the value of KSHMEM_GDA_DOORBELL.
  GdaDoorbells(Gpu& gpu, std::vector<u64*> registers, const std::string& wanted, bool own_core);
  GdaDoorbells(const GdaDoorbells&) = delete;
  GdaDoorbells& operator=(const GdaDoorbells&) = delete;
  ~GdaDoorbells();

  u64* for_kernels(u32 queue) const;
  // The pinned word that kernels set with each doorbell.
  u64& used() const { return words()[0]; }
  // Empty if kernels ring them.
  const std::string& why_relayed() const { return why_relayed_; }

 private:
  static constexpr std::size_t kFirstRelayed = 16;  // in another cache line than `used`

  u64* words() const { return reinterpret_cast<u64*>(pinned_.data()); }
  void map_registers();
  void unmap_registers() noexcept;
  void relay(const std::stop_token& stop, bool own_core) const;

  Gpu& gpu_;
  std::vector<u64*> registers_;
  Pages pinned_;
  std::map<char*, char*> mapped_;  // the kernels' pointer to each page of registers
  std::string why_relayed_;
  std::jthread relay_;
};

}  // namespace kshmem
