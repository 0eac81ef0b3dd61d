#include "tree.hpp"

#include <cstdint>
#include <cstring>

namespace kshmem {

Tree::Tree(int rank, int size) : rank_(rank), size_(size) {
  for (long long child = 1LL * rank * kRadix + 1; child < size && children_.size() < kRadix; ++child)
    children_.push_back(static_cast<int>(child));
}

// Most rounds only show that nobody has a problem, so empty entries are not sent.
std::vector<std::string> Tree::gather(const std::string& mine) {
  std::uint32_t head[] = {static_cast<std::uint32_t>(rank_), static_cast<std::uint32_t>(mine.size())};
  const std::string parcel =
      circulate(mine.empty() ? mine : std::string(reinterpret_cast<const char*>(head), sizeof(head)) + mine);
  std::vector<std::string> all(static_cast<std::size_t>(size_));
  for (std::size_t at = 0; at + sizeof(head) <= parcel.size(); at += sizeof(head) + head[1]) {
    std::memcpy(head, parcel.data() + at, sizeof(head));
    all.at(head[0]) = parcel.substr(at + sizeof(head), head[1]);
  }
  return all;
}

// Up the tree, gathering, and down again.
std::string Tree::circulate(std::string parcel) {
  for (const int child : children_) parcel += receive_from(child);
  if (rank_ != 0) {
    send_to(parent(), parcel);
    parcel = receive_from(parent());
  }
  for (const int child : children_) send_to(child, parcel);
  return parcel;
}

}  // namespace kshmem
