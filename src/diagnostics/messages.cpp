#include "messages.hpp"

#include <unistd.h>

#include "src/support/signals.hpp"
#include "src/support/text.hpp"

namespace kshmem {

void say(std::string_view level, int pe, std::string_view message) {
  const std::string line = text("kshmem: ", level, ": ", pe >= 0 ? text("PE ", pe, ": ") : "", message, '\n');
  const SignalsBlocked blocked;  // stderr may be a file that has reached ulimit -f
  // stdio is avoided because a thread that holds its lock may be the one that hangs.
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

std::string describe_constant(const std::string& what) {
  return what +
         " is a constant of the program, and can only be a source; was a const cast away, or is the count too large?";
}

void say_counts(int pe, std::string_view whose, std::span<const Count, kPaths> counts) {
  for (const auto& [name, field] :
       {std::pair{"transfers", &Count::transfers}, {"words", &Count::words}, {"bytes", &Count::bytes}}) {
    const u64 direct = counts[kDirect].*field, proxy = counts[kProxy].*field, triggered = counts[kTriggered].*field;
    const u64 gda = counts[kGda].*field, all = std::max<u64>(1, direct + proxy + triggered + gda);
    say("stats", pe,
        text(whose, ' ', name, ": ", direct, " direct, ", proxy, " by proxy, ", triggered, " triggered (",
             100 * triggered / all, "%)", gda != 0 ? text(", ", gda, " by gda (", 100 * gda / all, "%)") : ""));
  }
}

std::string describe(Fault fault, u64 first, u64 second) {
  const auto number = static_cast<long long>(first);
  const std::string pointer = text("0x", std::hex, first);
  switch (fault) {
    case Fault::bad_pe: return text("PE ", number, " is out of range; use 0 to ", second - 1);
    case Fault::not_symmetric:
      return text("address ", pointer,
                  " is not symmetric; use memory from shmem_malloc, shmemx_malloc_gpu or nvshmem_malloc, "
                  "or after shmem_init a global variable of the main program");
    case Fault::past_end:
      return text(second == ~u64{0} ? "an overflowing number of" : text(second), " bytes at ", pointer,
                  " run past the end of symmetric memory; check the count and the offset");
    case Fault::misaligned: return text("address ", pointer, " is misaligned; it must be a multiple of ", second);
    case Fault::null_buffer: return text("the local buffer is NULL, and the length is ", first, " bytes");
    case Fault::bad_team:
      return first == 0 ? "the team is SHMEM_TEAM_INVALID; only a team's members may use it"
                        : text("team handle ", pointer, " is not valid; it was destroyed, or never created");
    case Fault::bad_context:
      return first == 0
                 ? "the context is SHMEM_CTX_INVALID; check the result of the call that created it"
                 : text("context handle ", pointer, " is not valid; it or its team was destroyed, or never created");
    case Fault::bad_comparison: return text(number, " is no comparison; use one of the SHMEM_CMP_ constants");
    case Fault::bad_signal_op: return text(number, " is no signal operation; use SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD");
    case Fault::bad_stride: return text("stride ", number, " is not valid; it must be at least ", second);
    case Fault::bad_root: return text("root ", number, " is not in the team; use 0 to ", second - 1);
    case Fault::bad_plan:
      return second != 0 ? text("plan ", pointer, " uses memory that has been freed; destroy it, and record another")
                         : text("plan ", pointer, " is not valid; it is not committed, or was destroyed");
    case Fault::other_program:
      return text(first != 0 ? text("address ", pointer, " is") : "a kernel has named", " a global variable, and PE ",
                  second, " runs another executable, so the two have none in common; use memory from shmem_malloc");
    case Fault::lanes_share_lock:
      return text(second, " lanes of one wavefront ask for the lock at ", pointer,
                  ". They run in lock step, so none could return while another waits; use shmemx::with_lock");
    case Fault::proxy_left_out:
      return text(number < 0 ? "this job needs the proxy" : text("only the proxy reaches that memory of PE ", number),
                  ", and the kernel was compiled without it; add KSHMEM_PATH_PROXY to KSHMEM_PATHS");
    case Fault::tile_outside:
      return text("the tile starts at coordinate ", number, ", outside its tensor, whose boundary there is ",
                  static_cast<long long>(second));
    case Fault::tile_shapes:
      return text("the source gives ", first, " elements, which do not fit the shape of the destination's ", second);
    case Fault::bad_flag: return text("the flag is ", first, ", and must be 0");
    case Fault::no_gpu_heap:
      return "the GPU heap is not set up; call shmemx_malloc_gpu or nvshmem_malloc first, or choose a GPU before init";
    case Fault::global_exit: return text("exit with status ", number);
    case Fault::none: break;
  }
  return text("unknown fault ", static_cast<u32>(fault));
}

}  // namespace kshmem
