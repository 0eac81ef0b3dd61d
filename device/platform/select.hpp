// Brings in namespace kshmem::platform for the compiler at work.
#pragma once

#include "qualifiers.hpp"

#include KSHMEM_PLATFORM_HEADER
