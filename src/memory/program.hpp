// The main program: where its global variables lie, and which build it is.
#pragma once

#include <string>
#include <vector>

#include "device/abi/types.hpp"
#include "src/support/descriptor.hpp"

namespace kshmem {

// The pages that the loader has made of the executable. There may be gaps between its parts.
struct Image {
  enum class Kind : u8 {
    constants,  // and code, as the executable has them
    relocated,  // constants that hold addresses, which differ from one process to the next
    variables,
  };
  struct Part {
    Kind kind;
    u64 offset, bytes, file_offset;
  };

  char* start = nullptr;
  u64 bytes = 0;
  std::vector<Part> parts;  // in order
};

Image program_image();
// None if it cannot be read, or if the program was started through its loader.
Descriptor open_executable();

// Equal for two processes only if their main programs are the same build, and so have their variables in common. It may
// hold any bytes.
std::string program_identity();

}  // namespace kshmem
