// What is known of this process's exit, once that has begun.
#pragma once

#include <atomic>
#include <thread>

namespace kshmem {

class Departure {
 public:
  // When the C library calls the runtime's exit handler. Those that the program registered before init are yet to run.
  // Returns false if it has been called before.
  bool begin(int status) {
    if (!global_) status_ = status;
    return !under_way_.exchange(true);
  }
  // In shmem_global_exit. Returns false if another call has come first.
  bool begin_global(int status) {
    if (claimed_.exchange(true)) return false;
    status_ = status;
    global_thread_ = std::this_thread::get_id();
    global_ = true;
    return true;
  }

  // In the child of a fork that a running PE has made. It inherits the program's exit handlers, but is no PE.
  void disown() { disowned_ = true; }

  bool disowned() const { return disowned_; }
  bool under_way() const { return under_way_; }
  bool global() const { return global_; }
  bool global_on_this_thread() const { return global_ && global_thread_ == std::this_thread::get_id(); }
  // A barrier in an exit handler must then not let the other PEs go on.
  bool skips_barriers() const { return disowned_ || global_on_this_thread(); }
  // Whether it takes the other PEs with it, unless the program still finalizes.
  bool ends_job() const { return global_ || status_ != 0; }
  int status() const { return status_; }

 private:
  std::atomic<bool> under_way_ = false, claimed_ = false, global_ = false, disowned_ = false;
  std::atomic<int> status_ = 0;
  std::thread::id global_thread_;  // written before global_
};

}  // namespace kshmem
