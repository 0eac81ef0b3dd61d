// Ends the job when a link fails, with both of its PEs. A connection that is reset may lose messages that were reported
// as sent, and be made again without a word. So a sender asks, at most once a second, which of them have arrived.
#pragma once

#include "transports/transport.hpp"

namespace kshmem {

// All messages must be batches, tagged as the aggregator tags them. No event of a message then reports a failure.
std::unique_ptr<Transport> monitor_links(std::unique_ptr<Transport> transport, int my_pe, int n_pes);

// What to throw when `operation`, as in "a write", has failed.
[[noreturn]] void fail_link(int from, int to, std::string_view operation, const Transport& transport,
                            std::string_view cause);

}  // namespace kshmem
