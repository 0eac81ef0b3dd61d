# shellcheck shell=bash disable=SC2154 # table.sh defines the variables
# The part of table.sh for remote calls, and for jobs whose PEs differ.
for path in direct shm nodes-of-1; do suite remote_calls $path 3; done

# mixed NAME SETTINGS STATUS PATTERN FIRST_PROGRAM PES SECOND_PROGRAM: one PE has a GPU, and the others have none.
mixed() {
  local first second
  read -ra first <<<"$5"
  read -ra second <<<"$7"
  job "mixed/$1" 1 "$2" "$3" "$4" "${first[@]}" : -n "$6" --no-gpu timeout --foreground -s KILL 120 "${second[@]}"
}
one=host/test/programs/host/mixed other=host/test/programs/host/mixed-second
if [[ $platform == cpu ]]; then side=40; else side=1024; fi
right=$(printf "offload: PE %d: 6 of 6 products of $side x $side are right\n" 1 2 3)
for path in one-node nodes-of-1; do
  mixed "offload/$path" "${way[$path]:-}" 0 "$right" "$examples/offload/server $side" 3 "host/examples/offload/client $side 6"
  mixed "host/$path" "${way[$path]:-}" 0 'all 5 cases passed' $one 2 $other
done
mixed bench "${way[nodes-of-1]}" 0 '^launches with 16 MiB of input +[0-9.]+ GB/s' host/bench-calls 1 host/bench-calls

if [[ $platform == cuda ]]; then
  failed_call='call: the function or its kernel has failed'
  mixed trap '' 1 "^first $failed_call"$'\n'"^second $failed_call"$'\nwarning: PE 0: "fault", called by PE 1: ' \
    "$programs/cuda/trap" 1 "$programs/cuda/trap"
fi
[[ $platform == cpu ]] || return 0

for path in one-node nodes-of-1; do
  mixed "variable/$path" "${way[$path]:-}" 1 \
    'error: PE 2: shmem_long_p: address .* is a global variable, and PE 0 runs another executable' "$one variable" 2 "$other variable"
done
if [[ -n ${KSHMEM_TEST_ARM:-} ]]; then
  arm="qemu-aarch64 -L $KSHMEM_TEST_ARM/root $KSHMEM_TEST_ARM/$one"
  for transport in ofi:tcp auto; do
    mixed "arm/$transport" KSHMEM_TRANSPORT=$transport 0 $'PE 0 is on x86_64\nPE 1 is on aarch64\nall 5 cases passed' $one 1 "$arm"
  done
  mixed arm/long-double '' 1 'error: .*long double' "$one long-double" 1 "$arm long-double"
  mixed arm/char '' 1 'the PEs disagree: PE 0 is in shmem_char_max_reduce' "$one char" 1 "$arm char"
elif [[ ${globs[0]} == @(\*|mixed/*) ]]; then
  echo 'skipped mixed/arm/*: KSHMEM_TEST_ARM does not name a build for aarch64, as .ci/arm makes one'
fi
mixed sizes '' 1 'the PEs disagree: PE 0 is in shmemx_malloc_gpu of' "$examples/offload/server 8" 1 'host/examples/offload/client 9'
job mixed/no-server 2 '' 1 'multiply: that PE has registered no function of that name' host/examples/offload/client 8
