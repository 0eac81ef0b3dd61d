// Chooses whether a call is made on the host or on a stream, and keeps it in order with the framework's work.
#pragma once

#include <initializer_list>

#include "operand.hpp"

namespace kshmem::python {

shmemx_stream_t current_stream(const Call& call, Framework framework);
// Returns once the stream's work so far is done. Unlike the GPU runtime's own call, it can be interrupted.
void await_stream(const Call& call, shmemx_stream_t stream);
// The same for the current stream, if the PE has a GPU heap.
void await_current_stream(const Call& call, Framework framework = Framework::kshmem);
// Completes the transfers of the host and of the current stream.
void complete_everything(const Call& call);

class Queue {
 public:
  // `stream` is what the caller has passed.
  Queue(const Call& call, nb::handle stream, std::initializer_list<const Operand*> operands);
  // For a call that has no array: the host's, unless a stream is named or the current one is being captured.
  Queue(const Call& call, nb::handle stream);

  bool on_stream() const { return on_stream_; }
  shmemx_stream_t stream() const { return stream_; }

  template <class OnHost, class OnStream>
  void run(const OnHost& on_host, const OnStream& on_stream) const {
    if (on_stream_) {
      call_.run([&] { on_stream(stream_); });
      if (waits_) await_stream(call_, stream_);
    } else {
      call_.run(on_host);
      if (waits_) call_.run(shmem_quiet);
    }
  }

 private:
  void use_current_stream(Framework framework);

  const Call& call_;
  shmemx_stream_t stream_ = nullptr;
  bool on_stream_ = false;
  bool waits_ = false;  // because what the program does next would not be ordered after the call
};

}  // namespace kshmem::python
