// What a launcher offers its processes: their ranks, a store of keys and values, and a way to end the job.
#pragma once

#include <memory>
#include <string>

#include "bootstrap.hpp"

namespace kshmem {

class Launcher {
 public:
  Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  virtual ~Launcher() = default;

  virtual const char* name() const = 0;
  virtual int rank() const = 0;
  virtual int size() const = 0;
  // A key is put once by each PE, and can be got after the next fence, which is collective.
  virtual void put(const std::string& key, const std::string& bytes) = 0;
  virtual void fence() = 0;
  virtual std::string get(int pe, const std::string& key) = 0;
  // From any thread. It may return.
  virtual void abort(int status) noexcept = 0;
};

std::unique_ptr<Launcher> connect_pmix(Ending ending);
// Version 1 of PMI's wire protocol, on the connection that PMI_FD or PMI_PORT names.
std::unique_ptr<Launcher> connect_pmi1();
// PMI-2, through the library that comes with the launcher.
std::unique_ptr<Launcher> connect_pmi2();

// Collective. `interface` is the value of KSHMEM_ID_INTERFACE.
std::unique_ptr<Bootstrap> bootstrap_over(std::unique_ptr<Launcher> launcher, const std::string& interface);

}  // namespace kshmem
