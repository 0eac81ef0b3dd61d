// Carries out one process group's operations on one device, and keeps them in order.
#pragma once

#include <map>
#include <memory>
#include <utility>

#include "exchange.hpp"
#include "tensors.hpp"

namespace kshmem::pytorch {

struct Transfer {
  bool sends;
  int peer, tag;
  at::Tensor tensor;
};

class Engine {
 public:
  Engine(Workspace space, c10::Device device, Mode mode, Duration timeout)
      : space_(std::make_shared<const Workspace>(std::move(space))),
        device_(device),
        mode_(mode),
        timeout_(timeout),
        collectives_(make_queue()) {}

  // The steps take the calls, the workspace and the buffers.
  template <class Steps>
  WorkPtr collective(c10d::OpType type, Tensors outputs, Tensors inputs, bool asynchronous, Steps steps) {
    return collectives_->submit(operation(type, std::move(outputs), std::move(inputs), std::move(steps)), asynchronous);
  }

  // A lone transfer has a queue for its peer and direction, so that it holds up no other. A batch is one operation,
  // which needs no such queues: a GPU has only a few that really run side by side.
  WorkPtr transfer(const std::vector<Transfer>& transfers, bool batched) {
    const std::lock_guard lock(mutex_);
    Tensors received, sent;
    std::vector<std::shared_ptr<Completion>> earlier;
    for (const Transfer& transfer : transfers) {
      (transfer.sends ? sent : received).push_back(transfer.tensor);
      if (const Link& link = link_of(transfer); link.last && link.batched != batched) earlier.push_back(link.last);
    }
    const auto steps = [transfers, earlier](Calls& calls, const Workspace& space, Buffers& buffers) {
      for (const auto& completion : earlier) completion->follow(Duration::zero());
      Messages sends, receives;
      for (const Transfer& one : transfers) {
        char* data = one.sends ? buffers.input(one.tensor) : buffers.output(one.tensor);
        (one.sends ? sends : receives).push_back({one.peer, data, one.tensor.nbytes(), one.tag});
      }
      Exchange::point_to_point(calls, space, sends, receives);
    };
    const auto type = batched ? c10d::OpType::COALESCED : sent.empty() ? c10d::OpType::RECV : c10d::OpType::SEND;
    std::unique_ptr<Queue>& queue = batched ? collectives_ : link_of(transfers.front()).queue;
    if (!queue) queue = make_queue();
    WorkPtr work = queue->submit(operation(type, std::move(received), std::move(sent), steps), true);
    for (const Transfer& transfer : transfers) {
      link_of(transfer).last = work->completion();
      link_of(transfer).batched = batched;
    }
    return work;
  }

  void drain_collectives() { collectives_->drain(); }

  // Whether a transfer may still use the workspace.
  bool is_transferring() {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(links_,
                               [](const auto& link) { return link.second.last && !link.second.last->has_come(); });
  }

 private:
  struct Link {
    std::unique_ptr<Queue> queue;
    std::shared_ptr<Completion> last;
    bool batched = false;  // the last
  };

  Link& link_of(const Transfer& transfer) { return links_[{transfer.peer, transfer.sends}]; }

  std::unique_ptr<Queue> make_queue() const {
    if (mode_ == Mode::stream) return std::make_unique<StreamQueue>(device_);
    return std::make_unique<HostQueue>(mode_, timeout_);
  }

  template <class Steps>
  Operation operation(c10d::OpType type, Tensors outputs, Tensors inputs, Steps steps) const {
    return {type, std::move(outputs), std::move(inputs), [space = space_, steps = std::move(steps)](Calls& calls) {
              Buffers buffers(calls);
              steps(calls, *space, buffers);
              buffers.write_back();
            }};
  }

  std::shared_ptr<const Workspace> space_;  // an operation may outlive the group
  c10::Device device_;
  Mode mode_;
  Duration timeout_;
  std::unique_ptr<Queue> collectives_;
  std::mutex mutex_;
  std::map<std::pair<int, bool>, Link> links_;
};

}  // namespace kshmem::pytorch
