// Preloaded ahead of the fake in fabric.cpp, this gives cxi its deferred work, counters and doorbell pages. It carries
// the work over plain transfers of the provider sockets, starts what is due in any order, and aborts on a breach.
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_trigger.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <list>
#include <random>
#include <string_view>
#include <utility>

#include "preload.hpp"

namespace {

constexpr const char* kFabric = "cxi-with-triggers";
constexpr std::size_t kCounters = 16, kPool = 512, kOwnShare = (kPool - 8) / 2;  // two PEs share the NIC
constexpr std::uint64_t kLargestCount = 40000;  // far below the real one, so that a short run would pass it

struct Counter {
  fid_cntr face;
  std::uint64_t value;
  alignas(4096) std::atomic<std::uint64_t> doorbell;
};

// It is a copy: nothing but the data is read after the work has been queued.
struct Work {
  enum class Stage { waiting, started, ended } stage;
  Counter *trigger, *completion;
  std::uint64_t threshold;
  fid_ep* endpoint;
  bool write;
  iovec here;
  fi_rma_iov there;
  fi_addr_t peer;
  void* context;
};

struct Tables {
  fi_ops_fabric fabric;
  fi_ops life, region, endpoint;
  fi_ops_domain domain;
  fi_ops_mr mr;
  fi_ops_ep options;
  fi_ops_cq queue;
};

struct Nic {
  Tables real{}, fake{};
  fi_info* sockets = nullptr;
  std::mt19937 random{7};
  std::list<Counter> counters;
  std::list<Work> pool;
  long rings = 0, rewinds = 0, failures = 0, bound_regions = 0;
};
Nic& nic = *new Nic;  // the library's threads may outlast static objects

void require(bool holds, const char* rule) {
  if (!holds) breach("cxi", rule);
}

template <class Table, class Change>
void patch(Table*& table, Table Tables::* member, Change change) {
  swap_table(table, nic.real.*member, nic.fake.*member, change);
}

Counter& counter_of(void* face) { return *static_cast<Counter*>(face); }

void count(Counter& counter, std::uint64_t amount) {
  counter.value += amount;
  require(counter.value <= kLargestCount, "a counter passes its width");
}

bool has_work(const Counter& counter) {
  return std::ranges::any_of(
      nic.pool, [&](const Work& work) { return work.trigger == &counter && work.stage != Work::Stage::ended; });
}

int queue_work(fid* /*domain*/, int command, void* argument) {
  require(command == FI_QUEUE_WORK, "nothing cancels one piece of work");
  const auto& work = *static_cast<fi_deferred_work*>(argument);
  require(work.op_type == FI_OP_WRITE || work.op_type == FI_OP_READ,
          "an atomic's operands may be copied when it is queued, and it is not atomic with the GPU's");
  const fi_op_rma& rma = *work.op.rma;
  const bool write = work.op_type == FI_OP_WRITE;
  require((rma.flags & (FI_FENCE | FI_INJECT)) == 0, "deferred work refuses FI_FENCE and FI_INJECT");
  require(!write || (rma.flags & FI_DELIVERY_COMPLETE) != 0, "only FI_DELIVERY_COMPLETE means that it has arrived");
  require((rma.flags & FI_COMPLETION) != 0, "a failure has no context without FI_COMPLETION");
  require(rma.msg.iov_count == 1 && rma.msg.rma_iov_count == 1, "work has one range");
  require(work.threshold <= kLargestCount, "a threshold passes the counter's width");
  require(nic.pool.size() < kOwnShare, "the pool of entries is used up");
  if (nic.random() % 8 == 0) return -FI_EAGAIN;
  nic.pool.push_back({Work::Stage::waiting, &counter_of(work.triggering_cntr), &counter_of(work.completion_cntr),
                      work.threshold, rma.ep, write, *rma.msg.msg_iov, *rma.msg.rma_iov, rma.msg.addr,
                      rma.msg.context});
  return 0;
}

void start_due_work() {
  for (Counter& counter : nic.counters) {
    const std::uint64_t rung = counter.doorbell.exchange(0);
    nic.rings += static_cast<long>(rung);
    count(counter, rung);
  }
  for (Work& work : nic.pool) {
    if (work.stage != Work::Stage::waiting || work.trigger->value < work.threshold || nic.random() % 2 == 0) continue;
    const fi_msg_rma message{&work.here, nullptr, 1, work.peer, &work.there, 1, &work, 0};
    const ssize_t status = work.write ? fi_writemsg(work.endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                                      : fi_readmsg(work.endpoint, &message, FI_COMPLETION);
    require(status == 0 || status == -FI_EAGAIN, "sockets refuses the transfer");
    if (status == 0) work.stage = Work::Stage::started;
  }
}

// Only this gives entries back to the pool.
ssize_t read_queue(fid_cq* queue, void* entries, std::size_t /*count*/) {
  start_due_work();
  auto& entry = *static_cast<fi_cq_msg_entry*>(entries);
  const ssize_t status = nic.real.queue.read(queue, &entry, 1);
  if (status == 1) {
    Work& work = *static_cast<Work*>(entry.op_context);
    work.stage = Work::Stage::ended;
    count(*work.completion, 1);
    entry.op_context = work.context;
  }
  nic.pool.remove_if([](const Work& work) { return work.stage == Work::Stage::ended; });
  return status;
}

ssize_t read_failure(fid_cq* queue, fi_cq_err_entry* failure, std::uint64_t flags) {
  const ssize_t status = nic.real.queue.readerr(queue, failure, flags);
  if (status != 1) return status;
  Work& work = *static_cast<Work*>(failure->op_context);
  work.stage = Work::Stage::ended;
  failure->op_context = work.context;
  ++nic.failures;
  return status;
}

int doorbell_of(fid* counter, void** page, std::size_t* bytes) {
  *page = &counter_of(counter).doorbell;
  *bytes = 4096;
  return 0;
}

// It takes its own entries off those that the job has reserved, in an int.
int depth_of(fid* /*domain*/, std::size_t* depth) {
  const char* reserved = std::getenv("FAKE_CXI_RESERVED_ENTRIES");
  *depth = static_cast<std::size_t>((reserved != nullptr ? std::stoi(reserved) : static_cast<int>(kPool)) - 8);
  return 0;
}

// The tables are laid out as in fi_cxi(7).
int open_extension(fid* object, const char* name, std::uint64_t /*flags*/, void** calls, void* /*context*/) {
  static void* of_counter[] = {nullptr, reinterpret_cast<void*>(doorbell_of)};
  int (*const enable_hybrid)(fid*, bool) = [](fid*, bool) { return 0; };
  static void* of_domain[] = {nullptr, nullptr, reinterpret_cast<void*>(enable_hybrid), nullptr,
                              reinterpret_cast<void*>(depth_of)};
  const bool counter = object->fclass == FI_CLASS_CNTR;
  *calls = static_cast<void*>(counter ? &of_counter[0] : &of_domain[0]);
  return std::string_view(name) == (counter ? "cxi_counter_ops" : "dom_ops_v5") ? 0 : -FI_EINVAL;
}

int close_counter(fid* face) {
  require(!has_work(counter_of(face)), "a counter is closed under its work");
  nic.counters.remove_if([&](const Counter& counter) { return &counter.face.fid == face; });
  return 0;
}

int open_counter(fid_domain* /*domain*/, fi_cntr_attr* /*attributes*/, fid_cntr** result, void* /*context*/) {
  static fi_ops life{sizeof(fi_ops), close_counter, nullptr, nullptr, open_extension, nullptr, nullptr};
  static fi_ops_cntr calls{};
  calls.size = sizeof(calls);
  calls.read = [](fid_cntr* face) { return counter_of(face).value; };
  calls.add = [](fid_cntr* face, std::uint64_t amount) {
    count(counter_of(face), amount);
    return 0;
  };
  calls.set = [](fid_cntr* face, std::uint64_t value) {
    require(!has_work(counter_of(face)), "a counter is set back under its work");
    counter_of(face).value = value;
    ++nic.rewinds;
    return 0;
  };
  calls.seterr = [](fid_cntr*, std::uint64_t) { return 0; };
  require(nic.counters.size() < kCounters, "more counters than cntr_cnt");
  *result = &nic.counters.emplace_back().face;
  **result = {{FI_CLASS_CNTR, nullptr, &life}, &calls};
  return 0;
}

int register_memory(fid* domain, const fi_mr_attr* attributes, std::uint64_t flags, fid_mr** result) {
  require(attributes->requested_key >> 32 == 0, "the key is longer than mr_key_size");
  if (const int status = nic.real.mr.regattr(domain, attributes, flags, result); status != 0) return status;
  patch((*result)->fid.ops, &Tables::region, [](fi_ops& calls) {
    calls.bind = [](fid*, fid*, std::uint64_t) { return ++nic.bound_regions > 0 ? 0 : -FI_EINVAL; };
    calls.control = [](fid*, int, void*) { return 0; };
    calls.close = [](fid* region) {
      require(--nic.bound_regions >= 0, "a region was never bound to the endpoint");
      return nic.real.region.close(region);
    };
  });
  return 0;
}

int open_endpoint(fid_domain* domain, fi_info* /*info*/, fid_ep** result, void* context) {
  if (const int status = nic.real.domain.endpoint(domain, nic.sockets, result, context); status != 0) return status;
  patch((*result)->ops, &Tables::options,
        [](fi_ops_ep& calls) { calls.setopt = [](fid*, int, int, const void*, std::size_t) { return 0; }; });
  patch((*result)->fid.ops, &Tables::endpoint, [](fi_ops& calls) {
    calls.close = [](fid* endpoint) {
      require(nic.bound_regions == 0, "a bound region outlives its endpoint");
      std::printf("fake cxi: %ld doorbells rung, %ld counters set back, %ld pieces of work refused\n", nic.rings,
                  nic.rewinds, nic.failures);
      return nic.real.endpoint.close(endpoint);
    };
  });
  return 0;
}

int open_queue(fid_domain* domain, fi_cq_attr* attributes, fid_cq** result, void* context) {
  if (const int status = nic.real.domain.cq_open(domain, attributes, result, context); status != 0) return status;
  patch((*result)->ops, &Tables::queue, [](fi_ops_cq& calls) {
    calls.read = read_queue;
    calls.readerr = read_failure;
  });
  return 0;
}

int open_domain(fid_fabric* fabric, fi_info* /*info*/, fid_domain** result, void* context) {
  if (const int status = nic.real.fabric.domain(fabric, nic.sockets, result, context); status != 0) return status;
  patch((*result)->mr, &Tables::mr, [](fi_ops_mr& calls) { calls.regattr = register_memory; });
  patch((*result)->fid.ops, &Tables::life, [](fi_ops& calls) {
    calls.control = queue_work;
    calls.ops_open = open_extension;
  });
  patch((*result)->ops, &Tables::domain, [](fi_ops_domain& calls) {
    calls.endpoint = open_endpoint;
    calls.cq_open = open_queue;
    calls.cntr_open = open_counter;
  });
  return 0;
}

}  // namespace

#pragma GCC visibility push(default)

int fi_getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags, const fi_info* hints,
               fi_info** result) {
  if (hints == nullptr || (hints->caps & FI_TRIGGER) == 0)
    return reinterpret_cast<decltype(&fi_getinfo)>(dlsym(RTLD_NEXT, "fi_getinfo"))(version, node, service, flags, hints,
                                                                                   result);
  require((hints->domain_attr->mr_mode & FI_MR_PROV_KEY) == 0, "a key that the provider chooses outlives its region");
  auto* const copy = library<decltype(fi_dupinfo)>("fi_dupinfo");
  fi_info* asked = copy(hints);
  set_name(asked->fabric_attr->prov_name, "sockets");
  asked->caps = FI_RMA;
  asked->domain_attr->mr_mode = 0;
  const int status =
      library<decltype(fi_getinfo)>("fi_getinfo")(version, "127.0.0.1", nullptr, FI_SOURCE, asked, &nic.sockets);
  library<decltype(fi_freeinfo)>("fi_freeinfo")(asked);
  if (status != 0) return status;
  fi_info* info = *result = copy(nic.sockets);
  set_name(info->fabric_attr->prov_name, "cxi");
  set_name(info->fabric_attr->name, kFabric);
  set_name(info->domain_attr->name, "cxi0");
  info->nic = some_nic();
  info->caps |= hints->caps;
  info->domain_attr->mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED;
  info->domain_attr->mr_key_size = 4;
  info->domain_attr->cntr_cnt = kCounters;
  info->ep_attr->max_msg_size = 1 << 20;
  return 0;
}

int fi_fabric(fi_fabric_attr* attributes, fid_fabric** result, void* context) {
  if (attributes->name == nullptr || std::string_view(attributes->name) != kFabric)
    return reinterpret_cast<decltype(&fi_fabric)>(dlsym(RTLD_NEXT, "fi_fabric"))(attributes, result, context);
  const int status = library<decltype(fi_fabric)>("fi_fabric")(nic.sockets->fabric_attr, result, context);
  if (status == 0) patch((*result)->ops, &Tables::fabric, [](fi_ops_fabric& calls) { calls.domain = open_domain; });
  return status;
}

#pragma GCC visibility pop
