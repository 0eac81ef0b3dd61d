// Where the CPU does a transport's copying, one thread limits the bandwidth. This gives large messages to further
// threads, each with a transport of its own, and leaves the small ones on the caller's thread.
#pragma once

#include "transports/transport.hpp"

namespace kshmem {

// Every message must be a batch, with the label 0.
std::unique_ptr<Transport> add_stripes(std::unique_ptr<Transport> main, std::vector<std::unique_ptr<Transport>> stripes,
                                       int rank_on_host, bool for_bulk);

}  // namespace kshmem
