# shellcheck shell=bash
# Checks of how the library lives in a process. `checks` reads this.
: "${scratch:?}" "${sources:?}"

two_pes() { timeout 60 bin/oshrun -n 2 "$@" 2>&1; }

# Its constructor runs before the C library's and the C++ library's, which only the fork handlers' can bear.
check_the_library_has_no_static_constructor_of_cxx() {
  nm .libs/libkshmem.so >"$scratch/symbols"
  grep -q register_fork_handlers "$scratch/symbols"
  [[ $(grep _GLOBAL__sub_I "$scratch/symbols" || true) == '' ]]
}

check_a_fork_handler_from_before_the_library_was_loaded_leaves_the_parent_alone() {
  cc -pthread "$sources/test/programs/linking/late_load.c" -o "$scratch/late" -ldl
  [[ $(two_pes "$scratch/late" "$PWD/.libs/libkshmem.so") == $'the parent is unchanged\nthe parent is unchanged' ]]
}

check_variables_are_symmetric_however_the_program_is_linked_and_started() {
  local flags loader
  local -a ways=('-no-pie -Wl,-z,norelro' '-Wl,-z,noseparate-code,-z,now,-z,max-page-size=0x200000')
  [[ $(uname -m) != x86_64 ]] || ways+=(-mcmodel=medium '-mcmodel=large -no-pie')
  for flags in "${ways[@]}"; do
    # shellcheck disable=SC2086 # they are several words
    bin/oshcc $flags "$sources/test/programs/host/variables.c" -o "$scratch/variables"
    [[ $(two_pes "$scratch/variables") == *'all 3 cases passed' ]]
  done
  loader=$(readelf -l "$scratch/variables" | sed -n 's/.*interpreter: \(.*\)]/\1/p')
  [[ $(two_pes "$loader" "$scratch/variables") == *'all 3 cases passed' ]]
}

check_a_global_exit_saves_the_output_of_every_pe() {
  needs transport
  local size wanted status pe
  for size in 0 2; do
    wanted=$((size * 7)) status=0
    mkdir "$scratch/$size"
    KSHMEM_NODE_SIZE=$size timeout 60 bin/oshrun -n 5 host/test/programs/host/exits global "$scratch/$size" $wanted \
      >"$scratch/log" 2>&1 || status=$?
    cat "$scratch/log"
    ((status == wanted))
    [[ $(grep -c 'the handler has run' "$scratch/log") == 1 && $(<"$scratch/log") != *'kshmem: error'* ]]
    for pe in 0 1 2 3 4; do
      grep -q "PE $pe has spoken" "$scratch/log"
      [[ $(<"$scratch/$size/$pe") == saved ]]
    done
  done
}

check_two_jobs_that_name_one_trace_leave_two_valid_files() {
  needs cpu
  export KSHMEM_TRACE=$scratch/trace
  bin/oshrun -n 2 cpu/test/programs/observed hang >/dev/null 2>&1 &
  local first=$!
  # shellcheck disable=SC2064 # the id is local
  trap "kill $first 2>/dev/null || true; rm -rf '$scratch'" EXIT
  eventually grep -qs shmem_barrier_all "$scratch/trace"
  [[ $(observed again) == *"another job is writing \"$scratch/trace\", so this one writes \"$scratch/trace.job2\""* ]]
  kill $first
  wait $first || true
  read_trace "$scratch/trace"
  (($(spans 'cut short') == 1 && $(spans '| shmem_init |') == 2))
  read_trace "$scratch/trace.job2"
  (($(spans finished) == 1 && $(spans '| shmem_init |') == 4))
}

check_a_trace_that_reaches_ulimit_f_stays_valid_and_the_job_goes_on() {
  [[ $(KSHMEM_TRACE=$scratch/trace two_pes bash -c 'ulimit -f 1; exec host/test/programs/host/variables') == \
    *'under ulimit -f: File too large; the trace ends here'* ]]
  read_trace "$scratch/trace"
  (($(spans 'format 1') == 1))
}
