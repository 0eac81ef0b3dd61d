// The backend of torch.distributed: it checks each call, and turns it into steps for the engine of its device.
#pragma once

#include <optional>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "engine.hpp"

namespace kshmem::pytorch {

class Backend : public c10d::Backend {
  using Result = c10::intrusive_ptr<c10d::Work>;
  using Op = c10d::OpType;

 public:
  // All members call it. Without a GPU, `gpu_memory` is null. If that is emulated, CPU tensors go through it.
  Backend(nvshmem_team_t team, char* host_memory, char* gpu_memory, int gpu, bool emulated, size_t staging_bytes,
          Duration timeout)
      : c10d::Backend(nvshmem_team_my_pe(team), nvshmem_team_n_pes(team)), team_(team), gpu_index_(gpu) {
    Workspace space{team, rank_, size_, {}, nullptr, staging_bytes};
    for (int rank = 0; rank < size_; ++rank)
      space.pes.push_back(nvshmem_team_translate_pe(team, rank, NVSHMEM_TEAM_WORLD));
    Calls calls(Mode::host, nullptr, timeout);
    const auto prepared = [&](char* memory) {
      space.staging = memory;
      const std::vector<MailFlags> clear(static_cast<size_t>(nvshmem_n_pes()));
      calls.make(
          [&] { nvshmem_putmem(space.send_flags(), clear.data(), sizeof(MailFlags) * clear.size(), nvshmem_my_pe()); });
      return space;
    };
    if (emulated) Calls::emulated_heap() = gpu_memory;
    host_ = std::make_unique<Engine>(prepared(emulated ? gpu_memory : host_memory), c10::kCPU,
                                     emulated ? Mode::emulated : Mode::host, timeout);
    if (gpu_memory != nullptr && !emulated) {
      const c10::Device device(c10::kCUDA, static_cast<c10::DeviceIndex>(gpu));
      gpu_ = std::make_shared<Engine>(prepared(gpu_memory), device, Mode::stream, timeout);
    }
    calls.quiet();
    calls.sync(team);
  }

  const std::string getBackendName() const override { return "kshmem"; }

  // TORCH_DISTRIBUTED_DEBUG=DETAIL compares the ranks' counts.
  void setSequenceNumberForGroup() override {}
  uint64_t getSequenceNumberForGroup() override { return collectives_; }

  // It waits for no other rank to do the same, since programs call it on their way out of a failure too.
  void shutdown() override {
    if (closed_.exchange(true) || nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED) return;
    host_->drain_collectives();
    if (gpu_) gpu_->drain_collectives();
    nvshmem_quiet();
  }
  // The threads must be out of the library before it ends. Collectives finish, and unmatched transfers are given up.
  static void quiesce(const std::vector<Backend*>& all) {
    for (const Backend* backend : all) backend->host_->drain_collectives();
    Patience::is_exiting() = true;
    for (const Backend* backend : all) {
      while (backend->host_->is_transferring()) std::this_thread::sleep_for(kBetweenChecks);
    }
    Patience::is_exiting() = false;  // a later exit handler may still make calls
  }
  // Whether another group may have its memory and its team.
  bool is_retired() const { return closed_ && !host_->is_transferring() && !(gpu_ && gpu_->is_transferring()); }

  Result broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    const Arguments check("broadcast", size_);
    const int root = check.rank(options.rootRank);
    return submit(check, Op::BROADCAST, tensors, {}, options.asyncOp,
                  [tensor = check.only(tensors), root](Calls& calls, const Workspace& space, Buffers& buffers) {
                    char* data = space.rank == root ? buffers.input(tensor) : buffers.output(tensor);
                    Collectives(calls, space).broadcast(data, tensor.nbytes(), root);
                  });
  }

  Result allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    const Arguments check("all_reduce", size_);
    check.only(tensors);
    return reduce_each(check, Op::ALLREDUCE, tensors, options.reduceOp, true, options.asyncOp);
  }
  Result allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) override {
    return reduce_each({"all_reduce", size_}, Op::ALLREDUCE_COALESCED, tensors, options.reduceOp, true,
                       options.asyncOp);
  }
  Result reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    const Arguments check("reduce", size_);
    check.only(tensors);
    return reduce_each(check, Op::REDUCE, tensors, options.reduceOp, check.rank(options.rootRank) == rank_,
                       options.asyncOp);
  }

  Result allgather(std::vector<Tensors>& lists, Tensors& inputs, const c10d::AllgatherOptions& options) override {
    const Arguments check("all_gather", size_);
    const at::Tensor& input = check.only(inputs);
    const Tensors outputs = check.parts_like(check.only(lists), input);
    return submit(
        check, Op::ALLGATHER, outputs, inputs, options.asyncOp,
        [outputs, input](Calls& calls, const Workspace& space, Buffers& buffers) {
          Collectives(calls, space).all_gather(buffers.outputs(outputs), buffers.input(input), input.nbytes());
        });
  }
  Result _allgather_base(at::Tensor& output, at::Tensor& input, const c10d::AllgatherOptions& options) override {
    Tensors outputs{output}, inputs{input};
    return allgather_into_tensor_coalesced(outputs, inputs, options);
  }
  Result allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::AllgatherOptions& options) override {
    const Arguments check("all_gather_into_tensor", size_);
    for (size_t i = 0; i < std::max(outputs.size(), inputs.size()); ++i)
      check.alike(outputs.at(i), inputs.at(i), size_);
    return submit(check, Op::_ALLGATHER_BASE, outputs, inputs, options.asyncOp,
                  [outputs, inputs](Calls& calls, const Workspace& space, Buffers& buffers) {
                    for (size_t i = 0; i < inputs.size(); ++i) {
                      const size_t bytes = inputs[i].nbytes();
                      const Parts dests = parts_of(buffers.output(outputs[i]), bytes, space.size);
                      Collectives(calls, space).all_gather(dests, buffers.input(inputs[i]), bytes);
                    }
                  });
  }

  Result reduce_scatter(Tensors& outputs, std::vector<Tensors>& lists,
                        const c10d::ReduceScatterOptions& options) override {
    const Arguments check("reduce_scatter", size_);
    const at::Tensor& output = check.only(outputs);
    const Tensors inputs = check.parts_like(check.only(lists), output);
    const Reducer reducer(check, output, options.reduceOp, size_);
    return submit(check, Op::REDUCE_SCATTER, outputs, inputs, options.asyncOp,
                  [output, inputs, reducer](Calls& calls, const Workspace& space, Buffers& buffers) {
                    Parts sources;
                    for (const at::Tensor& input : inputs) sources.push_back(reducer.input(buffers, input));
                    Collectives(calls, space)
                        .reduce_scatter(reducer.output(buffers, output), sources, output.nbytes(), reducer.reduction());
                  });
  }
  Result _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                              const c10d::ReduceScatterOptions& options) override {
    Tensors outputs{output}, inputs{input};
    return reduce_scatter_tensor_coalesced(outputs, inputs, options);
  }
  Result reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::ReduceScatterOptions& options) override {
    const Arguments check("reduce_scatter_tensor", size_);
    std::vector<Reducer> reducers;
    for (size_t i = 0; i < std::max(outputs.size(), inputs.size()); ++i) {
      check.alike(inputs.at(i), outputs.at(i), size_);
      reducers.emplace_back(check, outputs[i], options.reduceOp, size_);
    }
    return submit(check, Op::_REDUCE_SCATTER_BASE, outputs, inputs, options.asyncOp,
                  [outputs, inputs, reducers](Calls& calls, const Workspace& space, Buffers& buffers) {
                    for (size_t i = 0; i < inputs.size(); ++i) {
                      const size_t bytes = outputs[i].nbytes();
                      const Parts sources = parts_of(reducers[i].input(buffers, inputs[i]), bytes, space.size);
                      Collectives(calls, space)
                          .reduce_scatter(reducers[i].output(buffers, outputs[i]), sources, bytes,
                                          reducers[i].reduction());
                    }
                  });
  }

  Result alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<int64_t>& output_rows,
                       std::vector<int64_t>& input_rows, const c10d::AllToAllOptions& options) override {
    const Arguments check("all_to_all_single", size_);
    check.same_type(output, input);
    const std::vector<size_t> receives = check.split(output, output_rows), sends = check.split(input, input_rows);
    check.own_part(receives[static_cast<size_t>(rank_)], sends[static_cast<size_t>(rank_)]);
    // Sizes that are given may be equal on this rank only.
    const bool equal = output_rows.empty() && input_rows.empty();
    return submit(check, Op::ALLTOALL_BASE, {output}, {input}, options.asyncOp,
                  [=](Calls& calls, const Workspace& space, Buffers& buffers) {
                    char *dest = buffers.output(output), *source = buffers.input(input);
                    if (!equal)
                      return Exchange::collective(calls, space, in_a_row(source, sends), in_a_row(dest, receives));
                    const size_t bytes = sends.front();
                    Collectives(calls, space)
                        .all_to_all(parts_of(dest, bytes, space.size), parts_of(source, bytes, space.size), bytes);
                  });
  }
  Result alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) override {
    const Arguments check("all_to_all", size_);
    for (const Tensors* list : {&inputs, &outputs}) {
      for (const at::Tensor& tensor : check.one_for_each_rank(*list)) check.same_type(tensor, inputs.front());
    }
    check.own_part(outputs[static_cast<size_t>(rank_)].nbytes(), inputs[static_cast<size_t>(rank_)].nbytes());
    return exchange(check, Op::ALLTOALL, outputs, 0, inputs, 0, options.asyncOp);
  }
  Result gather(std::vector<Tensors>& lists, Tensors& inputs, const c10d::GatherOptions& options) override {
    const Arguments check("gather", size_);
    const int root = check.rank(options.rootRank);
    const at::Tensor& input = check.only(inputs);
    const Tensors outputs = rank_ == root ? check.parts_like(check.only(lists), input) : Tensors{};
    return exchange(check, Op::GATHER, outputs, 0, inputs, root, options.asyncOp);
  }
  Result scatter(Tensors& outputs, std::vector<Tensors>& lists, const c10d::ScatterOptions& options) override {
    const Arguments check("scatter", size_);
    const int root = check.rank(options.rootRank);
    const at::Tensor& output = check.only(outputs);
    const Tensors inputs = rank_ == root ? check.parts_like(check.only(lists), output) : Tensors{};
    return exchange(check, Op::SCATTER, outputs, root, inputs, 0, options.asyncOp);
  }

  Result send(Tensors& tensors, int peer, int tag) override {
    return transfer({"send", size_}, true, tensors, peer, tag);
  }
  Result recv(Tensors& tensors, int peer, int tag) override {
    return transfer({"recv", size_}, false, tensors, peer, tag);
  }

  bool supportsCoalescing() const override { return true; }
  void startCoalescing() override { batch_ = Batch{}; }
  Result endCoalescing() override {
    const Batch batch = std::exchange(batch_, std::nullopt).value_or(Batch{});
    // The collectives' queue has the batch's collectives ahead of it, so its work stands for them too.
    return (batch.engine != nullptr ? *batch.engine : *host_).transfer(batch.transfers, true);
  }

  // As with NCCL, the host also waits for the GPU's current stream.
  Result barrier(const c10d::BarrierOptions& options) override {
    std::optional<c10::Stream> stream;
    if (gpu_) stream = current_stream({c10::kCUDA, static_cast<c10::DeviceIndex>(gpu_index_)});
    require_open("barrier");
    return host_->collective(Op::BARRIER, {}, {}, options.asyncOp,
                             [stream, gpu = gpu_, team = team_](Calls& calls, const Workspace&, Buffers&) {
                               if (stream) stream->synchronize();
                               if (gpu) gpu->drain_collectives();
                               calls.sync(team);
                             });
  }

 private:
  struct Batch {
    Engine* engine = nullptr;
    std::vector<Transfer> transfers;
  };

  void require_open(const char* call) const {
    require_running();
    TORCH_CHECK(!closed_, call, ": the process group has been destroyed");
  }

  Engine& engine_for(const Arguments& check, const Tensors& outputs, const Tensors& inputs) {
    const char* call = check.call();
    require_open(call);
    TORCH_CHECK_VALUE(!outputs.empty() || !inputs.empty(), call, ": there is no tensor");
    const c10::Device device = (outputs.empty() ? inputs : outputs).front().device();
    for (const Tensors* list : {&outputs, &inputs}) {
      for (const at::Tensor& tensor : *list) check.dense_on(tensor, device);
    }
    if (!device.is_cpu()) {
      TORCH_CHECK_VALUE(gpu_, call, ": kshmem has no GPU memory, since it or PyTorch found no GPU on some rank");
      TORCH_CHECK_VALUE(device.is_cuda() && device.index() == gpu_index_, call, ": the tensor is on ", device,
                        ", but this rank uses cuda:", gpu_index_,
                        "; call torch.cuda.set_device before init_process_group");
    }
    Engine& engine = device.is_cpu() ? *host_ : *gpu_;
    if (batch_) {
      TORCH_CHECK_VALUE(batch_->engine == nullptr || batch_->engine == &engine, call,
                        ": a batch must be on one device");
      batch_->engine = &engine;
    }
    return engine;
  }

  template <class Steps>
  Result submit(const Arguments& check, Op type, const Tensors& outputs, const Tensors& inputs, bool asynchronous,
                Steps steps) {
    Engine& engine = engine_for(check, outputs, inputs);
    ++collectives_;
    return engine.collective(type, outputs, inputs, asynchronous, std::move(steps));
  }

  Result reduce_each(const Arguments& check, Op type, const Tensors& tensors, const c10d::ReduceOp& op,
                     bool wants_result, bool asynchronous) {
    std::vector<Reducer> reducers;
    for (const at::Tensor& tensor : tensors) reducers.emplace_back(check, tensor, op, size_);
    return submit(check, type, tensors, {}, asynchronous,
                  [tensors, reducers = std::move(reducers), wants_result](Calls& calls, const Workspace& space,
                                                                          Buffers& buffers) {
                    for (size_t i = 0; i < tensors.size(); ++i) {
                      char* dest = wants_result ? reducers[i].output(buffers, tensors[i]) : nullptr;
                      Collectives(calls, space)
                          .all_reduce(dest, reducers[i].input(buffers, tensors[i]), tensors[i].nbytes(),
                                      reducers[i].reduction());
                    }
                  });
  }

  static Messages in_a_row(char* data, const std::vector<size_t>& sizes) {
    Messages messages;
    for (const size_t bytes : sizes) {
      messages.push_back({static_cast<int>(messages.size()), data, bytes});
      data += bytes;
    }
    return messages;
  }

  // The tensors of each list belong to consecutive ranks, from the first on.
  Result exchange(const Arguments& check, Op type, const Tensors& outputs, int first_sender, const Tensors& inputs,
                  int first_receiver, bool asynchronous) {
    return submit(
        check, type, outputs, inputs, asynchronous, [=](Calls& calls, const Workspace& space, Buffers& buffers) {
          Messages sends, receives;
          for (const at::Tensor& input : inputs)
            sends.push_back({first_receiver + static_cast<int>(sends.size()), buffers.input(input), input.nbytes()});
          for (const at::Tensor& output : outputs)
            receives.push_back(
                {first_sender + static_cast<int>(receives.size()), buffers.output(output), output.nbytes()});
          Exchange::collective(calls, space, sends, receives);
        });
  }

  Result transfer(const Arguments& check, bool sends, const Tensors& tensors, int peer, int tag) {
    try {
      const Transfer transfer{sends, check.rank(peer), tag, check.only(tensors)};
      Engine& engine = engine_for(check, tensors, {});
      if (!batch_) return engine.transfer({transfer}, false);
      batch_->transfers.push_back(transfer);
      return nullptr;
    } catch (...) {
      batch_.reset();  // PyTorch does not end a batch that an exception leaves
      throw;
    }
  }

  nvshmem_team_t team_;
  int gpu_index_;
  std::unique_ptr<Engine> host_;
  std::shared_ptr<Engine> gpu_;
  std::optional<Batch> batch_;
  std::atomic<uint64_t> collectives_ = 0;
  std::atomic<bool> closed_ = false;
};

}  // namespace kshmem::pytorch
