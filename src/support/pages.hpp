// Owns zeroed pages of private memory, which take no room until they are touched.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>

#include "error.hpp"

namespace kshmem {

inline std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

template <class T>
constexpr T round_up(T value, T unit) {
  return (value + unit - 1) / unit * unit;
}

class Pages {
 public:
  explicit Pages(std::size_t bytes)
      : bytes_(round_up(bytes, page_size())),
        data_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    if (data_ == MAP_FAILED) throw_system_error("cannot map ", size_text(bytes));
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { munmap(data_, bytes_); }

  char* data() const { return static_cast<char*>(data_); }
  std::size_t size() const { return bytes_; }

 private:
  std::size_t bytes_;
  void* data_;
};

}  // namespace kshmem
