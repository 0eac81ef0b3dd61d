// What both versions of PMI share: their store holds only short texts, and its keys belong to no PE.
#pragma once

#include "launcher.hpp"

namespace kshmem {

class Pmi : public Launcher {
 public:
  int rank() const final { return rank_; }
  int size() const final { return size_; }
  void put(const std::string& key, const std::string& bytes) final;
  std::string get(int pe, const std::string& key) final;

 protected:
  int rank_ = -1, size_ = 0;

 private:
  virtual void put_text(const std::string& key, const std::string& value) = 0;
  virtual std::string get_text(int pe, const std::string& key) = 0;
};

}  // namespace kshmem
