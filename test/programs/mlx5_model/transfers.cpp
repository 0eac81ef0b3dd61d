// What good requests do, and the settings.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <numeric>

#include "link.hpp"

namespace test {
namespace {

void every_request_works(bool with_files) {
  Link link(true, with_files);
  u64 *here = link.here.words, *there = link.there.words;
  std::iota(here, here + kWords, 1);
  link.write(0, 0, 8 * kWords - 3);
  link.finish();
  EXPECT(std::memcmp(here, there, 8 * kWords - 3) == 0);

  const char letters[] = "twenty-eight bytes at the most";
  for (u32 bytes = 1; bytes <= 28; ++bytes) {
    std::memset(there, 0, 32);
    link.write_inline(0, letters, bytes);
    link.finish();
    EXPECT(reinterpret_cast<char*>(there) == std::string(letters, bytes));
  }
  link.read(100, 1, 16);
  link.post(MLX5_OPCODE_RDMA_WRITE, 2, 0);
  link.finish();
  EXPECT(here[1] == 101 && here[2] == 102 && here[3] == 4);

  there[0] = 0xff;
  const auto gives = [&](u8 opcode, u64 swap_add, u64 compare, u64 old, u64 value) {
    link.atomic(opcode, swap_add, compare);
    link.finish();
    return here[0] == old && there[0] == value;
  };
  EXPECT(gives(MLX5_OPCODE_ATOMIC_FA, 2, 0, 0xff, 0x101));
  EXPECT(gives(MLX5_OPCODE_ATOMIC_CS, 7, 0x100, 0x101, 0x101));
  EXPECT(gives(MLX5_OPCODE_ATOMIC_CS, 7, 0x101, 0x101, 7));
}

void full_rings_wrap() {
  set("REPORT", "1");
  Link link;
  const u64 total = uses_verbs() ? 3 * kDepth : 130 * kDepth;  // past 16 bits
  for (u64 value = 1; value <= total; ++value) {
    link.write_inline(0, &value, 8);
    if (value % kDepth != 0) continue;
    link.finish();
    EXPECT(link.there.words[0] == value);
  }
}

// Returns how often a read or an atomic saw the write behind it.
int count_passed(u8 opcode, u8 fence) {
  Link link;
  int passed = 0;
  for (u64 value = 1; value <= 64; ++value) {
    opcode == MLX5_OPCODE_RDMA_READ ? link.read() : link.atomic(opcode, 0);
    link.write_inline(0, &value, 8).control.fm_ce_se |= fence;
    link.finish();
    passed += link.here.words[0] == value ? 1 : 0;
  }
  return passed;
}

void only_a_fence_orders_a_write() {
  for (const u8 opcode : {MLX5_OPCODE_RDMA_READ, MLX5_OPCODE_ATOMIC_FA})
    EXPECT(count_passed(opcode, 0) > 0 && count_passed(opcode, MLX5_WQE_CTRL_FENCE) == 0);
}

void an_unsignaled_request_has_no_completion() {
  Link link;
  link.write().control.fm_ce_se = 0;
  link.write();
  link.ring();
  while (!link.is_complete(0)) usleep(10);
  EXPECT(be16toh(link.here.rings.completions[0].wqe_counter) == 1 && !link.is_complete(1));
}

void it_runs_while_the_pe_is_stopped() {
  Link link;
  link.here.words[0] = 5;
  link.write(1);
  link.atomic();
  const pid_t pe = getpid(), child = fork();
  if (child == 0) {
    kill(pe, SIGSTOP);
    usleep(20000);
    link.finish();
    kill(pe, SIGCONT);
    _exit(0);
  }
  EXPECT(waitpid(child, nullptr, 0) == child && link.there.words[0] == 1 && link.there.words[1] == 5);
}

// The peer is a process that stops itself, and is then killed.
void the_pes_of_a_job_share_a_nic_that_ends_with_them() {
  struct Card {
    char address[64];
    u64 address_bytes, *words;
    u32 pair, rkey;
  };
  setenv("PMIX_NAMESPACE", std::to_string(getpid()).c_str(), 1);
  EXPECT(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  Link link(false);
  auto& card = *reinterpret_cast<Card*>(link.there.words);
  const std::string mine = link.here.nic->address();
  const pid_t child = fork();
  if (child == 0) {
    const End peer(false, -1);
    peer.nic->connect(peer.pair.number, mine, link.here.pair.number);
    card = {{}, 0, peer.words, peer.pair.number, peer.keys.remote};
    card.address_bytes = peer.nic->address().copy(card.address, sizeof(card.address));
    peer.words[0] = 42;
    raise(SIGSTOP);
  }
  EXPECT(waitpid(child, nullptr, WUNTRACED) == child);
  link.here.nic->connect(link.here.pair.number, {card.address, card.address_bytes}, card.pair);
  link.there.words = card.words;
  link.there.keys.remote = card.rkey;
  link.atomic();
  link.read(0, 1);
  link.finish();
  EXPECT(link.here.words[0] == 42 && link.here.words[1] == 43);
  kill(child, SIGKILL);
  closefrom(STDERR_FILENO + 1);  // as if this PE were killed too
  for (int ended = 0; ended < 2; ++ended) EXPECT(wait(nullptr) > 0);
  _exit(0);
}

bool is_stuck(const Link& link) {
  link.ring();
  usleep(50000);
  return !link.is_complete(link.posted - 1);
}

void atomics_wait_for_those_of_the_fake_fabric() {
  Link link;
  const int lock = open("/proc/self", O_RDONLY);
  EXPECT(lock >= 0 && flock(lock, LOCK_EX) == 0);
  link.atomic();
  EXPECT(is_stuck(link) && link.there.words[0] == 0);
  close(lock);
  EXPECT(link.poll() == 0 && link.there.words[0] == 1);
}

void others_see_no_device() {
  // The caller is then in libc.
  pthread_t thread;
  int count = 0;
  void* found = nullptr;
  auto* list = reinterpret_cast<void* (*)(void*)>(dlsym(RTLD_DEFAULT, "ibv_get_device_list"));
  set("DEVICE", "model0");
  EXPECT(pthread_create(&thread, nullptr, list, &count) == 0 && pthread_join(thread, &found) == 0);
  for (int index = 0; index < count; ++index)
    EXPECT(static_cast<ibv_device**>(found)[index]->name != std::string("model0"));
  EXPECT(Link().here.nic->facts().device == "model0:1");
}

void results_can_be_big_endian() {
  set("QUIRKS", "big-endian-results");
  Link link;
  link.there.words[0] = 3;
  link.atomic();
  link.finish();
  EXPECT(link.here.words[0] == htobe64(3) && link.there.words[0] == 4);
}

void is_stuck_with(const char* setting, const char* value) {
  set(setting, value);
  Link link;
  link.write();
  link.write();
  EXPECT(is_stuck(link));
}

std::function<void()> opens_with(const char* setting, const char* value) {
  return [=] {
    set(setting, value);
    const Link link;
  };
}

}  // namespace

void add_transfers(std::vector<Case>& cases) {
  const char* report = uses_verbs()
                           ? "1536 writes, 1536 inline, 0 reads, 0 atomics, 3 doorbells"
                           : "PE 0: 66560 writes, 66560 inline, 0 reads, 0 atomics, 130 doorbells, at most 512 "
                             "rung at once, at most 512 outstanding, 130 laps";
  cases.insert(
      cases.end(),
      {
          {"every request works", "", [] { every_request_works(true); }, Case::also_verbs},
          {"every request works in private memory", "", [] { every_request_works(false); }},
          {"every request works over RoCE", "", [] { set("LINK", "roce"), every_request_works(true); }},
          {"full rings wrap", report, full_rings_wrap, Case::also_verbs},
          {"only a fence orders a write", "", only_a_fence_orders_a_write},
          {"an unsignaled request has no completion", "", an_unsignaled_request_has_no_completion, Case::also_verbs},
          {"it runs while the PE is stopped", "", it_runs_while_the_pe_is_stopped},
          {"atomics wait for those of the fake fabric", "", atomics_wait_for_those_of_the_fake_fabric},
          {"the PEs of a job share a NIC that ends with them", "", the_pes_of_a_job_share_a_nic_that_ends_with_them},
          {"others see no device", "", others_see_no_device},
          {"results can be big-endian", "", results_can_be_big_endian},
          {"doorbells can be ignored", "", [] { is_stuck_with("QUIRKS", "ignore-doorbells"); }},
          {"requests can be slow", "", [] { is_stuck_with("DELAY", "60000000"); }},
          {"the device can be missing", "there is no mlx5 device", opens_with("QUIRKS", "no-device")},
          {"the port can be down", "no port of it is up", opens_with("QUIRKS", "port-down")},
          {"DevX can be refused", "cannot be opened for DevX", opens_with("QUIRKS", "no-devx")},
          {"registration can be limited", "ibv_reg_mr failed", opens_with("LIMIT", "4096"), Case::also_verbs},
          {"an unknown quirk ends the PE", "cannot have typo", opens_with("QUIRKS", "typo"), Case::model, SIGABRT},
      });
}

}  // namespace test
