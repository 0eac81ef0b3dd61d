// Preloaded, this stands in for libfabric's providers cxi, efa and verbs. It carries their traffic over tcp, aborts on
// a breach of their manuals' rules, refuses calls at random, and reorders transfers and completions.
//   FAKE_FABRIC_FAIL=n    fails the n-th set-up call
//   FAKE_FABRIC_DAMAGE=1  delivers only the first half of each write
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "preload.hpp"

namespace {

struct Rules {
  const char* name;
  int mr_mode;
  std::size_t key_bytes, inject_size;
};
constexpr int kBasic = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
constexpr Rules kRules[] = {
    {"cxi", FI_MR_ENDPOINT | FI_MR_ALLOCATED, 4, 192}, {"efa", kBasic, 8, 32}, {"verbs", kBasic, 8, 128}};
constexpr std::size_t kLargestMessage = 1 << 20;  // far below the real ones, so that splitting is tried

struct Registration {
  fid_mr face;
  fid_mr* real;
  iovec range;
  std::uint64_t access, key;
  fid* endpoint;
};

struct Held {
  fid_ep* endpoint;
  bool write;
  iovec here;
  fi_rma_iov there;
  fi_addr_t peer;
  void* context;
};

struct Fake {
  std::recursive_mutex mutex;
  std::mt19937 random{5};
  const Rules* rules = nullptr;
  fi_info* real_info = nullptr;
  bool hmem = false;
  long set_up_calls = 0, transfers = 0;
  std::list<Registration> registrations;
  std::map<fid*, fid*> queue_of;
  std::vector<Held> held;
  std::map<fid*, std::vector<fi_cq_msg_entry>> completions;

  fi_ops_fabric fabric{};
  fi_ops_domain domain{};
  fi_ops_mr mr{};
  fi_ops endpoint{};
  fi_ops_ep options{};
  fi_ops_tagged tagged{};
  fi_ops_rma rma{};
  fi_ops_cq queue{};
};
Fake& fake = *new Fake;  // the library's threads may outlast static objects
Fake& real = *new Fake;  // only its tables are used

void require(bool holds, const char* rule) {
  if (!holds) breach(fake.rules->name, rule);
}

bool fails(const char* call) {
  const char* wanted = std::getenv("FAKE_FABRIC_FAIL");
  if (++fake.set_up_calls != (wanted != nullptr ? std::stol(wanted) : 0)) return false;
  std::fprintf(stderr, "fake %s: failing %s\n", fake.rules->name, call);
  return true;
}

bool busy() { return fake.random() % 4 == 0; }
bool needs(int bit) { return (fake.rules->mr_mode & bit) != 0; }

template <class Table, class Change>
void patch(Table*& table, Table Fake::* member, Change change) {
  swap_table(table, real.*member, fake.*member, change);
}

void check_buffer(const void* start, std::size_t bytes, void* descriptor, std::uint64_t access) {
  require(bytes <= kLargestMessage, "longer than max_msg_size");
  if (descriptor == nullptr && !needs(FI_MR_LOCAL) && (access & (FI_SEND | FI_RECV)) != 0) return;
  const auto found =
      std::ranges::find_if(fake.registrations, [&](const Registration& one) { return &one == descriptor; });
  require(found != fake.registrations.end(), "a buffer needs the descriptor of an open region");
  const auto offset =
      static_cast<std::size_t>(static_cast<const char*>(start) - static_cast<char*>(found->range.iov_base));
  require(offset <= found->range.iov_len && bytes <= found->range.iov_len - offset, "a buffer leaves its region");
  require((found->access & access) == access, "the region does not allow this access");
  require(found->face.key != FI_KEY_NOTAVAIL, "the region is not enabled");
}

int close_region(fid* face) {
  const std::lock_guard lock(fake.mutex);
  fi_close(&reinterpret_cast<Registration*>(face)->real->fid);
  fake.registrations.remove_if([&](const Registration& one) { return &one.face.fid == face; });
  return 0;
}

int bind_region(fid* face, fid* endpoint, std::uint64_t /*flags*/) {
  require(needs(FI_MR_ENDPOINT), "only FI_MR_ENDPOINT binds a region to an endpoint");
  if (fails("fi_mr_bind")) return -FI_EINVAL;
  reinterpret_cast<Registration*>(face)->endpoint = endpoint;
  return 0;
}

int enable_region(fid* face, int /*command*/, void* /*argument*/) {
  auto* region = reinterpret_cast<Registration*>(face);
  require(region->endpoint != nullptr, "a region is enabled before it is bound");
  if (fails("fi_mr_enable")) return -FI_ENOSPC;
  region->face.key = region->key;
  return 0;
}

// A key that the provider chooses holds the region's page, from which a transfer's offset is found again.
int register_memory(fid* domain, const fi_mr_attr* given, std::uint64_t flags, fid_mr** result) {
  static fi_ops calls{sizeof(fi_ops), close_region, bind_region, enable_region, nullptr, nullptr, nullptr};
  const std::lock_guard lock(fake.mutex);
  if (fails("fi_mr_regattr")) return -FI_ENOMEM;
  fi_mr_attr attributes = *given;
  iovec range = flags == 0 ? *given->mr_iov : iovec{};
#ifdef FI_MR_DMABUF
  if (flags == FI_MR_DMABUF)
    range = {static_cast<char*>(given->dmabuf->base_addr) + given->dmabuf->offset, given->dmabuf->len};
#endif
  require(range.iov_len != 0 && given->iov_count == 1 && given->offset == 0, "a region is one range, with no offset");
  require(given->iface == FI_HMEM_SYSTEM || fake.hmem, "GPU memory needs FI_HMEM");
  if (needs(FI_MR_PROV_KEY)) {
    attributes.requested_key = reinterpret_cast<std::uintptr_t>(range.iov_base) >> 12;
  } else {
    require(given->requested_key >> (8 * fake.rules->key_bytes) == 0, "the key is longer than mr_key_size");
    require(given->requested_key > 100, "the key is not random");
  }
  if (given->iface != FI_HMEM_SYSTEM)
    std::printf("fake %s: GPU %d of interface %d\n", fake.rules->name, given->device.cuda, given->iface);
  attributes.iface = FI_HMEM_SYSTEM;
  attributes.mr_iov = &range;
  fid_mr* made = nullptr;
  if (const int status = real.mr.regattr(domain, &attributes, 0, &made); status != 0) return status;
  Registration& region = fake.registrations.emplace_back();
  region = {
      {{FI_CLASS_MR, nullptr, &calls}, &region, needs(FI_MR_ENDPOINT) ? FI_KEY_NOTAVAIL : attributes.requested_key},
      made,
      range,
      given->access,
      attributes.requested_key,
      nullptr};
  *result = &region.face;
  return 0;
}

ssize_t hold(fid_ep* endpoint, const fi_msg_rma* message, bool write) {
  const std::lock_guard lock(fake.mutex);
  require(message->iov_count == 1 && message->rma_iov_count == 1 && message->desc != nullptr,
          "one range, and its descriptor");
  check_buffer(message->msg_iov->iov_base, message->msg_iov->iov_len, *message->desc, write ? FI_WRITE : FI_READ);
  if (busy()) return -FI_EAGAIN;
  Held held{endpoint, write, *message->msg_iov, *message->rma_iov, message->addr, message->context};
  const std::uint64_t base = needs(FI_MR_VIRT_ADDR) ? held.there.key << 12 : 0;
  require(held.there.addr - base < std::uint64_t{1} << 36,
          "an address where an offset belongs, or the other way round");
  held.there.addr -= base;
  if (write && std::getenv("FAKE_FABRIC_DAMAGE") != nullptr) held.there.len = held.here.iov_len /= 2;
  std::memset(message->context, 0x77, sizeof(fi_context2));  // it is the provider's now
  fake.held.push_back(held);
  ++fake.transfers;
  return 0;
}

void release_one(fid* queue) {
  if (fake.held.empty() || fake.random() % 16 != 0) return;
  const auto held = fake.held.begin() + static_cast<long>(fake.random() % fake.held.size());
  if (fake.queue_of[&held->endpoint->fid] != queue) return;
  const fi_msg_rma message{&held->here, nullptr, 1, held->peer, &held->there, 1, held->context, 0};
  const ssize_t status = held->write ? real.rma.writemsg(held->endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                                     : real.rma.readmsg(held->endpoint, &message, FI_COMPLETION);
  require(status == 0 || status == -FI_EAGAIN, "tcp refuses the transfer");
  if (status == 0) fake.held.erase(held);
}

ssize_t read_queue(fid_cq* queue, void* entries, std::size_t /*count*/) {
  const std::lock_guard lock(fake.mutex);
  release_one(&queue->fid);
  std::vector<fi_cq_msg_entry>& ready = fake.completions[&queue->fid];
  fi_cq_msg_entry entry{};
  ssize_t status = 0;
  while ((status = real.queue.read(queue, &entry, 1)) == 1) ready.push_back(entry);
  if (status != -FI_EAGAIN) return status;
  if (ready.empty() || busy()) return -FI_EAGAIN;
  std::swap(ready[fake.random() % ready.size()], ready.back());
  *static_cast<fi_cq_msg_entry*>(entries) = ready.back();
  ready.pop_back();
  return 1;
}

void patch_messages(fi_ops_tagged& calls) {
  calls.send = [](fid_ep* endpoint, const void* data, std::size_t bytes, void* descriptor, fi_addr_t peer,
                  std::uint64_t tag, void* context) {
    const std::lock_guard lock(fake.mutex);
    check_buffer(data, bytes, descriptor, FI_SEND);
    return busy() ? ssize_t{-FI_EAGAIN} : real.tagged.send(endpoint, data, bytes, nullptr, peer, tag, context);
  };
  calls.recv = [](fid_ep* endpoint, void* data, std::size_t bytes, void* descriptor, fi_addr_t peer, std::uint64_t tag,
                  std::uint64_t ignored, void* context) {
    const std::lock_guard lock(fake.mutex);
    check_buffer(data, bytes, descriptor, FI_RECV);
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
    if (other->fclass == FI_CLASS_CQ) fake.queue_of[endpoint] = other;
    return fails("fi_ep_bind") ? -FI_EINVAL : real.endpoint.bind(endpoint, other, flags);
  };
  calls.control = [](fid* endpoint, int command, void* argument) {
    return fails("fi_enable") ? -FI_ENOSPC : real.endpoint.control(endpoint, command, argument);
  };
  calls.close = [](fid* endpoint) {
    for (const Registration& region : fake.registrations)
      require(region.endpoint != endpoint, "a bound region outlives its endpoint");
    fake.completions.erase(fake.queue_of[endpoint]);
    std::printf("fake %s: %ld transfers\n", fake.rules->name, fake.transfers);
    return real.endpoint.close(endpoint);
  };
}

int open_endpoint(fid_domain* domain, fi_info* /*info*/, fid_ep** result, void* context) {
  if (fails("fi_endpoint")) return -FI_ENOMEM;
  if (const int status = real.domain.endpoint(domain, fake.real_info, result, context); status != 0) return status;
  patch((*result)->fid.ops, &Fake::endpoint, patch_life);
  patch((*result)->tagged, &Fake::tagged, patch_messages);
  patch((*result)->ops, &Fake::options,
        [](fi_ops_ep& calls) { calls.setopt = [](fid*, int, int, const void*, std::size_t) { return 0; }; });
  patch((*result)->rma, &Fake::rma, [](fi_ops_rma& calls) {
    calls.readmsg = [](fid_ep* endpoint, const fi_msg_rma* message, std::uint64_t) {
      return hold(endpoint, message, false);
    };
    calls.writemsg = [](fid_ep* endpoint, const fi_msg_rma* message, std::uint64_t flags) {
      require((flags & FI_DELIVERY_COMPLETE) != 0, "only FI_DELIVERY_COMPLETE means that a write has arrived");
      return hold(endpoint, message, true);
    };
  });
  return 0;
}

int open_domain(fid_fabric* fabric, fi_info* /*info*/, fid_domain** result, void* context) {
  if (fails("fi_domain")) return -FI_ENODEV;
  if (const int status = real.fabric.domain(fabric, fake.real_info, result, context); status != 0) return status;
  patch((*result)->mr, &Fake::mr, [](fi_ops_mr& calls) { calls.regattr = register_memory; });
  patch((*result)->ops, &Fake::domain, [](fi_ops_domain& calls) {
    calls.endpoint = open_endpoint;
    calls.av_open = [](fid_domain* domain, fi_av_attr* attributes, fid_av** table, void* owner) {
      return fails("fi_av_open") ? -FI_ENOMEM : real.domain.av_open(domain, attributes, table, owner);
    };
    calls.cq_open = [](fid_domain* domain, fi_cq_attr* attributes, fid_cq** queue, void* owner) {
      const int status = fails("fi_cq_open") ? -FI_ENOMEM : real.domain.cq_open(domain, attributes, queue, owner);
      if (status == 0) patch((*queue)->ops, &Fake::queue, [](fi_ops_cq& table) { table.read = read_queue; });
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
  fake.hmem = (hints->caps & FI_HMEM) != 0;
  const int mr_mode = rules->mr_mode | (fake.hmem && needs(FI_MR_LOCAL) ? FI_MR_HMEM : 0);
  if ((hints->domain_attr->mr_mode & mr_mode) != mr_mode || (hints->mode & FI_CONTEXT2) == 0) return -FI_ENODATA;
  if (fails("fi_getinfo")) return -FI_ENOMEM;

  auto* const copy = library<decltype(fi_dupinfo)>("fi_dupinfo");
  fi_info* asked = copy(hints);
  set_name(asked->fabric_attr->prov_name, "tcp");
  asked->caps &= ~FI_HMEM;
  asked->domain_attr->mr_mode = 0;
  const int status = get(version, "127.0.0.1", nullptr, FI_SOURCE, asked, &fake.real_info);
  library<decltype(fi_freeinfo)>("fi_freeinfo")(asked);
  *result = nullptr;
  for (int device = 0; status == 0 && device < 2; ++device) {
    fi_info* info = copy(fake.real_info);
    set_name(info->fabric_attr->prov_name, rules->name);
    set_name(info->domain_attr->name, rules->name + std::to_string(1 - device));
    info->caps |= hints->caps;
    info->domain_attr->mr_mode = mr_mode;
    info->domain_attr->mr_key_size = rules->key_bytes;
    info->tx_attr->inject_size = std::min(rules->inject_size, info->tx_attr->inject_size);
    info->ep_attr->max_msg_size = kLargestMessage;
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
