// The NIC's loop: it answers the PEs' calls, polls their doorbell registers, and gives the queue pairs their turns.
#include "nic.hpp"

#include <endian.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>

#include <csignal>

namespace model {
namespace {

using namespace std::chrono_literals;

void open_port(Port& port, Message& message, Descriptor log) {
  port.settings = message.settings;
  port.log = std::move(log);
  port.atomics_lock = Descriptor(open(text("/proc/", port.process).c_str(), O_RDONLY | O_CLOEXEC));
  port.random.seed(port.settings.seed << 32 ^ u64{port.lid} << 16 ^ port.settings.pe);
  port.rkey_mask = port.random() | 1;
  message.number = port.lid;
}

void report(Port& port) {
  if (!std::exchange(port.settings.report, false)) return;
  const Counts& counts = port.counts;
  port.say(text(counts.writes, " writes, ", counts.inline_writes, " inline, ", counts.reads, " reads, ", counts.atomics,
                " atomics, ", counts.doorbells, " doorbells, at most ", counts.most_rung, " rung at once, at most ",
                counts.most_outstanding, " outstanding, ", counts.laps, " laps"));
}

std::shared_ptr<Region> make_region(const Port& port, const Message& message, const Descriptor& file) {
  constexpr u32 kChanging = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  const u32 access = message.access;
  if ((access & ~(kChanging | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ)) != 0)
    throw Refusal(EOPNOTSUPP, "the model lacks one of these access flags");
  if ((access & kChanging) != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0)
    throw Refusal(EINVAL, "remote writes and atomics need the right to write locally");
  if ((message.iova ^ message.address) % kPageBytes != 0) throw Refusal(EINVAL, "the iova has another page offset");
  auto region = std::make_shared<Region>();
  region->domain = port.find<Domain>(message.number);
  region->memory = import_memory(message, file, port.process);
  region->iova = message.iova;
  region->access = access;
  return region;
}

void destroy(Port& port, u32 number) {
  const auto found = port.objects.find(number);
  require(found != port.objects.end(), "an object was destroyed twice");
  const Object* object = found->second.get();
  if (found->second.use_count() > 1) {
    require(dynamic_cast<const Page*>(object) == nullptr, "a UAR was freed while a queue uses it");
    throw Refusal(EBUSY, "the object is still in use");
  }
  std::erase(port.pages, object);
  std::erase(port.pairs, object);
  port.objects.erase(found);
}

void poll_doorbells(Port& port) {
  for (Page* page : port.pages) {
    for (std::size_t index = 0; index < std::size(kRegisters); ++index) {
      auto* doorbell = reinterpret_cast<u64*>(page->mapping.start() + kRegisters[index]);
      if (__atomic_load_n(doorbell, __ATOMIC_RELAXED) == 0) continue;
      // Pairs with the fence that the PE has between the doorbell record and the doorbell.
      const u64 value = __atomic_exchange_n(doorbell, 0, __ATOMIC_ACQUIRE);
      const auto pair = port.find<QueuePair>(be64toh(value) >> 8 & 0xffffff);
      require(pair && pair->page.get() == page, "the doorbell's qpn names no queue pair of its UAR page");
      // Memory keeps only the last store, so the doorbell of one would hide that of the other.
      const u32 last = std::exchange(page->rung_for[index], pair->number);
      require(last == pair->number || !port.find<QueuePair>(last), "two queue pairs share a doorbell register");
      pair->ring_doorbell(value);
    }
  }
}

template <class Step>
void on_behalf_of(Port& port, Step step) {
  try {
    step();
  } catch (const Ended&) {
    return;
  } catch (const std::exception& breach) {
    port.say(text("BREACH: ", breach.what()));
    port.breached = true;
    kill(port.process, SIGABRT);
  }
}

void add_port(Nic& nic, Descriptor socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid()) return;
  const u16 lid = nic.next_lid++;
  nic.ports.try_emplace(lid, nic, lid, std::move(socket), peer.pid);
}

// Returns whether the port is still open.
bool answer_call(Port& port) {
  Message message;
  Descriptor file;
  if (!receive_message(port.socket.get(), message, file)) message.call = Call::close;
  on_behalf_of(port, [&] { port.answer(message, std::move(file)); });
  // A PE that is about to be aborted must not go on meanwhile.
  if (!port.breached) send_message(port.socket.get(), message);
  return message.call != Call::close;
}

// Returns whether there were any.
bool answer_calls(Nic& nic, const Descriptor& listener, std::chrono::nanoseconds patience) {
  std::vector<pollfd> sockets;
  sockets.reserve(nic.ports.size() + 1);
  for (const auto& [lid, port] : nic.ports) sockets.push_back({port.socket.get(), POLLIN, 0});
  sockets.push_back({listener.get(), POLLIN, 0});
  const timespec timeout{0, patience.count()};
  if (ppoll(sockets.data(), sockets.size(), &timeout, nullptr) <= 0) return false;
  auto socket = sockets.begin();
  for (auto port = nic.ports.begin(); port != nic.ports.end(); ++socket)
    port = socket->revents == 0 || answer_call(port->second) ? std::next(port) : nic.ports.erase(port);
  if (socket->revents != 0) add_port(nic, Descriptor(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)));
  return true;
}

std::vector<QueuePair*> busy_queue_pairs(Nic& nic) {
  std::vector<QueuePair*> busy;
  for (auto& entry : nic.ports) {
    Port& port = entry.second;
    if (port.breached || port.settings.ignore_doorbells) continue;
    on_behalf_of(port, [&] { poll_doorbells(port); });
    std::ranges::copy_if(port.pairs, std::back_inserter(busy), [](QueuePair* pair) { return !pair->requests.empty(); });
  }
  if (!busy.empty()) std::ranges::shuffle(busy, busy.front()->port.random);
  return busy;
}

}  // namespace

void Port::say(const std::string& line) const {
  dprintf(log.get(), "fake mlx5: PE %d: %s\n", settings.pe, line.c_str());
}

// Small numbers are left to real queue pairs.
u32 Port::unused_number(unsigned bits) {
  for (;;)
    if (const u32 number = random() >> (64 - bits); number > 0xffff && !objects.contains(number)) return number;
}

void Port::answer(Message& message, Descriptor file) {
  const auto add = [&](unsigned bits, std::shared_ptr<Object> object) {
    message.number = unused_number(bits);
    message.rkey = message.number ^ rkey_mask;
    objects.emplace(message.number, std::move(object));
  };
  try {
    switch (message.call) {
      case Call::open: return open_port(*this, message, std::move(file));
      case Call::close: objects.clear(); return report(*this);
      case Call::add_domain: return add(24, std::make_shared<Domain>(reinterpret_cast<ibv_pd*>(message.address)));
      case Call::add_region: return add(32, make_region(*this, message, file));
      case Call::add_umem: return add(24, import_memory(message, file, process));
      case Call::add_page:
        add(24, std::make_shared<Page>(file));
        return pages.push_back(find<Page>(message.number).get());
      case Call::command: return execute_command(*this, message);
      case Call::destroy: return destroy(*this, message.number);
    }
  } catch (const Refusal& refusal) {
    say(text("refused: ", refusal.what()));
    message.error = refusal.error;
    message.command[0] = refusal.status;
  }
}

void serve(Descriptor listener, Descriptor first) {
  prctl(PR_SET_TIMERSLACK, 1000);
  Nic nic;
  add_port(nic, first ? std::move(first) : Descriptor(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)));
  for (Clock::time_point last_work = Clock::now(); !nic.ports.empty();) {
    bool worked = false;
    for (QueuePair* pair : busy_queue_pairs(nic))
      if (!pair->port.breached) on_behalf_of(pair->port, [&] { worked |= pair->take_turn(); });
    // It sleeps and does not spin, since a sleeper gets a core sooner when the PEs are spinning on all of them.
    const auto pause = std::clamp<std::chrono::nanoseconds>((Clock::now() - last_work) / 8, 10us, 1ms);
    if (answer_calls(nic, listener, worked ? 0ns : pause) || worked) last_work = Clock::now();
  }
}

}  // namespace model
