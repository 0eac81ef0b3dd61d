// The bootstrap's allgather and barrier over a tree of connections, in which no PE needs many.
#pragma once

#include "bootstrap.hpp"

namespace kshmem {

class Tree : public Bootstrap {
 public:
  // -1 for the root.
  static int parent_of(int rank) { return rank == 0 ? -1 : (rank - 1) / kRadix; }

  int rank() const final { return rank_; }
  int size() const final { return size_; }

 protected:
  static constexpr std::size_t kLongestMessage = std::size_t{1} << 30;

  Tree(int rank, int size);

  int parent() const { return parent_of(rank_); }
  const std::vector<int>& children() const { return children_; }

  std::vector<std::string> gather(const std::string& mine) override;
  void synchronize() override { circulate({}); }

 private:
  static constexpr int kRadix = 8;

  // Only the parent and the children are ever named.
  virtual void send_to(int pe, const std::string& message) = 0;
  virtual std::string receive_from(int pe) = 0;

  std::string circulate(std::string parcel);

  int rank_, size_;
  std::vector<int> children_;
};

}  // namespace kshmem
