// The launcher's store through a PMI-2 library, which is the way to Cray's launchers. The library must be the site's
// own, so it is found when the job starts, and the few functions are declared here.
#include <dlfcn.h>

#include "pmi.hpp"
#include "src/support/error.hpp"
#include "src/support/signals.hpp"

namespace kshmem {
namespace {

// Cray's library has both versions of PMI under either name.
void* load_pmi2() {
  for (const char* name : {"libpmi2.so.0", "libpmi2.so", "libpmi.so.0"}) {
    void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (library != nullptr && dlsym(library, "PMI2_Init") != nullptr) return library;
  }
  throw Error("no libpmi2.so was found; add the folder of the launcher's own to LD_LIBRARY_PATH");
}

class Pmi2 final : public Pmi {
 public:
  Pmi2() : library_(load_pmi2()) {
    const SignalsBlocked blocked;  // for any thread that the library starts
    int spawned = 0, program = 0;
    call("PMI2_Init", &spawned, &size_, &rank_, &program);
    call("PMI2_Job_GetId", &job_[0], int{sizeof(job_)});
  }
  ~Pmi2() override {
    attempt([&] { call("PMI2_Finalize"); });
  }

  const char* name() const override { return "PMI-2"; }
  void fence() override { call("PMI2_KVS_Fence"); }

  // The call takes no status, and ends this process with one of its own.
  void abort(int status) noexcept override {
    if (status != 0) attempt([&] { call("PMI2_Abort", 1, "kshmem ends the job"); });
  }

 private:
  // The arguments' types must be exactly the function's.
  template <class... Arguments>
  void call(const char* function, Arguments... arguments) const {
    auto* entry = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, function));
    if (entry == nullptr) throw Error("the PMI-2 library has no ", function);
    if (const int status = entry(arguments...); status != 0) throw Error(function, " failed with status ", status);
  }

  void put_text(const std::string& key, const std::string& value) override {
    call("PMI2_KVS_Put", key.c_str(), value.c_str());
  }

  std::string get_text(int pe, const std::string& key) override {
    char value[1025] = {};
    int length = 0;
    call("PMI2_KVS_Get", static_cast<const char*>(job_), pe, key.c_str(), &value[0], int{sizeof(value) - 1}, &length);
    return value;
  }

  void* library_;
  char job_[1024] = {};
};

}  // namespace

std::unique_ptr<Launcher> connect_pmi2() { return std::make_unique<Pmi2>(); }

}  // namespace kshmem
