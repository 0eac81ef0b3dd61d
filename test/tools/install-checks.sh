# shellcheck shell=bash
# Checks of an installed tree that has been moved: its tools, its packages and its manual. `checks` reads this.
: "${scratch:?}" "${sources:?}"

# Sets `prefix`.
install_and_move() {
  # The variables given to an outer make are kept, or this one would build again. Its job server is out of reach.
  local variables=
  [[ ${MAKEFLAGS:-} != *'-- '* ]] || variables="-- ${MAKEFLAGS#*-- }"
  MAKEFLAGS=$variables make -s install DESTDIR="$scratch/first" >"$scratch/log" 2>&1 || { cat "$scratch/log"; false; }
  mv "$scratch/first" "$scratch/second"
  prefix=$(dirname "$(find "$scratch/second" -name oshrun)")/..
}

solves() { [[ $("$prefix/bin/oshrun" -n 2 "$1" 100 5) == *'persistent kernel'*'matches the one-PE run' ]]; }

check_an_installed_tree_works_after_it_is_moved() {
  needs cpu ofi
  install_and_move
  local bin=$prefix/bin
  export KSHMEM_PLATFORM=cpu KSHMEM_PATH=proxy
  "$bin/oshc++" --gpu=cpu "$(find "$prefix" -name jacobi.cu)" -o "$scratch/jacobi"
  solves "$scratch/jacobi"
  [[ $("$bin/kshmem-info") == *'ofi:shm '*chosen* && $("$bin/kshmem-bench" --brief fetch-add) == *fetch-add* ]]
  [[ $("$bin/kshmem-check" --seconds 0.1 -o "$scratch/report.json") == *'on 2 PEs: passed'* ]]
  [[ $("$bin/kshmem-bench" report "$sources/test/tools/results-v1.json") == *'round trip'* ]]
}

check_jacobi_builds_by_pkg_config() {
  needs cpu
  install_and_move
  local flags
  read -ra flags <<<"$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs kshmem-cpu)"
  c++ -O1 -x c++ "$(find "$prefix" -name jacobi.cu)" -o "$scratch/jacobi" "${flags[@]}"
  solves "$scratch/jacobi"
}

check_jacobi_builds_by_cmake() {
  needs cpu cmake
  install_and_move
  cp "$(dirname "$(find "$prefix" -name jacobi.cu)")"/{jacobi.cu,common.hpp} "$scratch"
  cat >"$scratch/CMakeLists.txt" <<'END'
cmake_minimum_required(VERSION 3.20)
project(jacobi CXX)
find_package(kshmem ${WANTED} REQUIRED ${PLATFORM})
add_executable(jacobi jacobi.cu)
set_source_files_properties(jacobi.cu PROPERTIES LANGUAGE CXX)
target_link_libraries(jacobi kshmem::cpu)
END
  configure() { cmake -S "$scratch" -B "$scratch/build" -DCMAKE_PREFIX_PATH="$prefix" -DWANTED="$1" -DPLATFORM="$2" 2>&1; }
  [[ $(configure 99 cpu || true) == *'compatible'* && $(configure 0.1 opencl || true) == *'built without opencl'* ]]
  configure 0.1 cpu
  MAKEFLAGS='' cmake --build "$scratch/build"
  solves "$scratch/build/jacobi"
}

check_the_libraries_export_only_their_own_names() {
  needs cpu
  nm -D --defined-only .libs/libkshmem.so .libs/libkshmem_cpu.so | awk 'NF == 3 { print $3 }' >"$scratch/names"
  grep -q '^shmem_init@@KSHMEM_0$' "$scratch/names"
  [[ -z $(grep -vE '^((p|nv|k)?shmemx?_|p?(start_pes|_my_pe|_num_pes|sh(malloc|memalign|realloc|free))@|KSHMEM_0$)' "$scratch/names" || true) ]]
}

check_man_finds_every_name() {
  needs cpu man
  install_and_move
  local name page count=0
  export MANPATH=$prefix/share/man
  while read -r name; do
    [[ -f $MANPATH/man3/$name.3 ]]
    read -r _ page <"$MANPATH/man3/$name.3"
    [[ $page != man3/* || -f $MANPATH/$page ]]
    count=$((count + 1))
  done < <(echo '#include <shmemx.h>' | bin/oshc++ --gpu=cpu -E -P -x c++ - | grep -oE '\bshmemx?_\w+ *\(' | tr -d ' (' | sort -u)
  ((count > 5000))
  [[ $(man shmemx_ctx_float_put_nbi_block | tr -s ' \n' ' ') == *'copy to or from another PE'*'a warp, a block, a stream'* ]]
}

check_the_tutorial_quotes_its_programs() {
  perl -0777 -e '$programs = join "", map { open my $file, "<", $_; <$file> } @ARGV[1 .. $#ARGV];
    open my $file, "<", $ARGV[0]; @quotes = <$file> =~ /^```c(?:pp)?\n(.*?)^```/gms;
    index($programs, $_) >= 0 or die "no program has:\n$_" for @quotes; exit(@quotes < 4)' \
    "$sources/docs/tutorial.md" "$sources"/examples/tutorial/*
}
