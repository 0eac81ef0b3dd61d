# shellcheck shell=bash
# Checks of failing set-up calls, and of a job on two hosts. `checks` reads this.
: "${scratch:?}"

check_each_failing_set_up_call_ends_in_a_cause_or_in_a_fallback() {
  needs cpu ofi
  local call=1 output ended=0 staged=0 shared=0
  export KSHMEM_PATH=proxy KSHMEM_TRANSPORT=ofi:cxi KSHMEM_CHANNELS=0 FAKE_FABRIC_DEVICES=1
  # The ring is large enough to grow the heap, so that a later chunk fails too.
  for (( ; ; ++call)); do
    output=$(FAKE_FABRIC_FAIL=$call LD_PRELOAD=$PWD/host/fake-fabric.so timeout 60 cpu/examples/ring 1000000 2 2>&1) || true
    echo "$output"
    [[ $output != *BREACH* ]]
    [[ $output == *'fake cxi: failing'* ]] || break
    if [[ $output == *'no transport works. Tried:'*'ofi:cxi: fi_'*' failed: '*'Cure: '* ]]; then
      ended=$((ended + 1))
    elif [[ $output == *'channel 2 cannot be opened'*'matches the one-PE run'* ]]; then
      shared=$((shared + 1))
    else
      [[ $output =~ (data\ is\ staged|CPU\ does|CPU\ serves\ (it|them)):\ fi_ && $output == *'matches the one-PE run'* ]]
      staged=$((staged + 1))
    fi
  done
  ((ended >= 12 && staged >= 6 && shared >= 9))
}

check_a_shortage_of_descriptors_is_named() {
  needs cpu ofi ucx
  local transport output
  for transport in ofi:tcp ucx; do
    output=$(KSHMEM_NODE_SIZE=1 KSHMEM_TRANSPORT=$transport timeout 60 bin/oshrun -n 2 \
      bash -c 'ulimit -n 28; exec cpu/examples/ring' 2>&1) || true
    echo "$output"
    [[ $output == *'too few file descriptors'*'ulimit -n'*'allows 28'* ]]
  done
}

cable_is_up() {
  [[ $(ip -n "${hosts[0]}" link show cable) == *'state UP'* && $(ip -n "${hosts[1]}" link show cable) == *'state UP'* ]]
}

# Two network namespaces with a cable between them are two hosts to mpirun and to kshmem.
make_two_hosts() {
  hosts=("kshmem$$a" "kshmem$$b")
  local i
  if ! ip netns add "${hosts[0]}" 2>/dev/null; then
    [[ -z ${KSHMEM_TEST_NEEDS_NAMESPACES:-} ]]
    skip 'making network namespaces needs root and iproute2'
  fi
  trap 'ip netns delete "${hosts[0]}"; ip netns delete "${hosts[1]}"; rm -rf "$scratch"' EXIT
  ip netns add "${hosts[1]}"
  ip link add cable netns "${hosts[0]}" type veth peer name cable netns "${hosts[1]}"
  for i in 0 1; do
    ip -n "${hosts[i]}" address add "192.0.2.$((i + 1))/24" dev cable
    ip -n "${hosts[i]}" link set cable up
    ip -n "${hosts[i]}" link set lo up
  done
  eventually cable_is_up
  cat >"$scratch/on-host" <<'END'
#!/bin/sh
host=$1
shift
exec ip netns exec "$host" unshare -u sh -c "hostname $host; $*"
END
  chmod +x "$scratch/on-host"
}

# on_two_hosts PES_ON_EACH SETTINGS PROGRAM...
on_two_hosts() {
  "$scratch/on-host" "${hosts[0]}" "$2" timeout 60 bin/oshrun -n $((2 * $1)) --mca plm_rsh_agent "$scratch/on-host" \
    --host "${hosts[0]}:$1,${hosts[1]}:$1" "${@:3}" 2>&1
}

# UCX tells hosts apart by the kernel's boot id, and would go through the memory that the namespaces share.
apart='UCX_TLS=tcp,self'

bytes_on_cable() { ip netns exec "${hosts[0]}" cat /sys/class/net/cable/statistics/tx_bytes; }

check_the_data_between_two_hosts_crosses_the_cable() {
  needs cpu ofi ucx
  local transport before words=1000000
  make_two_hosts
  for transport in ofi ucx; do
    before=$(bytes_on_cable)
    [[ $(on_two_hosts 1 "$apart KSHMEM_TRANSPORT=$transport" cpu/examples/ring $words 2) == *'matches the one-PE run'* ]]
    echo "$transport: $(($(bytes_on_cable) - before)) bytes"
    (($(bytes_on_cable) - before >= 4 * words))
  done
}

check_jacobi_runs_on_two_hosts_with_two_pes_each() {
  needs cpu ofi ucx
  local transport output
  make_two_hosts
  for transport in ofi ucx; do
    output=$(on_two_hosts 2 "$apart KSHMEM_TRANSPORT=$transport SHMEM_DEBUG=1 KSHMEM_TRACE=$scratch/trace" cpu/examples/jacobi 301 12) || true
    echo "$output"
    [[ $output == *'PE 3: transport: '*cable* && $output == *'each step'*matches*persistent*matches* ]]
  done
  read_trace "$scratch/trace.2"
  (($(spans finished) == 1 && $(spans 'PE 3 | host | shmem_finalize') == 1 && $(spans 'PE 0') == 0))
}

check_a_cut_link_is_reported_and_the_job_goes_on_when_it_is_back() {
  needs cpu transport
  make_two_hosts
  on_two_hosts 1 KSHMEM_PATIENCE=1 cpu/test/programs/absence traffic late >"$scratch/log" &
  eventually grep -q 'trouble at' "$scratch/log"
  ip -n "${hosts[1]}" link set cable down
  eventually grep -q 'PE 0: shmem_long_atomic_fetch_inc: has waited 1 s for an answer from PE 1, .*cut off' "$scratch/log"
  ip -n "${hosts[1]}" link set cable up
  wait $!
  grep -q 'the wait has ended' "$scratch/log"
}
