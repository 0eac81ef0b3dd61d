# shellcheck shell=bash
# Checks of traces, of NVTX, and of who may map a heap. `checks` reads this.
: "${scratch:?}" "${sources:?}"

observed() { timeout 60 bin/oshrun -n 2 cpu/test/programs/observed "$@" 2>&1; }
read_trace() { python3 "$sources/test/tools/read-trace.py" "$1" >"$scratch/spans"; }
spans() { grep -cF -- "$1" "$scratch/spans" || true; }

check_a_trace_shows_each_host_call_and_the_proxy_through_two_inits() {
  needs cpu transport
  export KSHMEM_TRACE="$scratch/A \"trace\".json" KSHMEM_PATH=proxy
  observed
  observed again
  read_trace "$KSHMEM_TRACE"
  (($(spans 'format 1 finished') == 1 && $(spans '| open') == 0))
  (($(spans 'PE 1 | host | shmem_long_put | {"bytes": 1000, "pe": 0} | ended') == 6))
  local call
  for call in shmem_{init,calloc,long_get,long_atomic_inc,quiet,barrier_all,finalize} shmemx_quiet_on_stream; do
    (($(spans "PE 0 | host | $call |") == 2))
  done
  (($(spans 'PE 1 | proxy | at work') > 0))
}

check_the_trace_of_a_job_that_hung_shows_where() {
  needs cpu
  [[ $(KSHMEM_TRACE=$scratch/trace KSHMEM_TIMEOUT=1.5 observed hang || true) == *'That is KSHMEM_TIMEOUT'* ]]
  read_trace "$scratch/trace"
  (($(spans 'cut short') == 1 && $(spans 'PE 0 | host | shmem_barrier_all | {} | open') == 1))
  (($(spans 'PE 0 | long waits of kernels | shmem_long_wait_until') > 0 && $(spans 'PE 1 | host | shmem_quiet') == 1))
}

check_a_trace_never_replaces_another_file() {
  needs cpu
  echo 'my thesis' >"$scratch/thesis"
  [[ $(KSHMEM_TRACE=$scratch/thesis observed || true) == *'thesis" holds something other than a trace'* ]]
  [[ $(cat "$scratch/thesis") == 'my thesis' ]]
  [[ $(KSHMEM_TRACE=$scratch/no/folder observed || true) == *'cannot open "'*'folder": No such file'* ]]
}

check_host_calls_carry_nvtx_ranges_under_a_profiler() {
  needs cpu
  if [[ ! -e host/fake-profiler.so ]]; then
    [[ $(KSHMEM_NVTX=on observed || true) == *'KSHMEM_NVTX=on cannot be had'* ]]
  fi
  needs nvtx
  export NVTX_INJECTION64_PATH=$PWD/host/fake-profiler.so
  observed >"$scratch/spans"
  (($(spans 'range kshmem: shmem_long_put') == 6 && $(spans 'range kshmem: shmem_init') == 2))
  (($(spans 'range kshmem: shmem_finalize') == 2 && $(spans 'range kshmem: shmemx_quiet_on_stream') == 2))
  [[ $(KSHMEM_NVTX=off observed) != *range* ]]
}

# Its own user can open each of them, which shows that the attempt is a real one.
check_another_user_cannot_open_a_heap() {
  needs cpu ofi
  if ((EUID != 0)) || ! command -v setpriv >/dev/null; then skip 'acting as another user needs root and setpriv'; fi
  KSHMEM_PATH=proxy KSHMEM_TRANSPORT=ofi:shm cpu/test/programs/absence host-word never 2>"$scratch/log" &
  local pe=$! file files
  # shellcheck disable=SC2064 # the id is local
  trap "kill $pe; rm -rf '$scratch'" EXIT
  eventually grep -q 'trouble at' "$scratch/log"
  mapfile -t files < <(find "/proc/$pe/map_files" "/proc/$pe/fd" -lname '/memfd:kshmem*'; find /dev/shm -name "$pe:*")
  ((${#files[@]} >= 3))
  for file in "${files[@]}"; do
    [[ $(stat -Lc %a "$file") == 600 ]]
    head -c 1 "$file" >/dev/null
    [[ $(LC_ALL=C setpriv --reuid 65534 --regid 65534 --clear-groups head -c 1 "$file" 2>&1 || true) == *@(denied|not permitted)* ]]
  done
}
