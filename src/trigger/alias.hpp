// A private second mapping of one chunk of a heap. Work that was armed through it can be made to miss the heap.
#pragma once

#include <set>

#include "src/gpu/queues.hpp"
#include "src/memory/va_reservation.hpp"

namespace kshmem {

class Alias {
 public:
  // `scratch` is one granule.
  Alias(Queues& queues, char* chunk, u64 bytes, char* scratch)
      : queues_(queues), start_(queues.reserve(bytes)), scratch_(scratch), bytes_(bytes) {
    const std::string problem = attempt([&] { queues.mirror(start_, chunk, bytes); });
    if (problem.empty()) return;
    queues.release(start_, bytes);
    throw Error(problem);
  }
  Alias(const Alias&) = delete;
  Alias& operator=(const Alias&) = delete;
  ~Alias() {
    if (!diverted_) queues_.unmap(start_, bytes_);
    for (const u64 granule : diverted_ ? used_ : std::set<u64>{}) queues_.unmap(start_ + granule * kGranule, kGranule);
    queues_.release(start_, bytes_);
  }

  char* use(u64 offset, u64 bytes) {
    for (u64 granule = offset / kGranule; granule * kGranule < offset + bytes; ++granule) used_.insert(granule);
    return start_ + offset;
  }

  // No work may be running through it.
  void divert() {
    queues_.unmap(start_, bytes_);
    diverted_ = true;
    for (const u64 granule : used_) queues_.mirror(start_ + granule * kGranule, scratch_, kGranule);
  }

 private:
  Queues& queues_;
  char *start_, *scratch_;
  u64 bytes_;
  std::set<u64> used_;
  bool diverted_ = false;
};

}  // namespace kshmem
