#include "trial.hpp"

#include <numeric>

namespace kshmem {
namespace {

constexpr u64 kBytes = kTrialBytes / 3;

std::vector<u32> pattern(int pe) {
  std::vector<u32> words(kBytes / sizeof(u32));
  std::iota(words.begin(), words.end(), 0x9e3779b9U * static_cast<u32>(pe + 1));
  return words;
}

}  // namespace

std::string TransferTrial::run(Channels& channels, const Node& node) const {
  Bootstrap& bootstrap = node.bootstrap();
  const int me = node.my_pe(), next = (me + 1) % node.n_pes(), previous = (me + node.n_pes() - 1) % node.n_pes();
  std::vector<u32> written(kBytes / sizeof(u32)), read(written.size());
  std::string key, way;
  bootstrap.together([&] {
    copy(memory, pattern(me).data(), kBytes);
    copy(memory + kBytes, written.data(), kBytes);
    copy(memory + 2 * kBytes, read.data(), kBytes);
    const Transport::LocalRegion& region = register_first_chunk();
    key = region.key;
    way = region.way;
  });
  key = bootstrap.allgather(key)[next];
  bootstrap.together([&] { channels[0].try_transfers(next, key, scratch, kBytes); });
  bootstrap.together([&] {
    copy(written.data(), memory + kBytes, kBytes);
    copy(read.data(), memory + 2 * kBytes, kBytes);
    if (written != pattern(previous) || read != pattern(me)) throw Error("trial data arrived damaged");
  });
  channels.use_registered_chunks(space_of(scratch));
  return way;
}

}  // namespace kshmem
