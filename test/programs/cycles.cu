// Starts and ends the runtime again and again, and checks that the process does not grow.
//   cycles COUNT
#include <dirent.h>
#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "harness.hpp"

using namespace test;

namespace {

long entries_in(const char* folder) {
  usleep(20000);  // a thread that has been joined stays listed for a moment
  long count = 0;
  DIR* listing = opendir(folder);
  while (listing != nullptr && readdir(listing) != nullptr) ++count;
  if (listing != nullptr) closedir(listing);
  return count;
}

// AddressSanitizer keeps freed blocks mapped to catch their use, and finds leaks itself.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kAllocatorKeepsMappings = true;
#else
constexpr bool kAllocatorKeepsMappings = false;
#endif

struct Holdings {
  long descriptors = entries_in("/proc/self/fd"), threads = entries_in("/proc/self/task");
  long heap_bytes = static_cast<long>(mallinfo2().uordblks + mallinfo2().hblkhd), mappings = 0;

  Holdings() {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) ++mappings;
  }
};

__global__ void pass_on(int* word, int value) { shmem_int_p(word, value, next()); }

void cycle(int number) {
  shmem_init();
  {
    const Array<int> on_host(1, kHostHeap), on_gpu(1);
    shmem_int_p(on_host.data(), number, next());
    shmemx::launch(pass_on, 1, 1, nullptr, on_gpu.data(), number);
    settle();
    EXPECT(on_host.read()[0] == number && on_gpu.read()[0] == number);
  }
  shmem_finalize();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int count = std::stoi(argv[1]);
  for (int number = 1; number <= 5; ++number) cycle(number);
  const Holdings before;
  for (int number = 1; number <= count; ++number) cycle(number);
  const Holdings after;
  std::printf("cycles: %d added %ld descriptors, %ld threads, %ld mappings and %ld bytes\n", count,
              after.descriptors - before.descriptors, after.threads - before.threads, after.mappings - before.mappings,
              after.heap_bytes - before.heap_bytes);
  // The C library keeps some memory and stacks for reuse, and how much depends on the threads' timing.
  const bool grown = after.descriptors > before.descriptors || after.threads > before.threads ||
                     (after.mappings > before.mappings + 16 && !kAllocatorKeepsMappings) ||
                     after.heap_bytes > before.heap_bytes + (32 << 10);
  return grown ? 1 : 0;
}
