// KSHMEM_TRACE: a timeline in the JSON array form of the trace event format, which Perfetto opens. The PEs of a machine
// append whole lines to one file. The form needs no closing bracket, so the trace of a job that was killed opens too.
#pragma once

#include <bitset>
#include <mutex>
#include <string>
#include <string_view>

#include "src/support/backoff.hpp"
#include "src/support/descriptor.hpp"

namespace kshmem {

class Trace {
 public:
  // The tracks beside those of the program's threads, which have their own ids.
  enum Track : std::uint8_t { kKernels = 1, kProxy = 2, kTracks = 32 };
  static Track proxy(unsigned thread) { return static_cast<Track>(kProxy + thread); }

  // For one PE of the machine, before any opens the file and after all have closed it. A file that holds anything but a
  // trace is refused. With `resume`, a finished trace is kept and goes on. It returns the file's name, which is another
  // if a job that is still running has that file.
  std::string start_file(const std::string& path, bool resume);
  static void finish_file(const std::string& path);

  // `origin` is the moment that is shown as 0.
  void open(const std::string& path, int pe, Clock::time_point origin);
  void close();
  // It gives up if another thread is writing, and so is safe when the job is ending.
  void flush();

  // On the calling thread's track. If begin() returns false, the span is left out and must not be ended.
  bool begin(std::string_view name, std::string_view arguments, Clock::time_point time = Clock::now());
  void end();
  void add(Track track, std::string_view name, Clock::time_point from, Clock::time_point to);

 private:
  bool has_room();
  long id_of(Track track);
  void append(std::string_view members, long track, Clock::time_point time);
  void write_out();

  std::mutex mutex_;
  Descriptor file_, claim_;  // the latter holds a lock on the file for as long as the process lives
  std::string asked_for_, claimed_;
  std::string path_, lines_;
  int pe_ = 0;
  Clock::time_point origin_;
  std::size_t spans_ = 0;
  std::bitset<kTracks> named_;
};

}  // namespace kshmem
