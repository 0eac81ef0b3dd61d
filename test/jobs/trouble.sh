# shellcheck shell=bash disable=SC2154 # table.sh defines the variables
# The part of table.sh for jobs that would hang or go wrong in silence. Those named trouble/* mostly sleep.
error='^kshmem: error: PE [0-9]+:' warning='^kshmem: warning: (PE [0-9]+: )?'

# discord WHERE WHAT CALL_OF_THE_OTHERS CALL_OF_THE_LAST [WAY]
discord() {
  job "trouble/discord/$1/$2${5:+/$5}" 3 "${5:+${way[$5]}}" 1 \
    "$error .*the PEs disagree: PE [01] is in $3.*, and PE 2 is in $4" "$programs/discord" "$1" "$2"
}
declare -A broadcast=([host]=shmem_broadcastmem [kernel]=shmemx_broadcastmem_block [stream]=shmemx_broadcastmem_on_stream)
declare -A barrier=([host]=shmem_barrier_all [kernel]=shmemx_barrier_all_block [stream]=shmemx_barrier_all_on_stream)
for where in host kernel stream; do
  [[ $platform == cpu || $where != host ]] || continue
  call=${broadcast[$where]}
  discord $where call "$call of 8 bytes from root 0" "${barrier[$where]}"
  discord $where root "$call of 4096 bytes from root 0" "$call of 4096 bytes from root 1"
  discord $where count "$call of 8 bytes" "$call of 12 bytes"
  discord $where large-count "$call of 1048576 bytes" "$call of 2097152 bytes"
  discord $where skip "${barrier[$where]}" shmem_finalize
done
discord kernel count "${broadcast[kernel]} of 8 bytes" "${broadcast[kernel]} of 12 bytes" nodes-of-1
discord host growth 'shmemx_malloc_gpu of 100 bytes' 'shmemx_malloc_gpu of 104857600 bytes'

# absence WAIT DEED STATUS PATTERN [WAY SETTINGS [PES_FROM_AN_ID]]
absence() {
  local name=trouble/absence/$1/$2${5:+/$5}
  if (($# < 7)); then
    job "$name" 3 "${6:-}" "$3" "$4" "$programs/absence" "$1" "$2"
  else
    job "$name" 1 "$6" 0 "$4"$'\n'"^endings: $3\\." "$programs/absence" "$1" "$2" "$7"
  fi
}
left='PE 2 is in exit \(without finalize\)' gone='PE 2 has ended without finalizing'
one_cause="once $error"
# Whether the launcher or another PE is the first to see a death is a matter of chance, and so is the status.
died='rank 2 .*(signal 9|Killed)|Exit code: +137|'$gone
for wait in host-word kernel-word kernel-barrier; do
  absence $wait killed '1|137' "$died"
  absence $wait return 1 "$error .*$left"$'\n'"$one_cause"
  absence $wait fail 3 "$error exit: the program ends with status 3 before finalize"$'\n'"$one_cause"
done
absence stream-word finalize 1 "$error shmemx_long_wait_until_on_stream in a kernel: PE 2 is in shmem_finalize, while"
absence kernel-word killed '1|137' "$died"$'\nnever error: .*(proxy|libfabric)' shm "${way[shm]}"
absence kernel-word launcher 137 "($error|^oshrun:) the job ends: the launcher has gone" shm "${way[shm]}"
absence kernel-word finalize '3 x 1' "$error .*PE 2 is in shmem_finalize"$'\n'"$one_cause" by-id '' 3
absence kernel-word killed '2 x 1 1 x 137' "$gone"$'\n'"$one_cause" by-id '' 3
for path in direct shm; do absence none all-return 0 'never kshmem: ' $path "${way[$path]}"; done

goes_on=$'. It goes on waiting\nthe wait has ended' soon=KSHMEM_PATIENCE=1
word='the 8-byte word at 0x[0-9a-f]+ to be >= 7; it holds 0'
absence kernel-word late 0 "once PE 1: shmem_long_wait_until in a kernel: has waited 1 s for $word$goes_on" '' $soon
absence kernel-barrier late 0 \
  "once PE 1: shmemx_barrier_all_block in a kernel: has waited 1 s .*PE 2 is not waiting in the library$goes_on" '' $soon
absence kernel-word never 1 "$error shmem_long_wait_until in a kernel: has waited 1.5 s for $word. That is KSHMEM_TIMEOUT" \
  '' KSHMEM_TIMEOUT=1.5

# random WAY PES SEED [SUFFIX SETTINGS]
random() {
  job "random/$1/$2${4:+/$4}" "$2" "${way[$1]:-} ${5:-}" 0 '^random: [0-9]+ rounds match' "$programs/random/program" "$3" 25 \
    "${KSHMEM_TEST_SOAK:-0}"
}
random direct 3 1
random shm 2 2
random ucx 2 3
random nodes-of-2 4 4
random "${engines[0]}" 2 5
random auto 3 6 shuffled KSHMEM_SHUFFLE=6
random nodes-of-1 2 7 shuffled KSHMEM_SHUFFLE=7

for where in host kernel; do
  for need in fence source get; do
    job "shuffle/$where/$need/with" 2 KSHMEM_SHUFFLE=1 0 'the data was right' "$programs/unordered" $where $need with
    job "shuffle/$where/$need/without" 2 KSHMEM_SHUFFLE=1 3 'the data was stale' "$programs/unordered" $where $need without
  done
done
suite ordering nodes-of-2 3 shuffled KSHMEM_SHUFFLE=2

# stats WAY HOST_COUNTS KERNEL_COUNTS, in which N stands for each count
stats() {
  job "stats/$1" 2 "${way[$1]} KSHMEM_STATS=1 KSHMEM_SHUFFLE=off" 0 "^kshmem: stats: PE 1: host's transfers: $2
    PE 1: kernels' transfers: ${3/N/1}
    PE 1: kernels' words: ${3/N/1}
    PE 1: kernels' bytes: ${3/N/408}" "$programs/observed"
}
stats direct '3 direct, 1 by proxy' 'N direct, 0 by proxy'
stats nodes-of-1 '0 direct, 4 by proxy' '0 direct, N by proxy'

if [[ $platform != cpu ]]; then
  job cycles/direct 2 '' 0 '^cycles: ' "$programs/cycles" "${KSHMEM_TEST_CYCLES:-30}"
  return
fi
# For ThreadSanitizer, which sees only one process.
for path in direct shm ucx queue; do
  job "alone/$path" 1 "${way[$path]}" 0 '^random: [0-9]+ rounds match' "$programs/random/program" 8 10
done
job alone/shuffled 1 "${way[tcp]} KSHMEM_SHUFFLE=8 KSHMEM_PROXY_THREADS=2" 0 '^random: [0-9]+ rounds match' "$programs/random/program" 9 10
job alone/plans 1 "${way[queue]} KSHMEM_TEST_ROUNDS=200" 0 'cases passed' "$programs/plans" \
  every_scope_fires_and_the_payload_is_read_then atomics_take_effect_once_a_round many_threads_fire_one_plan_without_waiting \
  no_round_is_lost_when_firing_outruns_the_arming rounds_that_were_armed_and_never_fired_write_nothing

# Shuffling would open a transport, and libfabric's shm keeps 280 bytes for each endpoint that it has ever had.
job cycles/direct 2 KSHMEM_SHUFFLE=off 0 '^cycles: 1000' "$programs/cycles" 1000
job cycles/ucx 2 "${way[ucx]}" 0 '^cycles: ' "$programs/cycles" "${KSHMEM_TEST_CYCLES:-20}"
job cycles/shm 2 "${way[shm]}" 0 '^cycles: ' "$programs/cycles" "${KSHMEM_TEST_CYCLES:-20}"

discord host size 'shmem_malloc of 100 bytes' 'shmem_malloc of 200 bytes'
discord host size 'shmem_malloc of 100 bytes' 'shmem_malloc of 200 bytes' nodes-of-1
discord host heap 'shmem_malloc of 100 bytes' 'shmemx_malloc_gpu of 100 bytes'
discord host block 'shmem_free of the block at offset [0-9]+' 'shmem_free of the block at offset'
discord host team 'shmem_broadcastmem of 8 bytes from root 0' 'shmem_broadcastmem .* on the team 4 of PEs 0, 1 and 2'
discord host set 'shmem_broadcast32 of 8 bytes' 'shmem_broadcast32 of 12 bytes .* active set'
job trouble/discord/host/twice 3 '' 1 "$error shmem_free: .* was it freed already" "$programs/discord" host twice

absence host-barrier return 1 "$error .*PE [01] is in shmem_barrier_all, and $left"$'\n'"$one_cause"
absence host-barrier quit 1 "$gone|rank 2 .*exiting improperly|process rank 2 with"
absence host-word finalize 1 "$error shmem_long_wait_until: PE 2 is in shmem_finalize, while PE . waits for $word" nodes-of-1 "${way[nodes-of-1]}"
for path in nodes-of-1 ucx-tcp; do
  absence traffic killed '1|137' "$died"$'\nnever error: .*(proxy|atomic_fetch_inc)' $path "${way[$path]} KSHMEM_NODE_SIZE=1"
done
absence traffic killed '2 x 1 1 x 137' "$gone"$'\nnever error: .*(proxy|atomic_fetch_inc)' by-id "${way[nodes-of-1]}" 3
absence host-barrier launcher 137 "$error the job ends: the launcher has gone"
absence kernel-barrier killed '1|137' "$died" mpirun MPIRUN=1
absence kernel-barrier return 1 "$error .*$left" mpirun MPIRUN=1
absence kernel-barrier launcher 137 "$error the job ends: the launcher has gone" mpirun MPIRUN=1
absence host-barrier return '3 x 1' "$error .*$left"$'\n'"$one_cause" by-id '' 3
absence none all-return 0 'never kshmem: ' nodes-of-1 "${way[nodes-of-1]}"
job trouble/by-mpi/killed 3 MPIRUN=1 '1|137' "$died" "$programs/nvshmem/by_mpi" killed
job trouble/by-mpi/launcher 3 MPIRUN=1 137 'trouble at' "$programs/nvshmem/by_mpi" launcher

absence host-word late 0 "once PE 1: shmem_long_wait_until: has waited 1 s for $word$goes_on" '' $soon
absence host-barrier late 0 "once PE 1: shmem_barrier_all: has waited 1 s .*PE 2 is not waiting in the library$goes_on" \
  nodes-of-1 "$soon ${way[nodes-of-1]}"
absence lock late 0 "once PE 1: shmem_set_lock: has waited 1 s for the lock at .*$goes_on" '' $soon
absence init late 0 "${warning}shmem_init: has waited 1 s for the other PEs to come to the same call$goes_on" '' $soon
absence init never 1 '^kshmem: error: .*shmem_init: has waited 1 s .*That is KSHMEM_TIMEOUT' '' KSHMEM_TIMEOUT=1
absence host-word never 1 "$error shmem_long_wait_until: has waited 1 s for $word. That is KSHMEM_TIMEOUT" '' KSHMEM_TIMEOUT=1s
absence kernel-traffic stopped 1 "$error a put, get or atomic: has waited 3 s for (an answer from PE 2|this PE's operations)" \
  ofi "${way[ofi]} KSHMEM_TIMEOUT=3 KSHMEM_SHUFFLE=off"

job misuse/misspelt 2 'KSHMEM_TIMOUT=5 KSHMEM_BANANA=1' 0 "once ${warning}KSHMEM_TIMOUT is no setting.*did you mean KSHMEM_TIMEOUT
  once KSHMEM_BANANA is no setting.*man kshmem" "$programs/observed"
