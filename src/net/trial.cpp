#include "trial.hpp"

#include <cstring>
#include <numeric>

#include "device/abi/team.hpp"
#include "endpoints.hpp"
#include "src/support/backoff.hpp"
#include "src/support/pages.hpp"
#include "src/support/thread.hpp"

namespace kshmem {
namespace {

using Kind = Transport::Transfer::Kind;

// The scratch memory has a part to write from, one that is written, one to read into, and a word for atomics.
constexpr u64 kBytes = kTrialBytes / 4;
constexpr std::chrono::seconds kTimeToConnect{10}, kTimeWithoutTarget{2};

std::vector<u32> pattern(int pe) {
  std::vector<u32> words(kBytes / sizeof(u32));
  std::iota(words.begin(), words.end(), 0x9e3779b9U * static_cast<u32>(pe + 1));
  return words;
}

class Run {
 public:
  Run(const TransferTrial& trial, const Node& node)
      : trial_(trial),
        node_(node),
        scratch_(trial.memory.start + trial.offset),
        next_((node.my_pe() + 1) % node.n_pes()) {}

  void open(const Transport& model) {
    const std::vector<std::string> all = exchange_or_throw(node_, [&] {
      const std::vector<char> zeros(kTrialBytes);
      trial_.copy(scratch_, zeros.data(), zeros.size());
      trial_.copy(scratch_, pattern(node_.my_pe()).data(), kBytes);
      endpoint_ = model.sibling({{}, 2});
      region_ = endpoint_->register_memory(trial_.memory);
      words_region_ = endpoint_->register_memory({words_.data(), words_.size(), DeviceMemory::Kind::host, 0, -1});
      return join({endpoint_->address(), region_->key});
    });
    addresses_ = AddressBook(column(all, 0));
    key_ = split(all[next_])[1];
  }

  // A connection takes both of its ends, so the endpoint is polled until every PE is done.
  void transfer() {
    const std::string problem = attempt([&] {
      endpoint_->set_peers(std::move(addresses_));
      rkey_ = endpoint_->unpack_rkey(next_, key_);
      write_and_read(kTimeToConnect);
      // Atomics may have connections of their own. Whether they work is judged later.
      if (claims_atomics())
        connected_for_atomics_ = attempt([&] { atomic(Kind::fetch_add, 0, 0, kTimeToConnect); }).empty();
    });
    const std::jthread poller = start_thread("kshmem-trial", [&](const std::stop_token& stop) {
      Transport::Event events[2];
      for (Backoff backoff; !stop.stop_requested() && attempt([&] { endpoint_->poll(events); }).empty();)
        backoff.pause();
    });
    exchange_or_throw(node_, [&] { return problem.empty() ? std::string() : throw Error(problem); });
  }

  TransferTrial::Findings judge() {
    const int me = node_.my_pe(), n_pes = node_.n_pes();
    const bool claims = endpoint_->facts().offloads;
    const std::vector<std::string> all = exchange_or_throw(node_, [&] {
      std::vector<u32> written(kBytes / sizeof(u32)), read(written.size());
      trial_.copy(written.data(), scratch_ + kBytes, kBytes);
      trial_.copy(read.data(), scratch_ + 2 * kBytes, kBytes);
      if (written != pattern((me + n_pes - 1) % n_pes) || read != pattern(me))
        throw Error("trial data arrived damaged");
      const bool tries = me % 2 == 0 && (me + 1 < n_pes || n_pes == 1);
      const bool offloads = claims && (!tries || attempt([&] { write_and_read(kTimeWithoutTarget); }).empty());
      const bool atomics = offloads && connected_for_atomics_ && (!tries || attempt([&] { try_atomics(); }).empty());
      return text(claims ? 'c' : '-', offloads ? 'o' : '-', atomics ? 'a' : '-');
    });
    const auto everywhere = [&](char finding) {
      return std::ranges::all_of(all, [&](const std::string& one) { return one.find(finding) != std::string::npos; });
    };
    return {region_->way, everywhere('c'), everywhere('o'), everywhere('a')};
  }

 private:
  bool claims_atomics() const {
    return trial_.with_atomics && endpoint_->facts().offloads && endpoint_->facts().has_atomics;
  }

  void complete(const char* what, const Transport::Transfer& transfer, std::chrono::seconds patience) {
    const auto deadline = Clock::now() + patience;
    bool posted = false;
    Transport::Event events[2];
    for (Backoff backoff;; backoff.pause()) {
      const bool late = Clock::now() > deadline;
      posted = posted || endpoint_->transfer(transfer, nullptr);
      if (endpoint_->poll(events) != 0) break;
      if (late) throw Error("a trial ", what, " failed: PE ", next_, " gave no answer within ", patience.count(), " s");
    }
    if (events[0].failure != nullptr) throw Error("a trial ", what, " failed: ", events[0].failure);
  }

  void write_and_read(std::chrono::seconds patience) {
    const u64 there = trial_.offset + kBytes;
    complete("write", {Kind::write, next_, region_.get(), scratch_, rkey_.get(), there, kBytes}, patience);
    complete("read", {Kind::read, next_, region_.get(), scratch_ + 2 * kBytes, rkey_.get(), there, kBytes}, patience);
  }

  u64 atomic(Kind kind, u64 operand, u64 expected, std::chrono::seconds patience) {
    auto* words = new (words_.data()) Transport::AtomicWords{operand, expected, 0};
    complete("atomic",
             {kind, next_, words_region_.get(), words_.data(), rkey_.get(), trial_.offset + 3 * kBytes, sizeof(u64)},
             patience);
    return words->old;
  }

  // Some NICs count in the network's byte order, which the last read would show.
  void try_atomics() {
    constexpr u64 kFirst = 0x01020304050607ff, kSecond = 0x1122334455667788;
    constexpr auto kTime = kTimeWithoutTarget;
    const bool right = atomic(Kind::fetch_add, kFirst, 0, kTime) == 0 &&
                       atomic(Kind::fetch_add, 1, 0, kTime) == kFirst &&
                       atomic(Kind::compare_swap, kSecond, kFirst + 1, kTime) == kFirst + 1;
    complete(
        "read",
        {Kind::read, next_, words_region_.get(), words_.data(), rkey_.get(), trial_.offset + 3 * kBytes, sizeof(u64)},
        kTime);
    if (!right || std::memcmp(words_.data(), &kSecond, sizeof(kSecond)) != 0) throw Error("they give wrong results");
  }

  const TransferTrial& trial_;
  const Node& node_;
  char* scratch_;
  int next_;
  Pages words_{sizeof(Transport::AtomicWords)};
  std::unique_ptr<Transport> endpoint_;
  std::unique_ptr<Transport::LocalRegion> region_, words_region_;
  std::unique_ptr<Transport::Region> rkey_;
  AddressBook addresses_;
  std::string key_;
  bool connected_for_atomics_ = false;
};

}  // namespace

TransferTrial::Findings TransferTrial::run(const Transport& transport, const Node& node) const {
  Run run(*this, node);
  run.open(transport);
  const std::string problem = attempt([&] { run.transfer(); });
  // Only after this has every PE stopped polling, as it must have before a connection closes, too.
  node.bootstrap().barrier();
  if (!problem.empty()) throw Error(problem);
  return run.judge();
}

}  // namespace kshmem
