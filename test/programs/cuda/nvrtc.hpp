// Compiles a kernel at run time, against the headers in the source tree.
#pragma once

#include <cuda.h>
#include <nvrtc.h>

#include <string>

#include "../expect.h"

#define CU(call) EXPECT((call) == CUDA_SUCCESS)

inline std::string compile_to_cubin(const char* source, int sm) {
  const char* sources = std::getenv("KSHMEM_TEST_SOURCES");
  const char* toolkit = std::getenv("CUDA_HOME");
  EXPECT(sources != nullptr);
  const std::string top = std::string("-I") + sources + "/..", include = top + "/include",
                    cuda = std::string("-I") + (toolkit != nullptr ? toolkit : "/usr/local/cuda") + "/include",
                    architecture = "-arch=sm_" + std::to_string(sm);
  const char* options[] = {top.c_str(), include.c_str(), cuda.c_str(), architecture.c_str()};
  nvrtcProgram program = nullptr;
  EXPECT(nvrtcCreateProgram(&program, source, "kernel.cu", 0, nullptr, nullptr) == NVRTC_SUCCESS);
  const nvrtcResult status = nvrtcCompileProgram(program, 4, options);
  size_t bytes = 0;
  nvrtcGetProgramLogSize(program, &bytes);
  std::string text(bytes, 0);
  nvrtcGetProgramLog(program, text.data());
  fputs(text.c_str(), stderr);
  EXPECT(status == NVRTC_SUCCESS && nvrtcGetCUBINSize(program, &bytes) == NVRTC_SUCCESS);
  text.resize(bytes);
  nvrtcGetCUBIN(program, text.data());
  nvrtcDestroyProgram(&program);
  return text;
}

// For the first GPU.
inline std::string compile_to_cubin(const char* source) {
  int major = 0, minor = 0;
  CU(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
  CU(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
  return compile_to_cubin(source, 10 * major + minor);
}
