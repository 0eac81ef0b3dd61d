// Queues carry out operations in order: a thread does for CPU tensors what a stream does for the GPU's.
#pragma once

#include <ATen/ThreadLocalState.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <utility>

#include "calls.hpp"

namespace kshmem::pytorch {

using Tensors = std::vector<at::Tensor>;

constexpr Duration kBetweenChecks{50};

struct Operation {
  c10d::OpType type;
  Tensors outputs, inputs;
  std::function<void(Calls&)> steps;
};

// The end of an operation. It holds no tensor, so it may be kept for long.
class Completion {
 public:
  Completion() = default;
  virtual ~Completion() = default;
  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;

  // Orders what the calling thread or its current stream does next behind it, whether it has failed or not.
  virtual void follow(Duration timeout) = 0;
  virtual bool has_come() = 0;
};

class Work : public c10d::Work {
 public:
  Work(const Operation& operation, std::shared_ptr<Completion> completion)
      : c10d::Work(-1, operation.type), outputs_(operation.outputs), completion_(std::move(completion)) {}

  const std::shared_ptr<Completion>& completion() const { return completion_; }

  bool isCompleted() override { return completion_->has_come(); }
  bool wait(Duration timeout) override {
    completion_->follow(timeout);
    if (const std::exception_ptr failure = exception()) std::rethrow_exception(failure);
    synchronize();
    return true;
  }
  Tensors result() override { return outputs_; }

 protected:
  static c10::intrusive_ptr<c10::ivalue::Future> make_future(std::vector<c10::Device> devices = {}) {
    return c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), std::move(devices));
  }

 private:
  Tensors outputs_;
  std::shared_ptr<Completion> completion_;
};
using WorkPtr = c10::intrusive_ptr<Work>;

class Queue {
 public:
  Queue() = default;
  virtual ~Queue() = default;
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  // An operation that is not asynchronous is carried out by the calling thread, or on its current stream.
  virtual WorkPtr submit(Operation operation, bool asynchronous) = 0;
  // The host waits for all that has been submitted.
  virtual void drain() = 0;
};

class HostCompletion : public Completion {
 public:
  void announce() { promise_.set_value(); }
  void follow(Duration timeout) override {
    Patience patience(timeout);
    while (future_.wait_for(kBetweenChecks) != std::future_status::ready) patience.check();
  }
  bool has_come() override { return future_.wait_for(Duration::zero()) == std::future_status::ready; }

 private:
  std::promise<void> promise_;
  std::shared_future<void> future_ = promise_.get_future();
};

class HostWork : public Work {
 public:
  explicit HostWork(const Operation& operation) : Work(operation, std::make_shared<HostCompletion>()) {}

  void complete(const std::exception_ptr& failure) {
    finish(failure);
    dynamic_cast<HostCompletion&>(*completion()).announce();
    failure ? future_->setError(failure) : future_->markCompleted(result());
  }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return future_; }

 private:
  c10::intrusive_ptr<c10::ivalue::Future> future_ = make_future();
};

class HostQueue : public Queue {
 public:
  HostQueue(Mode mode, Duration timeout) : state_(std::make_shared<State>(mode, timeout)) {}
  // The thread is not joined, since it may need the GIL to let go of a tensor.
  ~HostQueue() override {
    const std::lock_guard lock(state_->mutex);
    state_->stopping = true;
    state_->changed.notify_all();
  }
  HostQueue(const HostQueue&) = delete;
  HostQueue& operator=(const HostQueue&) = delete;

  WorkPtr submit(Operation operation, bool asynchronous) override {
    auto work = c10::make_intrusive<HostWork>(operation);
    // A future's callback runs on the queue's thread, and may wait for what it submits.
    if (asynchronous && !state_->is_own_thread()) {
      const std::lock_guard lock(state_->mutex);
      if (state_->thread == std::thread::id()) start_thread();
      state_->waiting.push_back({std::move(operation), work, {}});
      ++state_->unfinished;
      state_->changed.notify_all();
      return work;
    }
    drain();
    state_->run(operation);
    work->complete(nullptr);
    return work;
  }

  void drain() override {
    if (state_->is_own_thread()) return state_->run_waiting();
    Patience patience(Duration::zero());
    for (;; patience.check()) {
      std::unique_lock lock(state_->mutex);
      if (state_->changed.wait_for(lock, kBetweenChecks, [&] { return state_->unfinished == 0; })) return;
    }
  }

 private:
  struct Entry {
    Operation operation;
    c10::intrusive_ptr<HostWork> work;
    at::ThreadLocalState modes;  // of the submitter, such as inference mode
  };

  struct State {
    State(Mode mode_of_calls, Duration limit) : mode(mode_of_calls), timeout(limit) {}

    bool is_own_thread() const { return thread == std::this_thread::get_id(); }

    void run(const Operation& operation) const {
      const at::NoGradGuard no_gradients;
      Calls calls(mode, nullptr, timeout);
      operation.steps(calls);
      calls.await_emulated_stream();
    }

    void run(const Entry& entry) const {
      std::exception_ptr failure;
      const at::ThreadLocalStateGuard modes(entry.modes);
      try {
        run(entry.operation);
      } catch (...) {
        failure = std::current_exception();
      }
      entry.work->complete(failure);
    }

    void run_waiting() {
      std::unique_lock lock(mutex);
      while (!waiting.empty()) {
        {
          const Entry entry = std::move(waiting.front());
          waiting.pop_front();
          lock.unlock();
          run(entry);
        }
        lock.lock();
        --unfinished;
        changed.notify_all();
      }
    }

    void serve() {
      for (;; run_waiting()) {
        std::unique_lock lock(mutex);
        changed.wait(lock, [&] { return stopping || !waiting.empty(); });
        if (waiting.empty()) return;
      }
    }

    Mode mode;
    Duration timeout;
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Entry> waiting;
    size_t unfinished = 0;  // those, and the ones under way
    bool stopping = false;
    std::atomic<std::thread::id> thread;
  };

  void start_thread() {
    std::thread thread([state = state_] { state->serve(); });
    pthread_setname_np(thread.native_handle(), "kshmem-torch");
    state_->thread = thread.get_id();
    thread.detach();
  }

  std::shared_ptr<State> state_;
};

inline c10::Stream current_stream(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

class StreamCompletion : public Completion {
 public:
  // Work on the caller's own stream needs no event, unless somebody asks whether it is done.
  StreamCompletion(c10::Stream stream, bool asynchronous) : stream_(stream), event_(stream.device_type()) {
    if (asynchronous) event();
  }

  void follow(Duration /*timeout*/) override {
    const c10::Stream current = current_stream(stream_.device());
    if (current != stream_) event().block(current);
  }
  bool has_come() override { return event().query(); }

 private:
  const c10::Event& event() {
    const std::lock_guard lock(mutex_);
    event_.recordOnce(stream_);
    return event_;
  }

  c10::Stream stream_;
  std::mutex mutex_;
  c10::Event event_;
};

class StreamWork : public Work {
 public:
  StreamWork(const Operation& operation, c10::Stream stream, bool asynchronous)
      : Work(operation, std::make_shared<StreamCompletion>(stream, asynchronous)), stream_(stream) {}

  void blockCurrentStream() override { completion()->follow(Duration::zero()); }

  // The future is complete at once, and makes the stream of whoever uses it wait.
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    const std::lock_guard lock(mutex_);
    if (!future_) {
      const c10::StreamGuard guard(stream_);
      future_ = make_future({stream_.device()});
      future_->markCompleted(result());
    }
    return future_;
  }

 private:
  c10::Stream stream_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

class StreamQueue : public Queue {
 public:
  explicit StreamQueue(c10::Device device) : device_(device), gpu_(device.type()) {}

  WorkPtr submit(Operation operation, bool asynchronous) override {
    const std::lock_guard lock(mutex_);
    const c10::Stream current = gpu_.getStream(device_);
    if (asynchronous && !own_) own_ = gpu_.getStreamFromGlobalPool(device_, /*isHighPriority=*/true);
    const c10::Stream stream = asynchronous && own_ ? *own_ : current;
    const c10::StreamGuard guard(stream);
    order(current, stream);
    // A graph cannot wait for work outside it. PyTorch synchronizes before it captures one.
    if (last_ && *last_ != stream && *last_ != current && is_capturing(*last_) == is_capturing(stream))
      order(*last_, stream);
    last_ = stream;

    const at::NoGradGuard no_gradients;
    Calls calls(Mode::stream, stream.native_handle(), Duration::zero());
    operation.steps(calls);
    if (asynchronous) {
      for (const Tensors* tensors : {&operation.outputs, &operation.inputs}) {
        for (const at::Tensor& tensor : *tensors) gpu_.recordDataPtrOnStream(tensor.storage().data_ptr(), stream);
      }
    }
    return c10::make_intrusive<StreamWork>(operation, stream, asynchronous);
  }

  void drain() override {
    std::unique_lock lock(mutex_);
    const std::optional<c10::Stream> last = last_;
    lock.unlock();
    if (last) last->synchronize();
  }

 private:
  static bool is_capturing(c10::Stream stream) { return GpuRuntime::get().is_capturing(stream.native_handle()); }

  void order(c10::Stream earlier, c10::Stream later) {
    if (earlier == later) return;
    event_.record(earlier);
    event_.block(later);
  }

  c10::Device device_;
  c10::impl::VirtualGuardImpl gpu_;
  c10::Event event_{device_.type()};
  std::mutex mutex_;
  std::optional<c10::Stream> own_, last_;
};

}  // namespace kshmem::pytorch
