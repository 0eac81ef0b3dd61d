// The limits of a process that make a network library fail, mostly with an error that does not name them.
#pragma once

#include <string>

namespace kshmem {

// The cause and its cure if fewer than `needed` more descriptors can be opened, and else nothing.
std::string descriptor_shortage(int needed);

}  // namespace kshmem
