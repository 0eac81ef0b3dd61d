// Deferred work over libfabric, on an endpoint of its own. Only the providers cxi and sockets have it.
#include "transports/deferred.hpp"

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_trigger.h>

#include <algorithm>
#include <array>
#include <deque>
#include <stdexcept>
#include <utility>

#include "cxi.hpp"
#include "port.hpp"

namespace kshmem::ofi {
namespace {

constexpr std::size_t kMostCounters = 48;
// sockets has no pool, but stalls when some 2,500 operations start at once.
constexpr std::size_t kEntriesWithoutPool = 8192;

template <class Calls>
const Calls& extension(fid* object, const char* name) {
  void* calls = nullptr;
  check(fi_open_ops(object, name, 0, &calls, nullptr), name);
  return *static_cast<const Calls*>(calls);
}

class Deferred final : public DeferredQueue {
 public:
  explicit Deferred(const Transport::Options& options)
      : port_(std::make_shared<Domain>(choose_deferring_device(options)), kEntriesWithoutPool) {
    const fi_info& info = port_.info();
    const bool hardware = has_nic(info);
    const std::size_t counters = std::min(info.domain_attr->cntr_cnt, kMostCounters);
    facts_ = {port_.description(),       info.domain_attr->name, hardware, !hardware, !hardware, counters, pool(),
              info.ep_attr->max_msg_size};
    counters_.resize(counters);
    for (Counter& counter : counters_) {
      fi_cntr_attr attributes{};
      attributes.events = FI_CNTR_EVENTS_COMP;
      attributes.wait_obj = FI_WAIT_UNSPEC;
      counter.handle = opened<fid_cntr>(
          "fi_cntr_open", [&](auto out) { return fi_cntr_open(port_.domain(), &attributes, out, nullptr); });
    }
  }

  const Facts& facts() const override { return facts_; }
  std::string address() const override { return port_.address(); }
  void set_peers(AddressBook addresses) override { port_.set_peers(std::move(addresses)); }

  std::unique_ptr<Transport::LocalRegion> register_memory(const DeviceMemory& memory, bool to_others) override {
    return port_.registrar().register_memory(memory,
                                             FI_READ | FI_WRITE | (to_others ? FI_REMOTE_READ | FI_REMOTE_WRITE : 0));
  }
  std::unique_ptr<Transport::Region> unpack_rkey(std::string_view key) override { return unpack(key); }

  std::span<char> doorbell(std::size_t counter) override {
    if (!facts_.in_hardware) return {};
    fid* handle = &counters_[counter].handle->fid;
    void* page = nullptr;
    std::size_t bytes = 0;
    check(extension<cxi::CounterCalls>(handle, cxi::kCounterCallsName).get_mmio_addr(handle, &page, &bytes),
          "get_mmio_addr");
    return {static_cast<char*>(page), bytes};
  }

  bool queue(std::size_t index, std::uint64_t threshold, std::uint64_t over, const Work& work) override {
    Counter& counter = counters_[index];
    Entry& entry = counter.entries.emplace_back();
    entry.counter = index;
    entry.over = over;
    entry.work.threshold = threshold;
    entry.work.triggering_cntr = entry.work.completion_cntr = counter.handle.get();
    describe(entry, work);
    const int status = fi_control(&port_.domain()->fid, FI_QUEUE_WORK, &entry.work);
    if (status != 0) counter.entries.pop_back();
    if (status == -FI_EAGAIN || status == -FI_ENOSPC) return false;
    check(status, "FI_QUEUE_WORK");
    return true;
  }

  void add(std::size_t counter, std::uint64_t value) override {
    check(fi_cntr_add(counters_[counter].handle.get(), value), "fi_cntr_add");
  }

  std::uint64_t read(std::size_t counter) override { return fi_cntr_read(counters_[counter].handle.get()); }

  void reap(std::size_t counter) override {
    std::deque<Entry>& entries = counters_[counter].entries;
    for (const std::uint64_t value = read(counter); !entries.empty() && entries.front().over <= value;)
      entries.pop_front();
  }

  std::uint64_t failures(std::size_t counter) const override { return counters_[counter].failures; }
  std::string last_failure() const override { return last_failure_; }

  void reset(std::size_t index) override {
    Counter& counter = counters_[index];
    check(fi_cntr_set(counter.handle.get(), 0), "fi_cntr_set");
    if (std::exchange(counter.failures, 0) != 0) check(fi_cntr_seterr(counter.handle.get(), 0), "fi_cntr_seterr");
    counter.entries.clear();
  }

  // Counters tell of success, so only a failure's entry is looked at.
  void poll() override {
    std::array<fi_cq_msg_entry, 64> entries;  // NOLINT(*-member-init): filled by the call
    for (ssize_t count = 0; (count = fi_cq_read(port_.queue(), entries.data(), entries.size())) != -FI_EAGAIN;) {
      if (count != -FI_EAVAIL) {
        check(count, "fi_cq_read");
        continue;
      }
      fi_cq_err_entry failure{};
      check(fi_cq_readerr(port_.queue(), &failure, 0), "fi_cq_readerr");
      last_failure_ = fi_strerror(failure.err);
      if (failure.op_context == nullptr) throw std::runtime_error(facts_.description + " failed: " + last_failure_);
      ++counters_[static_cast<const Entry*>(failure.op_context)->counter].failures;
    }
  }

 private:
  // The provider may read any of it until the work is over.
  struct Entry {
    fi_deferred_work work;  // first, since its address is the context
    std::size_t counter;
    std::uint64_t over;
    void* descriptor;
    iovec here;
    fi_rma_iov there;
    fi_ioc operand;
    fi_rma_ioc word;
    fi_op_rma transfer;
    fi_op_atomic atomic;
  };

  struct Counter {
    Owned<fid_cntr> handle;
    std::deque<Entry> entries;
    std::uint64_t failures = 0;
  };

  std::size_t pool() const {
    if (!has_nic(port_.info())) return kEntriesWithoutPool;
    fid* domain = &port_.domain()->fid;
    std::size_t depth = 0;
    check(extension<cxi::DomainCalls>(domain, cxi::kDomainCallsName).get_dwq_depth(domain, &depth), "get_dwq_depth");
    return depth <= cxi::kMostEntries ? depth : 0;
  }

  // Without FI_COMPLETION, cxi does not say which work has failed.
  void describe(Entry& entry, const Work& work) {
    constexpr std::uint64_t kFlags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    const Key& key = static_cast<const RemoteKey*>(work.remote)->key;
    const fi_addr_t peer = port_.peer(work.pe);
    entry.descriptor = static_cast<const MemoryRegion*>(work.local)->descriptor;
    if (work.kind == Work::Kind::write || work.kind == Work::Kind::read) {
      const bool write = work.kind == Work::Kind::write;
      entry.here = {work.data, work.bytes};
      entry.there = {key.base + work.offset, work.bytes, key.key};
      entry.transfer = {port_.endpoint(),
                        {&entry.here, &entry.descriptor, 1, peer, &entry.there, 1, &entry.work.context, 0},
                        write ? kFlags : FI_COMPLETION};
      entry.work.op_type = write ? FI_OP_WRITE : FI_OP_READ;
      entry.work.op.rma = &entry.transfer;
      return;
    }
    const fi_op op = work.kind == Work::Kind::add       ? FI_SUM
                     : work.kind == Work::Kind::bit_and ? FI_BAND
                     : work.kind == Work::Kind::bit_or  ? FI_BOR
                                                        : FI_BXOR;
    entry.operand = {work.data, 1};
    entry.word = {key.base + work.offset, 1, key.key};
    entry.atomic = {port_.endpoint(),
                    {&entry.operand, &entry.descriptor, 1, peer, &entry.word, 1,
                     work.bytes == 4 ? FI_UINT32 : FI_UINT64, op, &entry.work.context, 0},
                    kFlags};
    entry.work.op_type = FI_OP_ATOMIC;
    entry.work.op.atomic = &entry.atomic;
  }

  Port port_;
  Facts facts_{};
  std::deque<Counter> counters_;
  std::string last_failure_;
};

}  // namespace
}  // namespace kshmem::ofi

kshmem::DeferredQueue* kshmem_open_deferred(const kshmem::Transport::Options& options) {
  return new kshmem::ofi::Deferred(options);
}
