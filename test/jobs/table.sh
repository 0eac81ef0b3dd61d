# shellcheck shell=bash
# Every job that the tests launch, for the platform in $platform. `run` reads this, and defines:
#   job NAME PES SETTINGS STATUS PATTERN PROGRAM [ARGUMENT...]
# The job must end with STATUS, print a match for each line of PATTERN, and leave nothing behind. Among the settings,
# NO_MPS=1 keeps MPS off, and MPIRUN=1 starts it with plain mpirun.
: "${platform:?}"
programs=$platform/test/programs examples=$platform/examples

declare -A way=(
  [direct]='KSHMEM_PATH=direct'
  [shm]='KSHMEM_PATH=proxy KSHMEM_TRANSPORT=ofi:shm'
  [tcp]='KSHMEM_PATH=proxy KSHMEM_TRANSPORT=ofi:tcp'
  [ucx]='KSHMEM_PATH=proxy KSHMEM_TRANSPORT=ucx'
  [ucx-tcp]='KSHMEM_PATH=proxy KSHMEM_TRANSPORT=ucx UCX_TLS=tcp,self'
  [sockets]='KSHMEM_PATH=proxy KSHMEM_TRANSPORT=ofi:sockets'
  [queue]='KSHMEM_PATH=triggered KSHMEM_TRIGGER=queue'
  [ofi]='KSHMEM_PATH=triggered KSHMEM_TRIGGER=ofi KSHMEM_TRANSPORT=ofi:sockets'
  [soft]='KSHMEM_PATH=triggered KSHMEM_TRIGGER=soft'
  [nodes-of-1]='KSHMEM_NODE_SIZE=1 KSHMEM_TRANSPORT=ofi:tcp'
  [nodes-of-2]='KSHMEM_NODE_SIZE=2'
)
# The engines that the platform has within a node, with the best first.
if [[ $platform == hip ]]; then engines=(soft); else engines=(queue soft); fi
# These run programs that other jobs run too, by another way or for longer. `make check` leaves them to CI.
# shellcheck disable=SC2034 # `run` reads it
slow_variants='^(alone/|cycles/direct|probe/host-heap|ordering/.*/shuffled|mixed/bench|remote_calls/shm)|/(fake-efa/2|fake-verbs/2|sockets/2|10|2/registered|2/threads|ofi:sockets)$'
matches='matches the one-PE run'
fake=LD_PRELOAD=$PWD/host/fake-fabric.so

# suite PROGRAM WAY PES [SUFFIX SETTINGS [CASE...]]
suite() { job "${1##*/}/$2/$3${4:+/$4}" "$3" "${way[$2]} ${5:-}" 0 'all [1-9][0-9]* cases passed' "$programs/$1" "${@:6}"; }

if [[ $platform == cpu ]]; then grid=(301 12) table=20000 layer=(9 301 3); else grid=(8192 100) table=1000000 layer=(256 2048 50); fi
for path in direct shm tcp; do
  for pes in 1 2 4; do job "jacobi/$path/$pes" "$pes" "${way[$path]}" 0 "persistent.*$matches" "$examples/jacobi" "${grid[@]}"; done
done
job jacobi/ucx/2 2 "${way[ucx]}" 0 "persistent.*$matches" "$examples/jacobi" "${grid[@]}"
job jacobi/nodes-of-2/4 4 "${way[nodes-of-2]}" 0 "persistent.*$matches" "$examples/jacobi" "${grid[@]}"
for path in direct shm ucx; do
  job "ring/$path/3" 3 "${way[$path]}" 0 "$matches" "$examples/ring" 5001 20
  job "moe/$path/3" 3 "${way[$path]}" 0 "$matches" "$examples/moe" "${layer[@]}"
  job "gups/$path/3" 3 "${way[$path]}" 0 "$matches" "$examples/gups" "$table"
done
job tutorial/hello 3 '' 0 'PE 0 of 3 has heard from PE 2' host/examples/tutorial/1-hello
job tutorial/signal 3 '' 0 'PE 0 has received a sum of 2000' "$examples/tutorial/2-signal"
job tutorial/steps 3 '' 0 'PE 2 has 0 wrong cells' "$examples/tutorial/3-steps"
for path in direct shm "${engines[0]}"; do
  job "tutorial/persistent/$path" 2 "${way[$path]}" 0 'PE 1 has 0 wrong' "$examples/tutorial/4-persistent"
done
job tutorial/persistent/shuffled 3 KSHMEM_SHUFFLE=1 0 'PE 2 has 0 wrong' "$examples/tutorial/4-persistent"

for program in transfers atomics ordering collectives; do
  suite $program direct 3
  suite $program shm 2
  suite $program ucx 2
  suite $program nodes-of-2 4
done
job libraries/share-one-runtime 2 '' 0 'the sum is 111' "$programs/linking/main" "$programs/linking/libsecond.so"

suite nvshmem/families direct 5
suite nvshmem/families shm 2
suite nvshmem/families nodes-of-2 4
job nvshmem/by-mpi/direct 4 '' 0 'both jobs work' "$programs/nvshmem/by_mpi"
job nvshmem/by-mpi/tcp 3 "${way[tcp]}" 0 'both jobs work' "$programs/nvshmem/by_mpi"
# by_id SCENE PES ENDINGS [PATTERN]
by_id() { job "nvshmem/by-id/$1/$2" 1 '' 0 "^endings: $3\\."$'\n'"${4:-}" "$programs/nvshmem/by_id" "$1" "$2"; }
by_id again 3 '3 x 0'

# mistake WHERE WHAT PATTERN
mistake() {
  local call=${3%%:*}
  [[ $1 != kernel ]] || call+=' in a kernel'
  job "misuse/$1/$2" 2 '' 1 "^kshmem: error: PE 1: $call:${3#*:}" "$programs/misuse" "$1" "$2"
}
for where in kernel host; do
  [[ $platform == cpu || $where == kernel ]] || continue
  mistake $where pe 'shmem_long_p: PE 2 is out of range; use 0 to 1'
  mistake $where address 'shmem_long_put: address 0x[0-9a-f]+ is not symmetric'
  job "misuse/$where/exit" 2 '' 7 '' "$programs/misuse" $where exit
  job "misuse/$where/room" 2 '' 0 'returns NULL: asked for 1 PiB, but only [0-9.]+ .iB is free' "$programs/misuse" $where room
  mistake $where length 'shmem_long_put: .* run past the end of symmetric memory'
  mistake $where alignment 'shmem_long_atomic_add: .* is misaligned; it must be a multiple of 8'
  [[ $platform == cpu ]] || continue
  mistake $where negative-pe 'shmem_long_get: PE -1 is out of range'
  mistake $where null 'shmem_putmem: the local buffer is NULL'
  mistake $where team 'shmem_team_sync: the team is SHMEM_TEAM_INVALID'
  mistake $where context 'shmem_ctx_long_p: the context is SHMEM_CTX_INVALID'
  mistake $where stride 'shmem_long_iput: stride 0 is not valid'
  mistake $where comparison 'shmem_long_wait_until: 42 is no comparison'
  mistake $where signal 'shmem_putmem_signal: 42 is no signal operation'
  mistake $where root 'shmem_broadcastmem: root 2 is not in the team'
done

# shellcheck source=test/jobs/triggered.sh
source "$KSHMEM_TEST_SOURCES/jobs/triggered.sh"
# shellcheck source=test/jobs/amd.sh
source "$KSHMEM_TEST_SOURCES/jobs/amd.sh"
# shellcheck source=test/jobs/mixed.sh
source "$KSHMEM_TEST_SOURCES/jobs/mixed.sh"
# shellcheck source=test/jobs/trouble.sh
source "$KSHMEM_TEST_SOURCES/jobs/trouble.sh"

if [[ $platform == cuda ]]; then
  job jacobi/rdc/direct/2 2 "${way[direct]}" 0 "persistent.*$matches" "$examples/jacobi-rdc" 2048
  job jacobi/rdc/shm/2 2 "${way[shm]}" 0 "persistent.*$matches" "$examples/jacobi-rdc" 2048
  suite transfers-rdc direct 2
  suite transfers-rdc shm 2
  suite cuda/graphs direct 2
  suite cuda/graphs shm 2
  suite cuda/driver direct 2
  suite cuda/driver shm 2
  by_id once 2 '2 x 0' '2 PEs share a GPU without MPS'
  # With the whole GPU as its share, a grid leaves no room for the helper kernel.
  whole=CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=100
  suite cuda/blocked shm 2 whole-share $whole
  suite cuda/blocked tcp 2 no-mps NO_MPS=1
  suite cuda/blocked ucx 2 whole-share $whole
  suite cuda/blocked ucx 2 no-mps NO_MPS=1
  # Without MPS two PEs take turns, so these are short.
  for path in tcp ucx; do
    job "jacobi/$path/2/no-mps" 2 "${way[$path]} NO_MPS=1" 0 "persistent.*$matches" "$examples/jacobi" 2048 20
    job "gups/$path/2/no-mps" 2 "${way[$path]} NO_MPS=1" 0 "$matches" "$examples/gups" 100000
  done
  if [[ -n ${KSHMEM_TEST_CUDA_UCX:-} ]]; then
    aware="KSHMEM_PATH=proxy KSHMEM_TRANSPORT=ucx SHMEM_DEBUG=1 UCX_MODULE_DIR=$KSHMEM_TEST_CUDA_UCX/ucx"
    aware+=" LD_LIBRARY_PATH=$KSHMEM_TEST_CUDA_UCX:${LD_LIBRARY_PATH:-}"
    registered=$'\nGPU heap: registered: .* as cuda memory'
    job registered/jacobi/2 2 "$aware KSHMEM_REGISTER=on" 0 "persistent.*$matches$registered" "$examples/jacobi" 8192 20
    job registered/gups/2 2 "$aware KSHMEM_REGISTER=on" 0 "$matches$registered" "$examples/gups" "$table"
    job registered/transfers/2 2 "$aware KSHMEM_REGISTER=on" 0 "cases passed$registered" "$programs/transfers"
    job registered/passed-over/2 2 "$aware" 0 "$matches"$'\nnot registered: with no RDMA NIC' "$examples/gups" "$table"
  elif [[ ${globs[0]:-} != --list ]]; then
    echo 'skipped registered/*: KSHMEM_TEST_CUDA_UCX does not name the library folder of a UCX built with CUDA'
  fi
  one_word=(hosts_a_local_kernel_and_peers_add_to_one_word they_also_do_while_a_waiting_grid_fills_the_gpu)
  suite atomics shm 2 no-mps NO_MPS=1 "${one_word[@]}"
  suite atomics tcp 2 whole-share $whole "${one_word[@]}"
  suite atomics direct 1 '' '' "${one_word[@]}"
  suite ordering direct 1
  suite transfers shm 1
  job warning/no-mps 2 NO_MPS=1 0 '2 PEs share a GPU without MPS' "$examples/ring" 10 2
fi
[[ $platform == cpu ]] || return 0

for program in transfers atomics ordering collectives; do
  suite $program direct 1
  suite $program direct 2 warp-64 KSHMEM_CPU_WARP=64
  suite $program tcp 2 warp-64 KSHMEM_CPU_WARP=64
done
for program in types setup deprecated; do
  for pes in 1 2 3 5 8; do programs=host/test/programs suite host/$program direct $pes; done
  programs=host/test/programs suite host/$program nodes-of-1 3
  programs=host/test/programs suite host/$program nodes-of-2 4
done
programs=host/test/programs suite host/deprecated direct 11

for path in ofi:shm ofi:sockets ucx; do
  for program in types setup deprecated; do
    programs=host/test/programs suite host/$program nodes-of-1 2 $path KSHMEM_TRANSPORT=$path
  done
done
for program in transfers atomics ordering collectives; do
  suite $program sockets 2
  for provider in cxi efa verbs; do
    job "$program/fake-$provider/2" 2 "KSHMEM_PATH=proxy KSHMEM_TRANSPORT=ofi:$provider" 0 \
      $'cases passed\n'"fake $provider: [1-9][0-9]* transfers" env "$fake" "$programs/$program"
  done
done
for program in transfers ordering; do
  job "$program/gdrcopy/2" 2 "${way[shm]} KSHMEM_GDRCOPY=on LD_LIBRARY_PATH=host/gdrcopy" 0 \
    $'cases passed\nfake GDRCopy: [1-9][0-9]+ writes' "$programs/$program"
done
for path in shm tcp ucx-tcp; do suite transfers $path 2 registered KSHMEM_REGISTER=on; done
for path in tcp ucx; do suite transfers $path 2 threads KSHMEM_PROXY_THREADS=3; done
suite ordering ucx 2 registered KSHMEM_REGISTER=on
suite ordering shm 2 threads KSHMEM_PROXY_THREADS=3
job collectives/fake-cxi/nodes-of-2/4 4 'KSHMEM_NODE_SIZE=2 KSHMEM_TRANSPORT=ofi:cxi' 0 \
  $'cases passed\nfake cxi: [1-9][0-9]+ transfers' env "$fake" "$programs/collectives"
for provider in shm tcp sockets; do job contract/$provider 1 '' 0 'contract is kept' test/contract ofi $provider; done
job contract/ucx 1 '' 0 'contract is kept' test/contract ucx ''
job contract/ucx-tcp 1 UCX_TLS=tcp,self 0 'contract is kept' test/contract ucx ''
job contract/fake-cxi 1 '' 0 $'contract is kept\nGPU 3 of interface 2' env "$fake" test/contract ofi cxi rocr
job contract/fake-efa 1 '' 0 $'contract is kept\nGPU 3 of interface 1' env "$fake" test/contract ofi efa cuda
job contract/fake-verbs 1 '' 0 $'contract is kept\nGPU 3 of interface 1' env "$fake" test/contract ofi verbs cuda
job probe/damage-means-staging 2 'KSHMEM_PATH=proxy KSHMEM_TRANSPORT=ofi:efa FAKE_FABRIC_DAMAGE=1' 0 \
  "$matches"$'\ndata is staged: .*trial data arrived damaged' env "$fake" "$examples/ring" 300000 2
job probe/damage-when-forced 2 'KSHMEM_PATH=proxy KSHMEM_TRANSPORT=ofi:efa FAKE_FABRIC_DAMAGE=1 KSHMEM_REGISTER=on' 1 \
  'KSHMEM_REGISTER=on cannot be had: .*damaged. Cure: ' env "$fake" "$examples/ring"
job probe/next-transport 2 'KSHMEM_PATH=proxy FI_PROVIDER=sockets SHMEM_DEBUG=1' 0 "$matches"$'\ntransport: UCX' "$examples/ring"
job probe/none-works 2 'KSHMEM_PATH=proxy FI_PROVIDER=sockets KSHMEM_TRANSPORT=ofi' 1 \
  $'no transport works\nofi:shm: .*Cure: \nofi:tcp: .*Cure: ' "$examples/ring"
job probe/host-heap 2 "${way[nodes-of-1]} KSHMEM_PROXY_THREADS=1 SHMEM_DEBUG=1" 0 $'host heap: registered\nhost 16 MiB puts' host/bench
job probe/no-gdrcopy 1 KSHMEM_GDRCOPY=on 1 'KSHMEM_GDRCOPY=on cannot be had: ' "$examples/ring"

suite collectives direct 5
suite collectives direct 8
# Past the radix of the algorithms, on one level and on two.
wide=(reductions_are_right_at_every_size_and_in_place a_broadcast_reaches_every_member_from_any_root)
suite collectives direct 10 '' '' "${wide[@]}" scans_and_reduce_scatter_give_each_member_its_own
suite collectives nodes-of-1 10 '' '' "${wide[@]}"
suite collectives nodes-of-2 10 '' '' calls_follow_back_to_back_on_two_teams_at_once
mistake stream pe 'shmemx_long_put_on_stream: PE 2 is out of range'
mistake stream address 'shmemx_long_put_on_stream: address 0x[0-9a-f]+ is not symmetric'
by_id again 11 '11 x 0'
by_id stranger 2 '2 x 0 1 x 1' 'nvshmemx_init_attr: the process that made the id turned this one away'
by_id sizes 3 '3 x 1' "the ranks disagree on the job's size: rank . says ., and rank . says ."
by_id twins 2 '2 x 1' 'two processes claim rank 0'
by_id killed 10 '9 x 1 1 x 137' 'PE 9 has ended without finalizing'
by_id exit 10 '10 x 7'
by_id early 1 '1 x 1' 'nvshmem_malloc: called before nvshmem_init'
job misuse/before-init 1 '' 1 'shmem_my_pe: called before shmem_init' "$programs/misuse" host early
job misuse/setting 2 KSHMEM_PATH=fast 1 'KSHMEM_PATH="fast" is not valid; use one of auto, direct, proxy' "$examples/ring"
job misuse/provider 2 KSHMEM_TRANSPORT=ofi:nonesuch 1 'ofi:nonesuch: .*has no provider "nonesuch"' "$examples/ring"
job misuse/direct-across-nodes 2 'KSHMEM_PATH=direct KSHMEM_NODE_SIZE=1' 1 'direct cannot be had: .*on another node' "$examples/ring"
job misuse/example-size 2 '' 2 '"1e3" is not a whole number' "$examples/jacobi" 1e3
job tools/info 4 'KSHMEM_NODE_SIZE=2 KSHMEM_SHUFFLE=off' 0 'PE 2 +GPU heap by proxy over ofi:shm, staged \(it is on another node\)
  ofi:shm +chosen
  ofi:tcp +works
  registered +rejected: with no RDMA NIC.*Cure: ' bin/kshmem-info
job tools/bench 2 '' 0 $'^block put, 1 x 256 +[0-9.]+ GB/s\n^plan, fire to done, 1 MiB' bin/kshmem-bench --brief
job tools/bench/timed 2 '' 0 '^fetch-add by one thread +[0-9.]+ us .* cores +1/1' bin/kshmem-bench --busy 'words: fetch-add by one'
