// Preloaded, this stands in for libfabric's providers cxi, efa and verbs, with two devices of each. It carries messages
// over tcp and transfers over the NIC of nic.hpp. It aborts where the provider's source would go wrong, refuses calls
// at random, and reorders transfers and completions as far as the attributes allow.
//   FAKE_FABRIC_FAIL=n         fails the n-th set-up call
//   FAKE_FABRIC_BREAK=n        fails the n-th transfer
//   FAKE_FABRIC_DAMAGE=1       delivers only the first half of each write
//   FAKE_FABRIC_DEVICES=1      has only one device
//   FAKE_FABRIC_DEAD=n         fails all that is sent on device n
//   FAKE_FABRIC_EMULATED=HOW   writes wait for the target to poll. With "openly", efa says so, as on p4d.
//   FAKE_FABRIC_NO_VNI=1       cxi finds no VNI
#include <rdma/fi_atomic.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <sys/prctl.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "preload.hpp"
#include "providers.hpp"

namespace {

struct Fake {
  std::recursive_mutex mutex;
  std::mt19937 random{5};
  const Rules* rules = nullptr;
  fi_info* real_info = nullptr;
  long set_up_calls = 0, transfers = 0, overtaken = 0, chained = 0, injected = 0;
  std::map<fid*, std::atomic<std::uint64_t>> polls;  // by queue, and under null those of all
  std::list<Registration> registrations;
  std::map<pid_t, int> device_of_atomics;
  std::map<fid*, FakeDomain> domains;
  std::map<fid*, FakeEndpoint> endpoints;
  std::map<fid*, std::vector<fi_cq_msg_entry>> completions;
  std::map<fid*, std::vector<fi_cq_err_entry>> failures;

  fi_ops_fabric fabric{};
  fi_ops_domain domain{};
  fi_ops_mr mr{};
  fi_ops endpoint{}, of_domain{};
  fi_ops_ep options{};
  fi_ops_tagged tagged{};
  fi_ops_cq queue{};
};
Fake& fake = *new Fake;  // the library's threads may outlast static objects
Fake& real = *new Fake;  // only its tables are used

void require(bool holds, const char* rule) {
  if (!holds) breach(fake.rules->name, rule);
}

bool is_set_to(const char* variable, long number) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::stol(value) == number;
}

bool is(std::string_view provider) { return provider == fake.rules->name; }

bool fails(const char* call) {
  if (!is_set_to("FAKE_FABRIC_FAIL", ++fake.set_up_calls)) return false;
  std::fprintf(stderr, "fake %s: failing %s\n", fake.rules->name, call);
  return true;
}

bool busy() { return fake.random() % 4 == 0; }
bool needs(int bit) { return (fake.rules->mr_mode & bit) != 0; }

template <class Table, class Change>
void patch(Table*& table, Table Fake::* member, Change change) {
  swap_table(table, real.*member, fake.*member, change);
}

const Registration& check_buffer(fid_ep* endpoint, const void* start, std::size_t bytes, void* descriptor,
                                 std::uint64_t access) {
  const FakeDomain& domain = fake.endpoints[&endpoint->fid].domain;
  require(bytes <= kLargestMessage, "longer than max_msg_size");
  require(!is("cxi") || domain.hybrid, "descriptors are ignored without enable_hybrid_mr_desc");
  const auto found =
      std::ranges::find_if(fake.registrations, [&](const Registration& one) { return &one == descriptor; });
  require(found != fake.registrations.end(), "a buffer needs the descriptor of an open region");
  const nic::Window& window = found->window;
  const auto offset = static_cast<std::size_t>(static_cast<const char*>(start) - window.start);
  require(offset <= window.bytes && bytes <= window.bytes - offset, "a buffer leaves its region");
  require((found->access & access) == access, "the region does not allow this access");
  require(found->face.key != FI_KEY_NOTAVAIL, "the region is not enabled");
  require(window.device == domain.device, "the region is another device's");
  return *found;
}

int close_region(fid* face) {
  const std::lock_guard lock(fake.mutex);
  std::atomic_ref(reinterpret_cast<Registration*>(face)->window.state) = 0;
  fake.registrations.remove_if([&](const Registration& one) { return &one.face.fid == face; });
  return 0;
}

int bind_region(fid* face, fid* endpoint, std::uint64_t /*flags*/) {
  require(needs(FI_MR_ENDPOINT), "only FI_MR_ENDPOINT binds a region to an endpoint");
  if (fails("fi_mr_bind")) return -FI_EINVAL;
  const std::lock_guard lock(fake.mutex);
  reinterpret_cast<Registration*>(face)->endpoint = endpoint;
  reinterpret_cast<Registration*>(face)->window.polls = &fake.polls[fake.endpoints[endpoint].queue];
  return 0;
}

int enable_region(fid* face, int /*command*/, void* /*argument*/) {
  auto* region = reinterpret_cast<Registration*>(face);
  require(region->endpoint != nullptr, "a region is enabled before it is bound");
  if (fails("fi_mr_enable")) return -FI_ENOSPC;
  region->face.key = region->window.key();
  return 0;
}

int register_memory(fid* face, const fi_mr_attr* given, std::uint64_t flags, fid_mr** result) {
  static fi_ops calls{sizeof(fi_ops), close_region, bind_region, enable_region, nullptr, nullptr, nullptr};
  const std::lock_guard lock(fake.mutex);
  if (fails("fi_mr_regattr")) return -FI_ENOMEM;
  const FakeDomain& domain = fake.domains[face];
  // Before libfabric 2.5, cxi reads a dma-buf's descriptor as this too, and so registers nothing.
  iovec range = *given->mr_iov;
#ifdef FI_MR_DMABUF
  if (flags == FI_MR_DMABUF && !is("cxi"))
    range = {static_cast<char*>(given->dmabuf->base_addr) + given->dmabuf->offset, given->dmabuf->len};
#else
  require(flags == 0, "these headers have no flags for a region");
#endif
  const bool on_gpu = given->iface != FI_HMEM_SYSTEM;
  require(given->iov_count == 1 && given->offset == 0, "a region is one range, with no offset");
  require(!on_gpu || domain.hmem, "GPU memory needs FI_HMEM");
  if (on_gpu) std::printf("fake %s: GPU %d of interface %d\n", fake.rules->name, given->device.cuda, given->iface);
  Registration& region = fake.registrations.emplace_back();
  const std::uint64_t base = needs(FI_MR_VIRT_ADDR) ? reinterpret_cast<std::uintptr_t>(range.iov_base) : 0;
  region = {{{FI_CLASS_MR, nullptr, &calls}, &region, needs(FI_MR_ENDPOINT) ? FI_KEY_NOTAVAIL : region.window.key()},
            {nic::Window::kOpen, static_cast<char*>(range.iov_base), range.iov_len, base, domain.device,
             &fake.polls[nullptr]},
            given->access,
            on_gpu,
            nullptr};
  *result = &region.face;
  return 0;
}

ssize_t hold(fid_ep* face, Held held, void* descriptor, std::uint64_t flags) {
  const std::lock_guard lock(fake.mutex);
  const bool write = held.op == FI_ATOMIC_WRITE;
  const bool on_gpu =
      check_buffer(face, held.here.iov_base, held.here.iov_len, descriptor, write ? FI_WRITE : FI_READ).on_gpu;
  const bool fits_command =
      held.here.iov_len <= std::min(fake.rules->inject_size, fake.real_info->tx_attr->inject_size);
  require(!write || (flags & FI_DELIVERY_COMPLETE) != 0, "only FI_DELIVERY_COMPLETE means that a write has arrived");
  require((flags & FI_INJECT) == 0 || fits_command, "longer than inject_size");
  require(!on_gpu || !write || !fits_command || ((flags & FI_INJECT) == 0 && !is("cxi")),
          "so short a write is copied from GPU memory by the GPU's runtime");
  if (busy()) return -FI_EAGAIN;
  if ((flags & FI_INJECT) != 0) held.injected.assign(static_cast<char*>(held.here.iov_base), held.here.iov_len);
  std::memset(held.context, 0x77, sizeof(fi_context2));  // it is the provider's now
  FakeEndpoint& endpoint = fake.endpoints[&face->fid];
  endpoint.held.push_back(std::move(held));
  if ((flags & FI_MORE) == 0) endpoint.rung = endpoint.held.size();
  fake.chained += (flags & FI_MORE) != 0 ? 1 : 0;
  fake.injected += (flags & FI_INJECT) != 0 ? 1 : 0;
  return 0;
}

ssize_t hold_atomic(fid_ep* endpoint, Held held, const void* operand, const void* expected, void* descriptor) {
  require(fake.rules->has_atomics, "its atomics are messages that the target's CPU carries out");
  require(held.there.addr % 8 == 0, "an atomic is on an aligned word");
  std::memcpy(&held.operand, operand, 8);
  if (expected != nullptr) std::memcpy(&held.expected, expected, 8);
  return hold(endpoint, held, descriptor, 0);
}

// Returns 0 or the error, or nothing if it has to wait.
std::optional<int> carry_out(const FakeEndpoint& endpoint, Held& held) {
  const pid_t target = nic::owner_of(held.there.key);
  const std::optional<nic::Window> window = nic::window_of(held.there.key);
  if (is_set_to("FAKE_FABRIC_DEAD", endpoint.domain.device)) return FI_EHOSTUNREACH;
  const std::uint64_t offset = window ? held.there.addr - window->base : 0;
  if (!window || offset > window->bytes || held.there.len > window->bytes - offset) return FI_EACCES;
  const bool write = held.op == FI_ATOMIC_WRITE;
  if (std::uint64_t polls = 0; write && std::getenv("FAKE_FABRIC_EMULATED") != nullptr) {
    nic::move(false, target, &polls, window->polls, sizeof(polls));
    if (!held.polls) held.polls = polls;
    if (held.polls == polls) return std::nullopt;
  }
  if (is_set_to("FAKE_FABRIC_BREAK", ++fake.transfers)) return FI_EIO;
  char* there = window->start + offset;
  if (held.op == FI_SUM || held.op == FI_CSWAP) {
    const auto change = [&](std::uint64_t old) {
      return held.op == FI_SUM ? old + held.operand : old == held.expected ? held.operand : old;
    };
    require(fake.device_of_atomics.try_emplace(target, window->device).first->second == window->device,
            "atomics through different NICs are not atomic with each other");
    return nic::update(target, there, *static_cast<std::uint64_t*>(held.here.iov_base), change) ? 0 : FI_EIO;
  }
  const std::size_t bytes = held.there.len / (write && std::getenv("FAKE_FABRIC_DAMAGE") != nullptr ? 2 : 1);
  return nic::move(write, target, held.injected.empty() ? held.here.iov_base : held.injected.data(), there, bytes)
             ? 0
             : FI_EIO;
}

void release_one(FakeEndpoint& endpoint) {
  auto held = endpoint.held.begin() + static_cast<long>(fake.random() % endpoint.rung);
  const auto is_write_alike = [&](const Held& other) {
    return other.op == FI_ATOMIC_WRITE && nic::owner_of(other.there.key) == nic::owner_of(held->there.key);
  };
  if (held->op == FI_ATOMIC_WRITE) {
    const auto first = std::ranges::find_if(endpoint.held, is_write_alike);
    if (endpoint.orders_writes) held = first;
    fake.overtaken += held != first ? 1 : 0;
  }
  const std::optional<int> error = carry_out(endpoint, *held);
  if (!error) return;
  if (*error == 0) {
    fake.completions[endpoint.queue].push_back({held->context, FI_RMA, 0});
  } else {
    fi_cq_err_entry& failure = fake.failures[endpoint.queue].emplace_back();
    failure.op_context = held->context;
    failure.err = *error;
  }
  endpoint.held.erase(held);
  --endpoint.rung;
}

ssize_t read_queue(fid_cq* queue, void* entries, std::size_t count) {
  const std::lock_guard lock(fake.mutex);
  ++fake.polls[nullptr];
  ++fake.polls[&queue->fid];
  for (auto& [face, endpoint] : fake.endpoints) {
    while (endpoint.queue == &queue->fid && endpoint.rung != 0 && fake.random() % 4 < (endpoint.rung < 8 ? 1U : 3U))
      release_one(endpoint);
  }
  if (!fake.failures[&queue->fid].empty()) return -FI_EAVAIL;
  std::vector<fi_cq_msg_entry>& ready = fake.completions[&queue->fid];
  fi_cq_msg_entry entry{};
  ssize_t status = 0;
  while ((status = real.queue.read(queue, &entry, 1)) == 1) ready.push_back(entry);
  if (status != -FI_EAGAIN) return status;
  std::size_t filled = 0;
  for (; filled < count && !ready.empty() && !busy(); ready.pop_back()) {
    std::swap(ready[fake.random() % ready.size()], ready.back());
    static_cast<fi_cq_msg_entry*>(entries)[filled++] = ready.back();
  }
  return filled != 0 ? static_cast<ssize_t>(filled) : -FI_EAGAIN;
}

ssize_t read_failure(fid_cq* queue, fi_cq_err_entry* failure, std::uint64_t flags) {
  const std::lock_guard lock(fake.mutex);
  std::vector<fi_cq_err_entry>& failures = fake.failures[&queue->fid];
  if (failures.empty()) return real.queue.readerr(queue, failure, flags);
  *failure = failures.back();
  failures.pop_back();
  return 1;
}

void patch_messages(fi_ops_tagged& calls) {
  calls.send = [](fid_ep* endpoint, const void* data, std::size_t bytes, void* descriptor, fi_addr_t peer,
                  std::uint64_t tag, void* context) {
    const std::lock_guard lock(fake.mutex);
    check_buffer(endpoint, data, bytes, descriptor, FI_SEND);
    if (is_set_to("FAKE_FABRIC_DEAD", fake.endpoints[&endpoint->fid].domain.device)) return ssize_t{-FI_EHOSTUNREACH};
    return busy() ? ssize_t{-FI_EAGAIN} : real.tagged.send(endpoint, data, bytes, nullptr, peer, tag, context);
  };
  calls.recv = [](fid_ep* endpoint, void* data, std::size_t bytes, void* descriptor, fi_addr_t peer, std::uint64_t tag,
                  std::uint64_t ignored, void* context) {
    const std::lock_guard lock(fake.mutex);
    check_buffer(endpoint, data, bytes, descriptor, FI_RECV);
    return busy() ? ssize_t{-FI_EAGAIN} : real.tagged.recv(endpoint, data, bytes, nullptr, peer, tag, ignored, context);
  };
  calls.inject = [](fid_ep* endpoint, const void* data, std::size_t bytes, fi_addr_t peer, std::uint64_t tag) {
    const std::lock_guard lock(fake.mutex);
    require(bytes <= fake.rules->inject_size, "longer than inject_size");
    return busy() ? ssize_t{-FI_EAGAIN} : real.tagged.inject(endpoint, data, bytes, peer, tag);
  };
}

void patch_life(fi_ops& calls) {
  calls.bind = [](fid* endpoint, fid* other, std::uint64_t flags) {
    const std::lock_guard lock(fake.mutex);
    if (other->fclass == FI_CLASS_CQ) fake.endpoints[endpoint].queue = other;
    return fails("fi_ep_bind") ? -FI_EINVAL : real.endpoint.bind(endpoint, other, flags);
  };
  calls.control = [](fid* endpoint, int command, void* argument) {
    return fails("fi_enable") ? -FI_ENOSPC : real.endpoint.control(endpoint, command, argument);
  };
  calls.close = [](fid* endpoint) {
    const std::lock_guard lock(fake.mutex);
    for (const Registration& region : fake.registrations)
      require(region.endpoint != endpoint, "a bound region outlives its endpoint");
    fake.completions.erase(fake.endpoints[endpoint].queue);
    fake.failures.erase(fake.endpoints[endpoint].queue);
    fake.endpoints.erase(endpoint);
    if (fake.endpoints.empty()) {
      std::printf("fake %s: %ld transfers, %ld chained, %ld inline, %ld writes out of order\n", fake.rules->name,
                  fake.transfers, fake.chained, fake.injected, fake.overtaken);
    }
    return real.endpoint.close(endpoint);
  };
}

void patch_options(fi_ops_ep& calls) {
  calls.setopt = [](fid*, int, int option, const void*, std::size_t) {
    require(option == FI_OPT_FI_HMEM_P2P || is("efa"),
            "FI_OPT_CUDA_API_PERMITTED demands a GDRCopy mapping of each region");
    return 0;
  };
  calls.getopt = [](fid*, int, int option, void* value, std::size_t*) {
    constexpr int kEmulatedWrite = -(0xefa << 16) + 2;  // that for atomics follows it
    const char* how = std::getenv("FAKE_FABRIC_EMULATED");
    *static_cast<bool*>(value) = option != kEmulatedWrite || (how != nullptr && how == std::string_view("openly"));
    return is("efa") ? 0 : -FI_ENOPROTOOPT;
  };
}

void add_transfers(fid_ep& endpoint) {
  static fi_ops_rma rma{};
  static fi_ops_atomic atomic{};
  rma.readmsg = [](fid_ep* face, const fi_msg_rma* message, std::uint64_t flags) {
    return hold(face, {FI_ATOMIC_READ, *message->msg_iov, *message->rma_iov, message->context}, *message->desc, flags);
  };
  rma.writemsg = [](fid_ep* face, const fi_msg_rma* message, std::uint64_t flags) {
    return hold(face, {FI_ATOMIC_WRITE, *message->msg_iov, *message->rma_iov, message->context}, *message->desc, flags);
  };
  atomic.readwrite = [](fid_ep* face, const void* operand, std::size_t, void*, void* old, void* descriptor, fi_addr_t,
                        std::uint64_t address, std::uint64_t key, fi_datatype, fi_op op, void* context) {
    return hold_atomic(face, {op, {old, 8}, {address, 8, key}, context}, operand, nullptr, descriptor);
  };
  atomic.compwrite = [](fid_ep* face, const void* operand, std::size_t, void*, const void* expected, void*, void* old,
                        void* descriptor, fi_addr_t, std::uint64_t address, std::uint64_t key, fi_datatype, fi_op op,
                        void* context) {
    return hold_atomic(face, {op, {old, 8}, {address, 8, key}, context}, operand, expected, descriptor);
  };
  endpoint.rma = &rma;
  endpoint.atomic = &atomic;
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** result, void* context) {
  const std::lock_guard lock(fake.mutex);
  if (info->ep_attr->type != FI_EP_RDM) return real.domain.endpoint(domain, info, result, context);  // tcp's own
  if (fails("fi_endpoint")) return -FI_ENOMEM;
  for (const char* variable : {"FI_CXI_DISABLE_HOST_REGISTER", "FI_CXI_DISABLE_HMEM_DEV_REGISTER"})
    require(!is("cxi") || (info->caps & FI_HMEM) == 0 || is_set_to(variable, 1),
            "it would call the GPU's runtime from the proxy");
  if (const int status = real.domain.endpoint(domain, fake.real_info, result, context); status != 0) return status;
  fake.endpoints[&(*result)->fid] = {fake.domains[&domain->fid], (info->tx_attr->msg_order & FI_ORDER_RMA_WAW) != 0};
  patch((*result)->fid.ops, &Fake::endpoint, patch_life);
  patch((*result)->tagged, &Fake::tagged, patch_messages);
  patch((*result)->ops, &Fake::options, patch_options);
  add_transfers(**result);
  return 0;
}

// The table is laid out as in fi_cxi(7).
int open_extension(fid* /*domain*/, const char* name, std::uint64_t /*flags*/, void** calls, void* /*context*/) {
  int (*const enable_hybrid)(fid*, bool) = [](fid* domain, bool enable) {
    fake.domains[domain].hybrid = enable;
    return 0;
  };
  static void* table[] = {nullptr, nullptr, reinterpret_cast<void*>(enable_hybrid), nullptr, nullptr};
  *calls = static_cast<void*>(table);
  return is("cxi") && std::string_view(name).starts_with("dom_ops_v") ? 0 : -FI_ENOSYS;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** result, void* context) {
  const std::lock_guard lock(fake.mutex);
  if (fails("fi_domain")) return -FI_ENODEV;
  if (is("cxi") && is_set_to("FAKE_FABRIC_NO_VNI", 1)) return -FI_ENOSYS;
  if (const int status = real.fabric.domain(fabric, fake.real_info, result, context); status != 0) return status;
  fake.domains[&(*result)->fid] = {std::string_view(info->domain_attr->name).back() - '0', (info->caps & FI_HMEM) != 0};
  patch((*result)->fid.ops, &Fake::of_domain, [](fi_ops& calls) { calls.ops_open = open_extension; });
  patch((*result)->mr, &Fake::mr, [](fi_ops_mr& calls) { calls.regattr = register_memory; });
  patch((*result)->ops, &Fake::domain, [](fi_ops_domain& calls) {
    calls.endpoint = open_endpoint;
    calls.query_atomic = [](fid_domain*, fi_datatype, fi_op, fi_atomic_attr*, std::uint64_t) { return 0; };
    calls.av_open = [](fid_domain* domain, fi_av_attr* attributes, fid_av** table, void* owner) {
      return fails("fi_av_open") ? -FI_ENOMEM : real.domain.av_open(domain, attributes, table, owner);
    };
    calls.cq_open = [](fid_domain* domain, fi_cq_attr* attributes, fid_cq** queue, void* owner) {
      const int status = fails("fi_cq_open") ? -FI_ENOMEM : real.domain.cq_open(domain, attributes, queue, owner);
      if (status != 0) return status;
      patch((*queue)->ops, &Fake::queue, [](fi_ops_cq& table) {
        table.read = read_queue;
        table.readerr = read_failure;
      });
      return status;
    };
  });
  return 0;
}

const Rules* rules_for(const fi_fabric_attr* fabric) {
  const std::string name = fabric != nullptr && fabric->prov_name != nullptr ? fabric->prov_name : "";
  const Rules* found = std::ranges::find(kRules, name, &Rules::name);
  return found != std::end(kRules) ? found : nullptr;
}

}  // namespace

#pragma GCC visibility push(default)

int fi_getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags, const fi_info* hints,
               fi_info** result) {
  auto* const get = library<decltype(fi_getinfo)>("fi_getinfo");
  const Rules* rules = hints != nullptr ? rules_for(hints->fabric_attr) : nullptr;
  if (rules == nullptr) return get(version, node, service, flags, hints, result);
  if ((hints->caps & FI_TRIGGER) != 0) return -FI_ENODATA;
  fake.rules = rules;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // for the other PEs' NICs, where only a parent could reach this memory
  const int mr_mode = rules->mr_mode | ((hints->caps & FI_HMEM) != 0 && needs(FI_MR_LOCAL) ? FI_MR_HMEM : 0);
  if ((hints->tx_attr->msg_order & FI_ORDER_RMA_WAW) != 0 && !rules->orders_writes) return -FI_ENODATA;
  if ((hints->domain_attr->mr_mode & mr_mode) != mr_mode || (hints->mode & FI_CONTEXT2) == 0) return -FI_ENODATA;
  if (fails("fi_getinfo")) return -FI_ENOMEM;

  auto* const copy = library<decltype(fi_dupinfo)>("fi_dupinfo");
  fi_info* asked = copy(hints);
  set_name(asked->fabric_attr->prov_name,
           library<decltype(fi_version)>("fi_version")() < FI_VERSION(1, 18) ? "net" : "tcp");
  asked->caps = FI_TAGGED;
  asked->tx_attr->msg_order = asked->rx_attr->msg_order = FI_ORDER_SAS;
  asked->domain_attr->mr_mode = 0;
  asked->domain_attr->threading = FI_THREAD_SAFE;
  const int status =
      fake.real_info != nullptr ? 0 : get(version, "127.0.0.1", nullptr, FI_SOURCE, asked, &fake.real_info);
  library<decltype(fi_freeinfo)>("fi_freeinfo")(asked);
  *result = nullptr;
  for (int device = is_set_to("FAKE_FABRIC_DEVICES", 1) ? 0 : 1; status == 0 && device >= 0; --device) {
    fi_info* info = copy(fake.real_info);
    set_name(info->fabric_attr->prov_name, std::string(rules->name));
    set_name(info->domain_attr->name, std::string(rules->name) + std::to_string(device));
    info->nic = some_nic();
    info->caps = hints->caps;
    info->domain_attr->mr_mode = mr_mode;
    info->domain_attr->threading = hints->domain_attr->threading;
    info->tx_attr->msg_order = hints->tx_attr->msg_order;  // order costs speed, so it gives only what is asked for
    info->tx_attr->inject_size = std::min(rules->inject_size, info->tx_attr->inject_size);
    info->ep_attr->protocol = rules->protocol;
    info->ep_attr->max_msg_size = kLargestMessage;
    info->ep_attr->max_order_waw_size = rules->orders_writes ? ~std::size_t{0} : 0;
    info->next = std::exchange(*result, info);
  }
  return status;
}

int fi_fabric(fi_fabric_attr* attributes, fid_fabric** result, void* context) {
  auto* const open = library<decltype(fi_fabric)>("fi_fabric");
  if (rules_for(attributes) == nullptr) return open(attributes, result, context);
  const int status = fails("fi_fabric") ? -FI_ENODEV : open(fake.real_info->fabric_attr, result, context);
  if (status == 0) patch((*result)->ops, &Fake::fabric, [](fi_ops_fabric& calls) { calls.domain = open_domain; });
  return status;
}

#pragma GCC visibility pop
