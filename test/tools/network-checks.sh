# shellcheck shell=bash
# Checks of failing set-up calls, and of a job on two hosts. `checks` reads this.
: "${scratch:?}"

check_each_failing_set_up_call_ends_in_a_cause_or_in_staging() {
  local call=1 output ended=0 staged=0
  export KSHMEM_PATH=proxy KSHMEM_TRANSPORT=ofi:cxi
  # The ring is large enough to grow the heap, so that a later chunk fails too.
  for (( ; ; ++call)); do
    output=$(FAKE_FABRIC_FAIL=$call LD_PRELOAD=$PWD/host/fake-fabric.so timeout 60 cpu/examples/ring 1000000 2 2>&1) || true
    echo "$output"
    [[ $output != *BREACH* ]]
    [[ $output == *'fake cxi: failing'* ]] || break
    if [[ $output == *'no transport works. Tried:'*'ofi:cxi: fi_'*' failed: '*'Cure: '* ]]; then
      ended=$((ended + 1))
    else
      [[ $output == *'data is staged: fi_mr_'* && $output == *'matches the one-PE run'* ]]
      staged=$((staged + 1))
    fi
  done
  ((ended >= 12 && staged >= 6))
}

# Two network namespaces with a cable between them are two hosts to mpirun and to kshmem.
check_jacobi_runs_on_two_hosts_with_two_pes_each() {
  local hosts=("kshmem$$a" "kshmem$$b") i transport output
  if ! ip netns add "${hosts[0]}" 2>/dev/null; then
    [[ -z ${KSHMEM_TEST_NEEDS_NAMESPACES:-} ]]
    echo 'SKIPPED: making network namespaces needs root and iproute2'
    return
  fi
  # shellcheck disable=SC2064 # the names are local
  trap "ip netns delete ${hosts[0]}; ip netns delete ${hosts[1]}; rm -rf '$scratch'" EXIT
  ip netns add "${hosts[1]}"
  ip link add cable netns "${hosts[0]}" type veth peer name cable netns "${hosts[1]}"
  for i in 0 1; do
    ip -n "${hosts[i]}" address add "192.0.2.$((i + 1))/24" dev cable
    ip -n "${hosts[i]}" link set cable up
    ip -n "${hosts[i]}" link set lo up
  done
  cat >"$scratch/on-host" <<'END'
#!/bin/sh
host=$1
shift
exec ip netns exec "$host" unshare -u sh -c "hostname $host; $*"
END
  chmod +x "$scratch/on-host"
  for transport in auto ucx; do
    output=$("$scratch/on-host" "${hosts[0]}" KSHMEM_TRANSPORT=$transport SHMEM_DEBUG=1 timeout 60 bin/oshrun -n 4 \
      --mca plm_rsh_agent "$scratch/on-host" --host "${hosts[0]}:2,${hosts[1]}:2" cpu/examples/jacobi 301 12 2>&1) || true
    echo "$output"
    [[ $output == *'PE 3: transport: '*cable* && $output == *'each step'*matches*persistent*matches* ]]
  done
}
