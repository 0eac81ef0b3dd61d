// The limits of a process that make a network library fail, mostly with an error that does not name them.
#pragma once

#include <string>
#include <string_view>

namespace kshmem {

// The cause and its cure if fewer than `needed` more descriptors can be opened, and else nothing.
std::string descriptor_shortage(int needed);

// What to say of the limit on locked memory when setting up a NIC has failed so. Nothing if it is not to blame.
std::string locked_memory_limit(std::string_view problem);

}  // namespace kshmem
