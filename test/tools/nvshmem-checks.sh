# shellcheck shell=bash
# Checks of what an NVSHMEM program's own build sees of an installed tree. `checks` reads this.
: "${scratch:?}" "${prefix=}" "${sources:?}"

write_hello() {
  cat >"$scratch/$1" <<'END'
#include <nvshmem.h>
int main(void) {
  nvshmem_init();
  printf("PE %d of %d\n", nvshmem_my_pe(), nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE));
  nvshmem_finalize();
  return 0;
}
END
}

check_nvshmem_link_lines_work_and_newer_headers_are_refused() {
  local line header
  install_and_move
  write_hello hello.c
  for line in -lnvshmem '-lnvshmem_host -lnvshmem_device' -l:libnvshmem_host.so.3 "$prefix/lib/libnvshmem.a"; do
    # shellcheck disable=SC2086 # one is two words
    cc -Wall -Wextra -Werror -I"$prefix/include" "$scratch/hello.c" -o "$scratch/hello" -L"$prefix/lib" $line
    [[ $("$prefix/bin/nvshmrun" -n 2 -ppn 2 -genv NVSHMEM_SYMMETRIC_SIZE 2gb "$scratch/hello") == *'PE 1 of 2'* ]]
  done
  for header in nvshmemx.h nvshmem_host.h host/nvshmem{_api,x_api,x_coll_api}.h device/nvshmem{,x}_coll_defines.cuh non_abi/nvshmem_version.h \
    c_api/nvshmem{,x}_{,coll_}api.h device_host/nvshmem_{common.cuh,types.h} device_host_transport/nvshmem_constants.h \
    bootstrap_device_host/nvshmem_uniqueid.h non_abi/nvshmemx_error.h c_api/nvshmem_{version,macros,api_constants}.h \
    cpp_api/nvshmem{_tensor,x_tile_api}.hpp; do
    echo "#include <$header>"
  done | c++ -std=c++11 -DNVSHMEM_HOSTLIB_ONLY -Wall -Wextra -Werror -I"$prefix/include" -fsyntax-only -x c++ -

  sed -i 's/KSHMEM_VERSION ".*"/KSHMEM_VERSION "99.0.0"/' "$prefix/include/kshmem/version.h"
  "$prefix/bin/oshcc" "$scratch/hello.c" -o "$scratch/hello"
  [[ $("$scratch/hello" 2>&1 || true) == *'nvshmem_init: '*'headers of kshmem 99.0.0, but has loaded the older library'* ]]
}

check_nvcc_links_kernels_with_the_archive_named_by_its_path() {
  needs cuda
  install_and_move
  cat >"$scratch/size.cu" <<'END'
#include <nvshmem.h>
__global__ void size(int* out) { *out = nvshmem_n_pes(); }
int main() { return nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED ? 0 : (size<<<1, 1>>>(nullptr), 1); }
END
  "$(sed -n 's/^NVCC = //p' Makefile)" -std=c++14 -rdc=true -I"$prefix/include" "$scratch/size.cu" "$prefix/lib/libnvshmem.a" -o "$scratch/size"
  LD_LIBRARY_PATH=$prefix/lib "$scratch/size"
  [[ $(LD_LIBRARY_PATH='' "$scratch/size" 2>&1 || true) == *'libkshmem.so.0'*'start the program with nvshmrun'* ]]
}

check_cmake_finds_the_package_as_nvshmem() {
  needs cmake
  install_and_move
  write_hello hello.c
  cat >"$scratch/CMakeLists.txt" <<'END'
cmake_minimum_required(VERSION 3.16)
project(hello C)
find_package(NVSHMEM 3.0 REQUIRED)
add_executable(both hello.c)
target_link_libraries(both nvshmem::nvshmem_host nvshmem::nvshmem_device)
add_executable(combined hello.c)
target_link_libraries(combined nvshmem::nvshmem)
END
  cmake -S "$scratch" -B "$scratch/build" -DCMAKE_PREFIX_PATH="$prefix"
  MAKEFLAGS='' cmake --build "$scratch/build"
  [[ $("$scratch/build/both") == 'PE 0 of 1' && $("$scratch/build/combined") == 'PE 0 of 1' ]]
}

check_the_version_can_be_read_from_its_header_as_text() {
  local numbers layout
  for layout in non_abi c_api; do
    numbers=$(sed -En 's/^#define NVSHMEM_VENDOR_(MAJOR|MINOR|PATCH)_VERSION +([0-9]+)$/\2/p' "$sources/include/$layout/nvshmem_version.h")
    grep -Fq "set(PACKAGE_VERSION $(paste -sd. <<<"$numbers"))" "$sources/src/nvshmem/NVSHMEMConfigVersion.cmake"
  done
}

check_a_single_precision_kernel_builds_with_what_the_headers_bring_along() {
  needs cuda
  cat >"$scratch/single.cu" <<'END'
#include <nvshmem.h>
__global__ void step(float* data, uint64_t* flag, __nv_fp8_e5m2* narrow, int pe) {
  nvshmemx_float_put_signal_nbi_block(data, data + 64, 64, flag, 1, NVSHMEM_SIGNAL_ADD, pe);
  nvshmem_signal_wait_until(flag, NVSHMEM_CMP_GE, cuda::std::get<1>(cuda::std::make_tuple(0, 1)));
  cooperative_groups::this_thread_block().sync();
  cuda::atomic_ref<float>(*data).store(FLT_EPSILON);
  narrow->__x = 0;
}
END
  bin/oshc++ --gpu=cuda -std=c++17 -arch=sm_90 -rdc=true -Xptxas -warn-double-usage -Xptxas -Werror -c "$scratch/single.cu" \
    -o "$scratch/single.o"
}

check_the_headers_compile_under_nvrtc() {
  needs cuda
  cat >"$scratch/jit.cu" <<'END'
#include "test/programs/cuda/nvrtc.hpp"
int main() {
  const char* kernel = R"(#include <nvshmemx.h>
    extern "C" __global__ void sum(int* data) { nvshmemx_int_sum_reduce_warp(NVSHMEM_TEAM_WORLD, data, data, 99); })";
  return compile_to_cubin(kernel, 90).empty() ? 1 : 0;
}
END
  bin/oshc++ --gpu=cuda "$scratch/jit.cu" -o "$scratch/jit" -lnvrtc
  local toolkit
  toolkit=$(bin/oshc++ --gpu=cuda --dryrun -c -x cu /dev/null 2>&1 | sed -n 's/^.. TOP=//p')
  KSHMEM_TEST_SOURCES=$sources/test CUDA_HOME=$toolkit LD_LIBRARY_PATH=$toolkit/lib64:${LD_LIBRARY_PATH:-} "$scratch/jit"
}
