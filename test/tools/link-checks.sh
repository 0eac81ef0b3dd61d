# shellcheck shell=bash
# Checks of links that stall, are reset or die. `checks` reads this, after network-checks.sh.
: "${scratch:?}" "${sources:?}"
declare -a hosts

needs_firewall() {
  if unshare -n nft list ruleset 2>/dev/null; then return; fi
  [[ -z ${KSHMEM_TEST_NEEDS_NAMESPACES:-} ]]
  skip 'a firewall in a network namespace needs root and nftables'
}

# The first four seeds show each mix of faults once, and 2 has the most kinds.
with_faulty_links() {
  local seeds='2 1'
  [[ ${KSHMEM_TEST_ALL:-} != long ]] || seeds+=' 0 3'
  seeds=${KSHMEM_TEST_LINK_SEEDS:-$seeds}
  needs_firewall
  # shellcheck disable=SC2086 # they are several words
  unshare -n sh -c 'ip link set lo up && exec "$@"' - python3 "$sources/test/tools/link-faults.py" "$1" $seeds
}

check_random_programs_end_right_or_name_the_link_when_links_fail_over_ofi() {
  needs cpu ofi
  with_faulty_links ofi:tcp
}

check_random_programs_end_right_or_name_the_link_when_links_fail_over_ucx() {
  needs cpu ucx
  with_faulty_links ucx
}

check_a_link_that_stays_cut_ends_the_job() {
  needs cpu ofi
  make_two_hosts
  # The launcher's own connection crosses the cable too, so it comes back once the cause has been said.
  on_two_hosts 1 KSHMEM_LINK_TIMEOUT=2 cpu/test/programs/absence traffic never >"$scratch/log" &
  eventually grep -q 'trouble at' "$scratch/log"
  ip -n "${hosts[1]}" link set cable down
  eventually grep -q 'error: PE 0: shmem_long_atomic_fetch_inc: the link from PE 0 to PE 1 is dead.* for 2 s' "$scratch/log"
  ip -n "${hosts[1]}" link set cable up
  local status=0
  wait $! || status=$?
  ((status == 1))
}

# PE 0 has left, and all others only wait. The put that ends their waits is held up for longer than the watchdog needs.
check_a_put_on_a_stalled_link_is_no_deadlock() {
  needs ofi
  needs_firewall
  make_two_hosts
  local rule='table inet stall { chain in { type filter hook input priority 0; meta length > 3000 drop; }; }'
  local host
  for host in "${hosts[@]}"; do ip -n "$host" link set cable mtu 9000; done
  on_two_hosts 2 KSHMEM_TRANSPORT=ofi:tcp host/test/programs/host/relay "$scratch/go" >"$scratch/log" &
  eventually grep -q 'ready' "$scratch/log"
  ip netns exec "${hosts[1]}" nft "$rule"
  touch "$scratch/go"
  sleep 5
  [[ $(<"$scratch/log") != *arrived* ]]
  ip netns exec "${hosts[1]}" nft flush ruleset
  wait $! || { cat "$scratch/log"; false; }
  (($(grep -c arrived "$scratch/log") == 3))
}
