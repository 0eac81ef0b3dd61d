// Saves what programs have written, before their processes are ended from outside.
#pragma once

#include "src/channel/channels.hpp"

namespace kshmem {

// Flushes this process's streams. It gives up on one whose lock is held by a thread that may never come back.
void flush_output() noexcept;

// Has the watchdog of every other PE do so, and tells it the job's status. It does not wait long for one that is
// stopped or cut off. The process must end afterwards.
void flush_output_of_job(const Spaces& spaces, Channel& channel, int my_pe, int status) noexcept;

}  // namespace kshmem
