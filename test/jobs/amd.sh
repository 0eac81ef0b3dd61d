# shellcheck shell=bash disable=SC2154 # table.sh defines the variables
# The part of table.sh that stands in for AMD's GPUs: warps in lock step, and the HIP plug-in on a fake runtime.
step='KSHMEM_CPU_LOCK_STEP=on KSHMEM_CPU_WARP=64'
for path in direct shm; do suite wavefronts $path 2 '' "$step"; done
share_a_lock='shmem_set_lock in a kernel: [0-9]+ lanes of one wavefront ask for the lock'
if [[ $platform == hip && -e /dev/kfd ]]; then
  job wavefronts/naive-lock 2 '' 1 "$share_a_lock" "$programs/wavefronts" naive-lock
  return
fi
for mistake in naive-lock naive-wait; do job wavefronts/$mistake/independent 2 '' 0 'got away' "$programs/wavefronts" $mistake; done
[[ $platform == cpu ]] || return 0

job wavefronts/naive-lock 2 "$step" 1 "$share_a_lock" "$programs/wavefronts" naive-lock
job wavefronts/naive-wait 1 "$step KSHMEM_TIMEOUT=1" 1 'shmem_long_wait_until in a kernel: has waited 1 s' "$programs/wavefronts" naive-wait
for program in transfers atomics ordering collectives plans; do suite $program nodes-of-2 3 lock-step "$step"; done

if [[ ! -e host/fake-hip/kshmem_cpu.so ]]; then
  [[ ${globs[0]} != @(\*|fake-hip/*) ]] || echo 'skipped fake-hip/*: this build has no HIP, or make check has not built the fake'
  return
fi
# on_hip NAME PES SETTINGS STATUS PATTERN PROGRAM [ARGUMENT...]
on_hip() {
  job "fake-hip/$1" "$2" "LD_LIBRARY_PATH=$PWD/host/fake-hip KSHMEM_CPU_MULTIPROCESSORS=6 $3" "$4" "$5"$'\nnever BREACH' "${@:6}"
}
# Two PEs share the first GPU's six compute units. Each leaves one to the proxy, and the tests' grids need two.
on_hip share 3 '' 0 '^ +multiprocessors +2$' bin/kshmem-info
ended=$'\nfake HIP: GPU 0, [1-9]\nfake HIP: GPU 1, [1-9]\nnever coarse-grained'
for program in atomics ordering collectives plans remote_calls; do
  on_hip "$program/nodes-of-2" 3 "${way[nodes-of-2]}" 0 "cases passed$ended" "$programs/$program"
done
on_hip jacobi/direct 2 "${way[direct]} $step" 0 "persistent.*$matches$ended" "$examples/jacobi" "${grid[@]}"
on_hip growth 2 '' 0 "cases passed$ended" "$programs/transfers" the_gpu_heap_grows_and_keeps_what_it_held copies_go_between_any_two_spaces
on_hip registered 2 "KSHMEM_PATH=proxy KSHMEM_TRANSPORT=ofi:cxi KSHMEM_REGISTER=on $fake" 0 "$matches"$'\ncopies, flushed' "$examples/ring" 300000 2
on_hip rocm-6 2 "${way[direct]} FAKE_HIP_VERSION=60300000" 0 "$matches"$'\nonce warning: .*only coarse-grained' "$examples/ring"
on_hip stall 1 'FAKE_HIP_STALL=hipGetDeviceProperties KSHMEM_PATIENCE=1' 0 "has waited 1 s for the GPU's driver"$'\n'"$matches" "$examples/ring"
# A shuffled job goes by proxy from the start, so it would never meet these refusals.
on_hip pcie 2 'KSHMEM_SHUFFLE=off FAKE_HIP_LINK=pcie' 0 "$matches"$'\nthe two GPUs has no atomics; the proxy takes over' "$examples/ring"
for call in hipMemExportToShareableHandle hipMemImportFromShareableHandle hipDeviceGetByPCIBusId; do
  on_hip "failing/$call" 2 "KSHMEM_SHUFFLE=off FAKE_HIP_FAIL=$call" 0 "$matches"$'\nthe proxy takes over' "$examples/ring"
done
for call in hipGetDeviceCount hipStreamCreateWithPriority hipHostRegister hipMemAddressReserve hipMemCreate hipMemMap hipMemSetAccess \
  hipMemcpyAsync hipMemsetAsync hipStreamWriteValue64; do
  on_hip "failing/$call" 1 "${way[shm]} FAKE_HIP_FAIL=$call" 1 "error: .*$call failed: as told" "$examples/ring"
done
