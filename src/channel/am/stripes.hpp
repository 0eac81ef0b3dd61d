// Where the CPU does a transport's copying, one thread limits the bandwidth. This gives large messages to further
// threads, each with a transport of its own, and leaves the small ones on the caller's thread.
#pragma once

#include "transports/transport.hpp"

namespace kshmem {

// A large message is announced by its own first bytes. They must hold, in 32 bits each, the sender's PE, a class of 0
// or 1, and a number that counts up in that class. No message may be just that long, and all have the label 0.
constexpr std::size_t kAnnouncementBytes = 12;

std::unique_ptr<Transport> add_stripes(std::unique_ptr<Transport> main, std::vector<std::unique_ptr<Transport>> stripes,
                                       int rank_on_host);

}  // namespace kshmem
