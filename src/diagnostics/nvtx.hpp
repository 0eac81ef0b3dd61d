// The plug-in that marks ranges for NVIDIA's profilers, so that the library itself needs no CUDA header.
#pragma once

// Opens a range on the calling thread, or with null closes it.
extern "C" __attribute__((visibility("default"))) void kshmem_nvtx_range(const char* name);
