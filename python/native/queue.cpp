#include "queue.hpp"

namespace kshmem::python {
namespace {

bool is_emulated(const Call& call) { return job_with_gpu(call).platform == Platform::emulated; }

shmemx_stream_t stream_from(nb::handle number) { return reinterpret_cast<void*>(nb::cast<uintptr_t>(number)); }

bool is_capturing(const Call& call) { return !is_emulated(call) && nb::cast<bool>(framework_helper("is_capturing")()); }

bool means_current(nb::handle stream) { return nb::isinstance<nb::str>(stream) && stream.equal(nb::str("current")); }

}  // namespace

shmemx_stream_t current_stream(const Call& call, Framework framework) {
  if (is_emulated(call) || job().platform == Platform::none) return nullptr;
  static nb::handle helper;
  if (!helper) helper = framework_helper("current_stream").release();
  return stream_from(helper(static_cast<int>(framework), job().device));
}

// Threads that wait at the same time have different words.
void await_stream(const Call& call, shmemx_stream_t stream) {
  if (is_capturing(call)) {
    call.fail(PyExc_RuntimeError, "it would wait for the stream, which cannot be done while a graph is captured");
  }
  const uint64_t mark = ++job().last_mark;
  uint64_t* word = job().marks + mark % Job::kMarks;
  const int me = job().my_pe;
  call.run([&] { shmemx_signal_op_on_stream(word, mark, SHMEM_SIGNAL_SET, me, stream); });
  call.run([&] { shmem_signal_wait_until(word, SHMEM_CMP_GE, mark); });
}

void await_current_stream(const Call& call, Framework framework) {
  if (has_gpu_heap()) await_stream(call, current_stream(call, framework));
}

void complete_everything(const Call& call) {
  if (has_gpu_heap()) {
    shmemx_stream_t stream = current_stream(call, Framework::kshmem);
    call.run([&] { shmemx_quiet_on_stream(stream); });
    await_stream(call, stream);
  }
  const std::vector<nb::object> buffers = std::exchange(job().in_flight, {});
  call.run(shmem_quiet);
}

Queue::Queue(const Call& call, nb::handle stream, std::initializer_list<const Operand*> operands) : call_(call) {
  Framework framework = Framework::kshmem;
  bool any_on_gpu = false, any_pageable = false, any_unordered = false;
  for (const Operand* one : operands) {
    if (one->count == 0) continue;
    const bool has_streams = one->framework == Framework::torch || one->framework == Framework::cupy;
    if (one->on_gpu && has_streams && framework == Framework::kshmem) framework = one->framework;
    any_on_gpu = any_on_gpu || one->on_gpu;
    any_pageable = any_pageable || (!one->on_gpu && !one->symmetric);
    any_unordered = any_unordered || !one->on_gpu || (!has_streams && one->framework != Framework::kshmem);
  }
  if (means_current(stream)) {
    use_current_stream(framework);
  } else if (!stream.is_none()) {
    stream_ = stream_from(framework_helper("handle_of_stream")(stream));
    on_stream_ = true;
  } else if (any_on_gpu && !has_gpu_heap()) {
    framework_helper("await_current_stream")(static_cast<int>(framework), job().device);
  } else if (any_on_gpu && any_pageable) {
    await_current_stream(call, framework);
    waits_ = true;
  } else if (any_on_gpu) {
    use_current_stream(framework);
    waits_ = waits_ || any_unordered;
  }
  if (on_stream_ && !has_gpu_heap())
    call.fail(PyExc_RuntimeError, "a stream needs the GPU heap, so allocate an array on the GPU first");
}

Queue::Queue(const Call& call, nb::handle stream) : Queue(call, stream, {}) {
  if (stream.is_none() && has_gpu_heap() && is_capturing(call)) use_current_stream(Framework::kshmem);
}

// Beside an emulated GPU the frameworks compute on the host, and at once.
void Queue::use_current_stream(Framework framework) {
  stream_ = current_stream(call_, framework);
  on_stream_ = true;
  waits_ = is_emulated(call_);
}

}  // namespace kshmem::python
