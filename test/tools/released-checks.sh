# shellcheck shell=bash
# Checks that today's build keeps what the first release offered, from the records in test/released. `checks` reads this.
: "${scratch:?}" "${sources:?}" "${prefix=}"
released=$sources/test/released

records() { grep -v '^#' "$released/$1"; }

check_released_host_functions_are_declared_and_exported() {
  python3 "$released/functions.py" exported inline
  [[ $(objdump -p .libs/libkshmem.so) =~ SONAME\ +libkshmem\.so\.0$'\n' ]]
}

check_released_kernel_functions_are_declared() {
  needs cpu
  python3 "$released/functions.py" kernels
}

check_released_files_are_installed() {
  needs cpu
  install_and_move
  local file
  for file in $(records installed.txt); do
    [[ -e $prefix/$file ]] || { echo "$file is not installed"; false; }
  done
}

# What a value asks for may be missing from the machine. It must be understood, though, and be listed as in force.
check_released_settings_take_their_values() {
  needs cpu ofi
  local hello=$PWD/host/test/released/examples/tutorial/1-hello name values value listing output
  cd "$scratch" || return
  records settings.txt >settings
  while IFS='=' read -r name values; do
    IFS='|' read -ra values <<<"$values"
    listing=NVSHMEM_INFO=1
    [[ $name != NVSHMEM_INFO ]] || listing=SHMEM_INFO=1
    for value in "${values[@]}"; do
      output=$(env "$listing" "$name=$value" "$hello" 2>&1 </dev/null) ||
        [[ $output == *@(cannot be had|no transport works)* ]] || { echo "$name=$value: $output"; false; }
      [[ $output != *'is no setting'* ]] || { echo "$output"; false; }
    done
    diff <(env "$listing" "$hello" 2>&1 </dev/null) - <<<"$output" >changes || true
    [[ $(<changes)$'\n' == *$'\n>   '+([A-Z_0-9])"=$value"$'\n'* && $output == *'has heard from PE 0'* ]] ||
      { echo "$name=$value is not in force: $output"; false; }
  done <settings
}

# says TEXT COMMAND...
says() {
  local output
  output=$("${@:2}" 2>&1) || { echo "${*:2} failed: $output"; false; }
  [[ $output == *"$1"* ]] || { echo "${*:2} did not say \"$1\": $output"; false; }
}

check_released_flags_of_oshrun_reach_the_launcher() {
  local flag
  # shellcheck disable=SC2016 # the launcher expands it
  printf '#!/bin/sh\necho "$* [$GIVEN]"\n' >"$scratch/mpirun"
  chmod +x "$scratch/mpirun"
  export KSHMEM_LAUNCHER=$scratch/mpirun KSHMEM_DEVICE_FOLDER=$scratch
  for flag in -n -np --n --np; do says '-n 3 program' bin/oshrun "$flag" 3 program; done
  says '-n 3 program' bin/oshrun -n3 --no-mps program
  for flag in -ppn --ppn; do says ppr:2:node bin/oshrun -n 4 "$flag" 2 program; done
  for flag in -hosts --hosts; do says '--host a,b program' bin/oshrun -n 2 "$flag" a,b program; done
  says '--hostfile list program' bin/oshrun -n 2 -f list program
  for flag in -genv -env; do says 'program [this]' bin/oshrun -n 2 "$flag" GIVEN this program; done
  says 'first : -n 2 env KSHMEM_PLATFORM=none' bin/oshrun -n 1 first : -n 2 --no-gpu second
  for flag in --mca -mca --prtemca --pmixmca; do says "-n 2 $flag a b program" bin/oshrun "$flag" a b -n 2 program; done
  for flag in -H -host --host -hostfile --hostfile -machinefile --machinefile -x -N -w --nodelist --map-by --bind-to \
    --rank-by -npernode --npernode --timeout -wdir --wdir --prefix; do
    says "-n 2 $flag value program" bin/oshrun "$flag" value -n 2 program
  done
  for flag in -h --help; do says usage: bin/oshrun "$flag"; done
  says 'oshrun (kshmem)' bin/oshrun --version
}

check_released_flags_of_oshcc_choose_the_command() {
  local flag
  export KSHMEM_CC=my-cc KSHMEM_CXX=my-c++ KSHMEM_NVCC=my-nvcc KSHMEM_HIPCC=my-hipcc
  for flag in --showme -showme -show; do says my-cc bin/oshcc "$flag" a.c; done
  says my-c++ bin/oshc++ --showme --gpu=cpu a.cu
  says my-nvcc bin/oshc++ --showme --gpu=cuda a.cu
  says my-hipcc bin/oshc++ --showme --gpu=hip a.hip
  says rpath bin/oshcc --showme a.c
  [[ $(bin/oshcc --showme --no-rpath a.c) != *rpath* ]]
  says usage: bin/oshcc --help
}

check_released_flags_of_the_benchmarks_are_taken() {
  needs cpu transport
  local flag
  export KSHMEM_PLATFORM=cpu
  for flag in -h --help; do
    says usage: bin/kshmem-info "$flag"
    says usage: bin/kshmem-bench "$flag"
  done
  says '"median": ' bin/kshmem-bench --brief --busy --host-driven --json-lines 'exchange: round trip, 8 B'
  # The launcher fails, so nothing is measured, but by then every option has been read.
  for flag in -o --output; do
    refused 'cannot start the launcher none-such' compare "$flag" "$scratch/out" --modes host-driven,direct,proxy,triggered \
      --hosts idle,busy --launcher none-such --timeout 9 --brief --force
  done
}

check_released_results_open_whole() {
  touch "$scratch/page.html"
  bin/kshmem-bench report "$released/stored/results.json" --html "$scratch/page.html" --force >"$scratch/report"
  python3 "$released/formats.py" report "$released/stored/results.txt" "$scratch/report"
  grep -q 'round trip' "$scratch/page.html"
}

# The library replaces only a file that it knows for a trace.
check_released_traces_are_recognized_and_keep_their_events() {
  needs cpu
  cat "$released/stored/trace.json" >"$scratch/trace"
  KSHMEM_TRACE=$scratch/trace host/test/released/examples/tutorial/1-hello
  [[ $(<"$scratch/trace") != "$(<"$released/stored/trace.json")" ]]
  python3 "$released/formats.py" trace "$released/stored/trace.json" "$scratch/trace"
}

check_released_members_of_the_info_json_are_all_there() {
  needs cpu
  KSHMEM_PLATFORM=cpu bin/oshrun -n 2 bin/kshmem-info --json >"$scratch/info"
  python3 "$released/formats.py" info "$released/stored/info.json" "$scratch/info"
}
