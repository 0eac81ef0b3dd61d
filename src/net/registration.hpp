// Opens the GPU heap, chunk by chunk, to those that can reach it without a copy engine: the transport and GDRCopy.
// Each is tried for real, and where one fails, data is staged.
#pragma once

#include "src/channel/channels.hpp"
#include "src/diagnostics/settings.hpp"
#include "src/diagnostics/verdict.hpp"
#include "src/gpu/gdrcopy.hpp"
#include "src/memory/va_reservation.hpp"

namespace kshmem {

class Registration {
 public:
  Registration(Gpu& gpu, Channels& channels, const Node& node, const VaReservation& reservation, char* heap)
      : gpu_(gpu), channels_(channels), node_(node), reservation_(reservation), heap_(heap) {}

  // Returns the copier to use. `wanted` is the value of KSHMEM_GDRCOPY.
  GpuCopier& try_gdrcopy(GpuCopier& plain, const std::string& wanted);
  // Collective, once every PE's channels have their copiers. `wanted` is the value of KSHMEM_REGISTER.
  void try_registration(const std::string& wanted, bool needed);
  // Collective. Takes in the chunks that the heap has grown by.
  void catch_up();

  const Verdict& gdrcopy() const { return gdrcopy_verdict_; }
  const Verdict& rdma() const { return rdma_verdict_; }

 private:
  std::string register_chunk(VaReservation::Chunk chunk);
  void open_to_transport(bool forced);

  Gpu& gpu_;
  Channels& channels_;
  const Node& node_;
  const VaReservation& reservation_;
  char* heap_;
  std::unique_ptr<GdrCopier> gdrcopy_;
  Verdict gdrcopy_verdict_{"GDRCopy", false, {}, {}}, rdma_verdict_{"registered", false, {}, {}};
  std::size_t chunks_ = 1;
  bool warned_ = false, by_address_ = false;
};

}  // namespace kshmem
