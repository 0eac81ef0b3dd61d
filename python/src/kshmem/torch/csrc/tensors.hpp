// Checks an operation's tensors, and gives it their bytes, whatever their strides.
#pragma once

#include <ATen/ATen.h>

#include <utility>
#include <vector>

#include "collectives.hpp"
#include "queues.hpp"

namespace kshmem::pytorch {

// A tensor that is not plain is stood in for by a copy.
class Buffers {
 public:
  explicit Buffers(Calls& calls) : calls_(calls) {}

  char* input(const at::Tensor& tensor) {
    return is_plain(tensor) ? data(tensor) : data(copies_.emplace_back(empty_like(tensor).copy_(tensor)));
  }
  char* output(const at::Tensor& tensor) {
    return is_plain(tensor) ? data(tensor) : data(results_.emplace_back(tensor, empty_like(tensor)).second);
  }
  Parts outputs(const Tensors& tensors) {
    Parts parts;
    for (const at::Tensor& tensor : tensors) parts.push_back(output(tensor));
    return parts;
  }

  char* divided_input(const at::Tensor& tensor, int divisor) {
    return data(copies_.emplace_back((tensor / divisor).contiguous()));
  }
  char* divided_output(const at::Tensor& tensor, int divisor) {
    divisions_.emplace_back(tensor, divisor);
    return output(tensor);
  }

  void write_back() {
    calls_.await_emulated_stream();
    for (const auto& [tensor, result] : results_) tensor.copy_(result);
    for (const auto& [tensor, divisor] : divisions_) tensor.div_(divisor);
  }

 private:
  static bool is_plain(const at::Tensor& tensor) {
    return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
  }
  static at::Tensor empty_like(const at::Tensor& tensor) { return at::empty(tensor.sizes(), tensor.options()); }
  static char* data(const at::Tensor& tensor) { return static_cast<char*>(tensor.data_ptr()); }

  Calls& calls_;
  Tensors copies_;
  std::vector<std::pair<at::Tensor, at::Tensor>> results_;
  std::vector<std::pair<at::Tensor, int>> divisions_;
};

// Checks the arguments of one call of torch.distributed, before anything is sent.
class Arguments {
 public:
  Arguments(const char* call, int size) : call_(call), size_(size) {}

  const char* call() const { return call_; }

  template <class T>
  const T& only(const std::vector<T>& list) const {
    TORCH_CHECK_VALUE(list.size() == 1, call_, ": kshmem takes one tensor or list from each rank, not ", list.size());
    return list.front();
  }
  int rank(int64_t rank) const {
    TORCH_CHECK_VALUE(rank >= 0 && rank < size_, call_, ": rank ", rank, " is out of range; use 0 to ", size_ - 1);
    return static_cast<int>(rank);
  }
  Tensors one_for_each_rank(const Tensors& list) const {
    TORCH_CHECK_VALUE(list.size() == static_cast<size_t>(size_), call_, ": the list has ", list.size(),
                      " tensors; it needs one for each of the ", size_, " ranks");
    return list;
  }
  void same_type(const at::Tensor& one, const at::Tensor& other) const {
    TORCH_CHECK_TYPE(one.scalar_type() == other.scalar_type(), call_, ": the tensors must have one dtype, but are ",
                     one.scalar_type(), " and ", other.scalar_type());
  }
  void alike(const at::Tensor& one, const at::Tensor& other, int64_t times = 1) const {
    same_type(one, other);
    TORCH_CHECK_VALUE(one.numel() == other.numel() * times, call_, ": a tensor of shape ", one.sizes(), " must have ",
                      other.numel() * times, " elements, to go with one of shape ", other.sizes());
  }
  Tensors parts_like(const Tensors& list, const at::Tensor& tensor) const {
    for (const at::Tensor& part : one_for_each_rank(list)) alike(part, tensor);
    return list;
  }

  void dense_on(const at::Tensor& tensor, c10::Device device) const {
    TORCH_CHECK_TYPE(tensor.layout() == c10::kStrided && !tensor.is_nested() && !tensor.is_quantized(), call_,
                     ": kshmem takes only dense tensors");
    TORCH_CHECK_VALUE(tensor.device() == device, call_, ": the tensors must be on one device, but are on ", device,
                      " and ", tensor.device());
  }
  void own_part(size_t received, size_t sent) const {
    TORCH_CHECK_VALUE(received == sent, call_, ": this rank sends itself ", sent, " bytes, but expects ", received);
  }

  // The bytes of each rank's rows. No sizes stand for equal ones.
  std::vector<size_t> split(const at::Tensor& tensor, std::vector<int64_t> rows) const {
    TORCH_CHECK_VALUE(tensor.dim() > 0, call_, ": a tensor with no dimensions cannot be split");
    if (rows.empty()) {
      TORCH_CHECK_VALUE(tensor.size(0) % size_ == 0, call_, ": ", tensor.size(0), " rows do not divide among ", size_,
                        " ranks; give the split sizes");
      rows.assign(static_cast<size_t>(size_), tensor.size(0) / size_);
    }
    bool fit = rows.size() == static_cast<size_t>(size_);
    int64_t left = tensor.size(0);
    std::vector<size_t> bytes;
    for (const int64_t count : rows) {
      fit = fit && count >= 0 && count <= left;
      left -= fit ? count : 0;
      bytes.push_back(tensor.nbytes() / static_cast<size_t>(std::max<int64_t>(1, tensor.size(0))) *
                      static_cast<size_t>(count));
    }
    TORCH_CHECK_VALUE(fit && left == 0, call_, ": the split sizes ", c10::IntArrayRef(rows), " must be ", size_,
                      " numbers from 0 up that add up to the tensor's ", tensor.size(0), " rows");
    return bytes;
  }

 private:
  const char* call_;
  int size_;
};

// An average is divided after its sum, but before it in float16, whose sum could overflow.
class Reducer {
 public:
  Reducer(const Arguments& check, const at::Tensor& tensor, c10d::ReduceOp::RedOpType op, int size)
      : reduction_(reduction_for(check.call(), tensor.scalar_type(), op)),
        divisor_(op == c10d::ReduceOp::AVG ? size : 1),
        divides_first_(tensor.scalar_type() == c10::kHalf) {}

  const Reduction& reduction() const { return reduction_; }
  char* input(Buffers& buffers, const at::Tensor& tensor) const {
    return divisor_ > 1 && divides_first_ ? buffers.divided_input(tensor, divisor_) : buffers.input(tensor);
  }
  char* output(Buffers& buffers, const at::Tensor& tensor) const {
    return divisor_ > 1 && !divides_first_ ? buffers.divided_output(tensor, divisor_) : buffers.output(tensor);
  }

 private:
  Reduction reduction_;
  int divisor_;
  bool divides_first_;
};

}  // namespace kshmem::pytorch
