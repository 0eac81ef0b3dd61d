// The gda path's short way for a thread that writes one word and is alone in its warp. Such a thread would spend more
// time on the instructions of the general way than on memory and fences.
#pragma once

#include "gda.hpp"

namespace kshmem {
namespace device {
namespace gda {

// reserve() and publish() for one thread. It makes no vote and no call, and loops only if the queue is in use.
KSHMEM_DEVICE void post_word(u32 number, u64 offset, u32 key, u64 value, u32 bytes) {
  const GdaQueue::Link& link = queue(number).link;
  const u64 remote = link.remote_heap + offset;
  u64* const doorbell = link.doorbell;
  const u32 queue_pair = link.queue_pair;
  const GdaCursors seen = look_at(number);  // all these loads are in flight together with the ticket
  const u32 index = platform::take_ticket(&cursors(number).reserved);
  if (index + 1 - seen.completed > kGdaDepth) await_inline(number, index + 1 + kSlack - kGdaDepth);
  Vector* segments = queue(number).requests[index % kGdaDepth].segments;
  const u64 header = wqe::header(index, wqe::kWrite, queue_pair, wqe::segments_of_inline(sizeof(value)));
  platform::store_relaxed(segments, wqe::control(header, false));
  platform::store_relaxed(segments + 1, wqe::remote(remote, key));
  platform::store_relaxed(segments + 2, wqe::inline_data(bytes, value));
  if (seen.published != index) return publish_in_turn(number, index, index + 1, header, false);
  platform::release_device();  // as in publish_in_turn()
  ring(number, index + 1, doorbell, header);
  platform::store_relaxed(&cursors(number).published, index + 1);
}

// It takes only the common case. If it returns false, the general way follows and makes all the checks. `local` is the
// value, or for a put its place.
KSHMEM_APART bool try_write_word(Command command, u64 offset, u64 local, int pe) {
  const State& state = platform::state();
  const u32 bytes = command.size(), channel = command.channel();
  const bool is_pe = static_cast<u32>(pe) < static_cast<u32>(state.n_pes);
  const bool has_queue = reaches(pe), hinted = may_be_hinted(offset), aligned = (offset & (bytes - 1)) == 0;
  const bool inside = offset >> GdaGranule::kShift < GdaTables::kGranules;
  if (!(is_pe && has_queue && !hinted && aligned && inside)) return false;
  // Only granules that exist have keys, and their entries never change.
  const GdaGranule granule{platform::load_cached(&state.gda.tables->granules[offset >> GdaGranule::kShift].bits)};
  const bool behind_ring = proxy::may_be_busy(channel), direct = state.is_direct(pe);
  if (granule.bits == 0 || behind_ring || direct) return false;
  if (command.request() == Request::put) {
    const auto* place = reinterpret_cast<const char*>(local);
    const bool addressable = !on_host(place), whole = (local & (bytes - 1)) == 0;
    if (!(addressable && whole && place != nullptr)) return false;
    local = bytes == 8 ? load_one<u64>(place) : load_one<u32>(place);
  }
  count(kGda, bytes);
  const u32 key = platform::load_relaxed(&state.gda.remote_keys[key_for(granule.chunk(), pe)]);
  post_word(queue_for(channel, pe), offset, key, local, bytes);
  return true;
}

KSHMEM_DEVICE bool may_write_word() { return platform::state().gda.peers != 0 && Lanes().size() == 1; }

KSHMEM_DEVICE bool try_store(Command command, const void* word, u64 value, int pe) {
  return command.op() == Atomic::store && may_write_word() &&
         try_write_word(command, offset_in(kGpuHeap, word), value, pe);
}

template <class Group, class... Arguments>
KSHMEM_DEVICE bool try_put(Group /*group*/, Arguments... /*arguments*/) {
  return false;
}
KSHMEM_DEVICE bool try_put(Thread /*group*/, u32 channel, const void* to, const void* from, u64 bytes, int pe) {
  const Command command = Command::of(Request::put, Command::put_scalar(static_cast<u32>(bytes)).bits).on(channel);
  return (bytes == 4 || bytes == 8) && may_write_word() &&
         try_write_word(command, offset_in(kGpuHeap, to), address_bits(from), pe);
}

}  // namespace gda
}  // namespace device
}  // namespace kshmem
