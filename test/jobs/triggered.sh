# shellcheck shell=bash disable=SC2154 # table.sh defines the variables
# The part of table.sh for plans and the triggered path.

# plans WAY PES ENGINE_OF_TRANSFERS ENGINE_OF_ATOMICS ENGINE_OF_THE_LAST_OF_MANY
plans() {
  job "plans/$1/$2" "$2" "${way[$1]}" 0 "cases passed
    ^transfers: engine $3
    ^long run: engine $3
    ^updates: engine $4
    ^last of many: engine $5" "$programs/plans"
}
plans direct 3 direct direct direct
plans ucx 2 soft soft soft
plans "${engines[0]}" 2 "${engines[0]}" soft soft
suite plans nodes-of-2 4 '' KSHMEM_TEST_ROUNDS=200

# After warm-up, so the runs are long.
if [[ $platform == cpu ]]; then long=(64 1200) cube=(6 5) ball=(300 20); else long=(8192 2000) cube=(64 200) ball=(256 500); fi
# mostly_triggered NAME SETTINGS ENGINE [COMMAND...]
mostly_triggered() {
  local most="kernels' transfers: .* triggered \\((9[5-9]|100)%"
  job "jacobi/$1/2" 2 "$2 KSHMEM_STATS=1" 0 "persistent.*$matches
    PE 0: $most
    PE 1: $most
    engine $3" "${@:4}" "$examples/jacobi" "${long[@]}"
}
if [[ $platform == cpu ]]; then nature=emulated; else nature='in hardware'; fi
if [[ ${engines[0]} == queue ]]; then
  mostly_triggered queue "${way[queue]}" "queue \\($nature"
  job jacobi/queue/4 4 "${way[queue]}" 0 "persistent.*$matches" "$examples/jacobi" "${grid[@]}"
else
  job plans/misuse/no-queue 2 "${way[queue]}" 1 'KSHMEM_TRIGGER=queue cannot be had: .*Cure: ' "$examples/ring"
fi
job jacobi/soft/2 2 "${way[soft]}" 0 "persistent.*$matches" "$examples/jacobi" "${grid[@]}"
for engine in "${engines[@]}"; do
  job "learning/$engine/2" 2 "${way[$engine]} KSHMEM_STATS=1" 0 $'cases passed\n'"engine $engine .*: [1-9][0-9]{2,} ordinary" \
    "$programs/learning"
done
for program in transfers atomics ordering; do suite $program "${engines[0]}" 2; done

each_drive="by the host.*$matches"$'\n'"by a stream.*$matches"$'\n'"by a kernel.*$matches"
for path in direct shm "${engines[0]}"; do
  job "pingpong/$path/2" 2 "${way[$path]}" 0 "$each_drive" "$examples/pingpong" "${ball[@]}"
  job "halo3d/$path/2" 2 "${way[$path]}" 0 "$each_drive" "$examples/halo3d" "${cube[@]}"
done

# plan_mistake WHAT PATTERN
plan_mistake() { job "plans/misuse/$1" 2 "${way[${engines[0]}]}" 1 "^kshmem: error: PE 1: $2" "$programs/plan_misuse" "$1"; }
plan_mistake fire-freed 'shmemx_plan_fire in a kernel: plan .* uses memory that has been freed'
plan_mistake at-gate 'shmemx_plan_destroy: plan .* is in flight: round 1 .* has its gate been opened'

if [[ $platform == cuda ]]; then
  suite cuda/graphs queue 2
  # stopped WAY CALLS ROUNDS
  stopped() {
    job "stopped/$1/$2" 2 "${way[$1]}" 0 "^PE 0: $3 of 60 rounds while stopped
      ^PE 1: $3 of 60 rounds while stopped" "$programs/cuda/stopped" "$2"
  }
  stopped queue plan 60
  stopped queue puts 60
  stopped shm puts 0
fi
[[ $platform == cpu ]] || return 0

plan_mistake too-many 'shmemx_plan_create: too many plans: a PE can have 64'
plan_mistake too-long 'shmemx_plan_uint64_put: a plan can have 128 operations'
plan_mistake record-freed 'shmemx_plan_uint64_put: .* were they freed'
plan_mistake stream-freed 'shmemx_plan_fire_on_stream: plan .* uses memory that has been freed'
plan_mistake uncommitted 'shmemx_plan_fire in a kernel: plan .* is not committed'
plan_mistake destroyed 'shmemx_plan_fire in a kernel: plan .* or was destroyed'
plan_mistake changed 'shmemx_plan_set_threshold: plan .* is committed, and cannot be changed'
plan_mistake threshold 'shmemx_plan_set_threshold: a threshold of 0 is not valid'
plan_mistake half-arrived 'shmemx_plan_destroy: plan .* is in flight: round 1 has had 1 of its 2 arrivals'
plan_mistake half-freed 'shmem_free: plan .* is in flight: round 1 has had 1 of its 2 arrivals'
job plans/misuse/no-such-engine 2 'KSHMEM_PATH=triggered KSHMEM_TRIGGER=ofi KSHMEM_TRANSPORT=ofi:tcp' 1 \
  'KSHMEM_TRIGGER=ofi cannot be had: the transport has no triggered operations. Cure: ' "$examples/ring"

plans ofi 2 ofi ofi soft
mostly_triggered ofi "${way[ofi]}" 'ofi \(emulated'
job learning/ofi/2 2 "${way[ofi]} KSHMEM_STATS=1" 0 $'cases passed\nengine ofi .*: [1-9][0-9]{2,} ordinary' "$programs/learning"
job halo3d/ofi/2 2 "${way[ofi]}" 0 "$each_drive" "$examples/halo3d" "${cube[@]}"
job halo3d/nodes-of-2/8 8 "${way[nodes-of-2]}" 0 "$each_drive" "$examples/halo3d" 3 3
job tools/info/triggered 2 KSHMEM_PATH=triggered 0 "queue +works: emulated, 6 of the GPU's queues
  ofi +rejected: the transport has no triggered operations
  PE 1 +GPU heap triggered where armed" bin/kshmem-info

# Across nodes and with no other setting, cxi's engine is chosen since it claims to be hardware.
cxi='KSHMEM_NODE_SIZE=1 KSHMEM_TRANSPORT=ofi:cxi'
on_cxi=(env "LD_PRELOAD=$PWD/host/fake-cxi-triggers.so:$PWD/host/fake-fabric.so")
job plans/fake-cxi/2 2 "$cxi" 0 $'cases passed\n^transfers: engine ofi\n^updates: engine soft\n^last of many: engine soft
  [1-9][0-9]{3} doorbells rung, .* [1-9][0-9]+ pieces of work refused' "${on_cxi[@]}" "$programs/plans"
job learning/fake-cxi/2 2 "$cxi" 0 $'cases passed\n[1-9][0-9]{2,} doorbells rung' "${on_cxi[@]}" "$programs/learning"
mostly_triggered fake-cxi "$cxi" 'ofi \(in hardware' "${on_cxi[@]}"

# The fake's counters hold 10,000 of these rounds.
rounds=${KSHMEM_TEST_FIRINGS:-11000} outrun=no_round_is_lost_when_firing_outruns_the_arming
job firings/fake-cxi 2 "$cxi KSHMEM_TEST_ROUNDS=$rounds" 0 $'cases passed\nlong run: engine ofi' "${on_cxi[@]}" "$programs/plans" $outrun
job firings/sockets 2 "${way[ofi]} KSHMEM_TEST_ROUNDS=$rounds" 0 $'cases passed\nlong run: engine ofi' "$programs/plans" $outrun
