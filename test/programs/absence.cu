// The last PE stays away while the others wait for it.
//   absence WAIT DEED [PES]    with PES, it starts that many from a unique id
#include <climits>

#include "harness.hpp"
#include "nvshmem/forked.hpp"
#include "trouble.hpp"

using namespace test;

namespace {

__global__ void await_word(long* word) { shmem_long_wait_until(word, SHMEM_CMP_GE, 7); }
__global__ void await_barrier() { shmemx_barrier_all_block(); }

__global__ void flood(long* word) {
  for (int i = 0; i < 2000; ++i) shmem_long_atomic_add(word, 1, next());
}

__global__ void count_up(long* word, long end) {
  for (long i = 0; i < end; ++i) shmem_long_p(word, i, shmem_n_pes() - 1);
}

struct Words {
  long* on_host = static_cast<long*>(shmem_calloc(1 << 20, sizeof(long)));
  long* on_gpu = static_cast<long*>(shmemx_calloc_gpu(1, sizeof(long)));
};

void take_part(const std::string& wait, const Words& words) {
  const bool last = me() == pes() - 1;
  for (int pe = 0; last && pe < pes(); ++pe) shmem_long_p(wait == "host-word" ? words.on_host : words.on_gpu, 7, pe);
  if (wait == "host-barrier") shmem_barrier_all();
  if (wait == "host-word") shmem_long_wait_until(words.on_host, SHMEM_CMP_GE, 7);
  if (wait == "kernel-barrier") shmemx::launch(await_barrier, 1, 64, nullptr);
  if (wait == "kernel-word") shmemx::launch(await_word, 2, 64, nullptr, words.on_gpu);
  if (wait == "kernel-traffic") shmemx::launch(count_up, 1, 1, nullptr, words.on_gpu, LONG_MAX);
  if (wait == "stream-word") shmemx_long_wait_until_on_stream(words.on_gpu, SHMEM_CMP_GE, 7, nullptr);
  if (wait == "lock" && !last) shmem_set_lock(words.on_host);
  if (wait == "lock") shmem_clear_lock(words.on_host);
  if (wait == "traffic" && last) shmem_long_atomic_set(words.on_host, LONG_MIN, me());
  while (wait == "traffic" && shmem_long_atomic_fetch_inc(words.on_host, pes() - 1) >= 0) {
  }
  shmemx::synchronize();
}

void stay_away(const std::string& deed) {
  usleep(100000);
  trouble_begins();
  if (deed == "late") return static_cast<void>(usleep(2300000));
  if (deed == "killed") raise(SIGKILL);
  if (deed == "stopped") raise(SIGSTOP);
  if (deed == "quit") _exit(0);
  if (deed == "fail") std::exit(3);
  if (deed == "finalize") shmem_finalize();
  if (deed == "finalize" || deed == "return") std::exit(0);
  if (deed == "launcher") kill(launcher(), SIGKILL);
  for (;;) pause();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const std::string wait = argv[1], deed = argv[2];
  if (argc > 3) {
    const nvshmemx_uniqueid_t id = make_id();
    join(id, fork_pes(std::stoi(argv[3])), std::stoi(argv[3]));
  } else {
    const char* rank = std::getenv("PMIX_RANK");
    if (wait == "init" && rank != nullptr && std::string(rank) == "1") stay_away(deed);
    shmem_init();
  }
  if (deed == "launcher") bypass_launcher();
  const Words words;
  if (deed == "all-return") {
    shmemx::launch(flood, 2, 64, nullptr, words.on_gpu);
    for (int i = 0; i < 8; ++i) shmem_long_put_nbi(words.on_host, words.on_host + (1 << 19), 1 << 19, next());
    return 0;
  }
  // On the triggered path this gets the call armed.
  for (int i = 0; wait == "kernel-traffic" && me() != pes() - 1 && i < 3; ++i) {
    shmemx::launch(count_up, 1, 1, nullptr, words.on_gpu, 10L);
    shmemx::synchronize();
    usleep(100000);
  }
  if (wait == "lock" && me() == pes() - 1) shmem_set_lock(words.on_host);
  shmem_barrier_all();
  if (wait != "init" && me() == pes() - 1) stay_away(deed);
  take_part(wait, words);
  shmem_barrier_all();
  if (me() == 0) std::printf("the wait has ended\n");
  shmem_finalize();
  return 0;
}
