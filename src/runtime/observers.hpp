// Those who watch the host's calls when asked to: the counts by path, the trace, and NVTX.
#pragma once

#include <array>
#include <optional>

#include "device/abi/path.hpp"
#include "src/diagnostics/nvtx.hpp"
#include "src/diagnostics/trace.hpp"

namespace kshmem {

class Node;
struct Settings;

class Observers {
 public:
  // At the start of init, at its end, and in the last finalize. The latter two are collective.
  void prepare(const Settings& settings);
  void start(const Settings& settings, const Node& node, const char* call);
  void finish(const Node& node);

  bool want_spans() const { return want_spans_; }
  void count(Path path, u64 bytes);
  const std::array<Count, kPaths>& counts() const { return counts_; }

  Trace trace;

 private:
  friend class Span;

  bool want_spans_ = false, counting_ = false;
  std::array<Count, kPaths> counts_{};
  decltype(&kshmem_nvtx_range) range_ = nullptr;
  std::string file_;  // empty with no trace
  Clock::time_point prepared_;
  std::optional<Clock::time_point> origin_;
};

// A host call, for as long as it lasts. The calls that the library makes within it are not shown.
class Span {
 public:
  Span(Observers& observers, const char* call, int pe = -1, u64 bytes = 0) {
    if (observers.want_spans_) [[unlikely]]
      begin(observers, call, pe, bytes);
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span() {
    if (observers_ != nullptr) [[unlikely]]
      end();
  }

 private:
  friend class Observers;
  void begin(Observers& observers, const char* call, int pe, u64 bytes);
  void end();

  Observers* observers_ = nullptr;
  bool traced_ = false;
};

}  // namespace kshmem
