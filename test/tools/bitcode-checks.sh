# shellcheck shell=bash
# Checks of the device calls as LLVM bitcode. `checks` reads this.
: "${scratch:?}"

check_the_bitcode_defines_every_device_call_of_the_header_and_needs_nothing_else() {
  needs cpu bitcode
  local clang library
  clang=$(sed -n 's/^BITCODE_CXX = //p' Makefile)
  # A call that kernels can make is a template whose body begins by naming it.
  echo '#include <nvshmem.h>' >"$scratch/a.cu"
  bin/oshc++ --gpu=cpu -E -P "$scratch/a.cu" | grep -oE 'agent ?\{ ?"nvshmemx?_\w+' | cut -d'"' -f2 | sort -u >"$scratch/declared"
  (($(wc -l <"$scratch/declared") > 2500))
  for library in install/lib{nvshmem_device,kshmem_triton}.bc; do
    "$clang" --target=nvptx64-nvidia-cuda -w -Xclang -disable-llvm-passes -emit-llvm -S "$library" -o "$scratch/text"
    grep -oP '^define (?!internal|linkonce)[^@]*@\Knvshmem\w+' "$scratch/text" | sed 's/_once$//' | sort -u | diff "$scratch/declared" -
    [[ $(grep '^declare ' "$scratch/text" | grep -cv '@llvm\.' || true) == 0 ]]
    grep -q '^@kshmem_device_state = .* externally_initialized ' "$scratch/text"
  done
}
