// Opens the GPU heap, chunk by chunk, to those that can reach it without a copy engine: the transport and GDRCopy.
// Each is tried for real, and where one fails, data is staged.
#pragma once

#include "src/diagnostics/settings.hpp"
#include "src/diagnostics/verdict.hpp"
#include "src/gpu/gdrcopy.hpp"
#include "src/memory/va_reservation.hpp"
#include "src/proxy/engine.hpp"

namespace kshmem {

class Exposure {
 public:
  Exposure(Gpu& gpu, Engine& engine, const Node& node, const VaReservation& reservation, char* heap)
      : gpu_(gpu), engine_(engine), node_(node), reservation_(reservation), heap_(heap) {}
  Exposure(const Exposure&) = delete;
  Exposure& operator=(const Exposure&) = delete;
  ~Exposure() { engine_.forget_chunks(); }

  // Returns the aperture to use. `wanted` is the value of KSHMEM_GDRCOPY.
  Aperture& try_gdrcopy(Aperture& plain, const std::string& wanted);
  // Collective, once every PE's engine has its GPU. `wanted` is the value of KSHMEM_REGISTER.
  void try_registration(const std::string& wanted, bool needed);
  // Takes in the chunks that the heap has grown by.
  void catch_up();

  const Verdict& gdrcopy() const { return gdrcopy_verdict_; }
  const Verdict& registration() const { return registration_; }

 private:
  const Transport::NearRegion& register_chunk(VaReservation::Chunk chunk);

  Gpu& gpu_;
  Engine& engine_;
  const Node& node_;
  const VaReservation& reservation_;
  char* heap_;
  std::unique_ptr<GdrAperture> gdrcopy_;
  Verdict gdrcopy_verdict_{"GDRCopy", false, {}, {}}, registration_{"registered", false, {}, {}};
  std::size_t chunks_ = 1;
  bool warned_ = false;
};

}  // namespace kshmem
