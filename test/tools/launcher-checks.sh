# shellcheck shell=bash
# Checks that jobs start under each real launcher, and under none. `checks` reads this.
# shellcheck disable=SC2016 # the PEs' shells expand what is in single quotes
: "${scratch:?}" "${sources:?}"
declare -a hosts # make_two_hosts sets them
ring=$PWD/host/test/programs/host/launched

# ends STATUS PATTERN COMMAND...: the output is left in `output`. A status of ! is any failure but a timeout.
ends() {
  local status=0
  # The input never ends: Hydra dies of SIGPIPE if it passes that on to a job that is already over.
  output=$(timeout -k 2 60 "${@:3}" 2>&1 <> <(:)) || status=$?
  # shellcheck disable=SC2053 # it is a pattern
  if [[ $output == *$2* && ($status == "$1" || ($1 == ! && $status != @(0|124))) ]]; then return; fi
  printf '%s\nended with status %s, and was to end with %s and print "%s":\n%s\n' "${*:3}" "$status" "$1" "$2" "$output"
  false
}

# Runs the calling check again on a host of its own, which has only loopback and whose processes all end with it.
on_a_private_host() {
  if [[ -v KSHMEM_TEST_PRIVATE_HOST ]]; then ip link set lo up; return; fi
  local unshare=(unshare --net --uts --pid --mount-proc --kill-child)
  if ! "${unshare[@]}" ip link set lo up 2>/dev/null; then
    [[ -z ${KSHMEM_TEST_NEEDS_NAMESPACES:-} ]]
    skip 'making namespaces needs root and iproute2'
  fi
  KSHMEM_TEST_PRIVATE_HOST=1 "${unshare[@]}" "$0" "${FUNCNAME[1]#check_}" || exit
  exit
}

# The fences are counted between the library and PMIx, with every PE as a node and all channels open.
check_init_and_finalize_take_three_fences_of_the_launcher() {
  needs cpu ofi
  cat >"$scratch/count.c" <<'END'
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
int PMIx_Fence(void* who, size_t many, void* how, size_t ways) {
  fputs("a fence\n", stderr);
  return ((int (*)(void*, size_t, void*, size_t))dlsym(RTLD_NEXT, "PMIx_Fence"))(who, many, how, ways);
}
END
  cc -shared -fPIC "$scratch/count.c" -o "$scratch/count.so" -ldl
  KSHMEM_NODE_SIZE=1 ends 0 matches bin/oshrun -n 1 -x "LD_PRELOAD=$scratch/count.so" cpu/examples/ring : -n 1 cpu/examples/ring
  (($(grep -c 'a fence' <<<"$output") == 3))
  # The tree has three levels.
  SHMEM_DEBUG=1 ends 0 'PE 10: bootstrap: PMIx; 3 rounds through*run 2: a ring of 11' bin/oshrun -n 11 "$ring" again grow
}

check_pes_that_cannot_connect_to_each_other_start_through_the_launcher() {
  needs ofi
  make_two_hosts
  output=$(on_two_hosts 2 'SHMEM_DEBUG=1 KSHMEM_CHANNELS=0' "$ring" grow)
  [[ $output == *'3 rounds through'* && $output == *'a ring of 4'* && $output != *'cannot connect'* ]]
  output=$(on_two_hosts 2 'KSHMEM_ID_INTERFACE=lo KSHMEM_CHANNELS=0' "$ring" grow)
  [[ $output == *'note: the PEs cannot connect to each other'*KSHMEM_ID_INTERFACE* && $output == *'a ring of 4'* ]]
}

check_a_job_runs_under_hydra() {
  needs hydra
  on_a_private_host
  SHMEM_DEBUG=1 ends 0 'bootstrap: PMI-1*run 2: a ring of 4' mpiexec.hydra -n 4 "$ring" again grow
  ends 0 'a ring of 3' mpiexec.hydra -pmi-port -n 1 "$ring" : -n 2 "$ring"
  ends 7 '' mpiexec.hydra -n 4 "$ring" exit
  ends ! '' mpiexec.hydra -n 4 "$ring" die
  ends ! 'PMI_FD=99 is not a connection' mpiexec.hydra -n 2 env PMI_FD=99 "$ring"
  # As in an allocation, where srun has started Hydra's daemons.
  ends 0 'a ring of 2' env PMIX_NAMESPACE=slurm.pmix.7.0 mpiexec.hydra -n 2 "$ring"
}

# Its argument is the order of the calls: m and M for MPI's init and finalize, s and S for OpenSHMEM's, and h to hide
# the launcher's PMIx.
build_hybrid() {
  cat >"$scratch/hybrid.c" <<'END'
#include <mpi.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char** argv) {
  int pes = 0, ranks = 0, one = 1;
  for (const char* step = argv[1]; *step; ++step) {
    if (*step == 'm') MPI_Init(&argc, &argv), MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (*step == 'M') MPI_Finalize();
    if (*step == 's') shmem_init(), pes = shmem_n_pes();
    if (*step == 'S') shmem_finalize();
    if (*step == 'h') unsetenv("PMIX_NAMESPACE");
  }
  printf("%d PEs, %d ranks\n", pes, ranks);
}
END
  # shellcheck disable=SC2046 # the flags are separate words
  $(bin/oshcc --showme:command) "$scratch/hybrid.c" -o "$scratch/hybrid" $(bin/oshcc --showme:compile) $(bin/oshcc --showme:link) \
    $("$1" -show | cut -d ' ' -f 2-)
}

check_mpich_and_kshmem_share_hydras_connection() {
  needs hydra mpich
  on_a_private_host
  build_hybrid mpicc.mpich
  local order
  for order in msSM smMS; do ends 0 '3 PEs, 3 ranks' mpiexec.hydra -n 3 "$scratch/hybrid" $order; done
}

check_shmem_init_falls_back_to_mpi() {
  needs mpi mpirun
  on_a_private_host
  build_hybrid mpicc
  export SHMEM_DEBUG=1
  ends 0 'bootstrap: MPI*3 PEs, 3 ranks' bin/oshrun -n 3 "$scratch/hybrid" mhsSM
  KSHMEM_BOOTSTRAP=MPI ends 0 'bootstrap: MPI*run 2: a ring of 3' bin/oshrun -n 3 "$ring" again
}

check_one_of_many_processes_never_runs_alone() {
  on_a_private_host
  local sign
  for sign in WORLD_SIZE=2 FLUX_JOB_SIZE=3 SLURM_STEP_NUM_TASKS=4 PALS_RANKID=5; do
    ends 1 "one of many ($sign)*offers no PMIx" env "$sign" "$ring"
  done
  ends 0 'a ring of 3' env TORCHELASTIC_RUN_ID=x RANK=0 WORLD_SIZE=1 bin/oshrun -n 3 "$ring"
  ends 0 'a ring of 1' env WORLD_SIZE=2 KSHMEM_BOOTSTRAP=none "$ring"
  ends 0 'a ring of 1' env WORLD_SIZE=1 RANK=0 MASTER_ADDR=localhost MASTER_PORT=29500 "$ring"
  ends 0 'a ring of 1' env SLURM_NTASKS=4 SLURM_PROCID=0 RANK=3 "$ring" # a batch script
  export MASTER_ADDR=localhost MASTER_PORT=29500 WORLD_SIZE=2
  ends 1 'RANK is not set' "$ring"
  RANK=2 ends 1 'RANK=2 does not fit a job of WORLD_SIZE=2' "$ring"
  RANK=0 MASTER_PORT=http ends 1 'MASTER_PORT="http" is not valid' "$ring"
  RANK=0 MASTER_ADDR=localhost:29500 ends 1 'MASTER_ADDR must be*with no port' "$ring"
  RANK=0 MASTER_ADDR=192.0.2.9 ends 1 "MASTER_ADDR must be an address of rank 0's host" "$ring"
}

listeners() { ss -Hltn | awk '{ print $4 }' | sort | xargs; }
listens_at() { [[ " $(listeners) " == *" $1 "* ]]; }

# rank N ARGUMENTS...: starts that rank of the ring, and adds it to `ranks`.
rank() {
  RANK=$1 timeout 60 "$ring" "${@:2}" >>"$scratch/log" 2>&1 <&0 &
  ranks+=($!)
}

ranks_end_well() {
  local one
  for one in "${ranks[@]}"; do wait "$one" || { cat "$scratch/log"; false; }; done
  ranks=()
}

check_a_rendezvous_by_address_keeps_to_its_own_port_and_job() {
  on_a_private_host
  local ranks=() n
  # PyTorch's store has MASTER_PORT, and another service has the first of our ports. Neither may be sent anything.
  python3 -c 'import select, socket, sys
sockets = [socket.create_server(("127.0.0.1", port)) for port in (29500, 30500)]
servers = list(sockets)
while True:
    for one in select.select(sockets, [], [])[0]:
        if one in servers: sockets.append(one.accept()[0])
        elif data := one.recv(99): print(data, flush=True)
        else: sockets.remove(one)' >"$scratch/overheard" &
  eventually listens_at 127.0.0.1:30500
  export MASTER_ADDR=' 127.0.0.1' MASTER_PORT=$'29500\r' WORLD_SIZE=4 KSHMEM_JOB_ID=ours
  rank 3
  rank 0
  eventually listens_at 127.0.0.1:30501
  [[ $(listeners | tr ' ' '\n' | cut -d : -f 1 | sort -u) == 127.0.0.1 ]]
  RANK=1 KSHMEM_JOB_ID=theirs ends 1 'belongs to another job' "$ring" &
  ranks+=($!)
  RANK=0 KSHMEM_JOB_ID=theirs ends 1 'another process already waits as rank 0' "$ring"
  wait "${ranks[-1]}"
  unset 'ranks[-1]'
  rank 2
  rank 1
  ranks_end_well
  grep -q 'a ring of 4' "$scratch/log"
  [[ ! -s $scratch/overheard ]]

  # Nothing listens once the job has started, and it can start again.
  export MASTER_PORT=29600 WORLD_SIZE=10
  mkfifo "$scratch/input"
  exec 3<>"$scratch/input"
  for n in {9..0}; do rank "$n" again hold <&3; done
  eventually grep -q holding "$scratch/log"
  [[ $(listeners) == '127.0.0.1:29500 127.0.0.1:30500' ]]
  printf '\n\n' >&3
  ranks_end_well
  grep -q 'run 2: a ring of 10' "$scratch/log"
}

check_a_rendezvous_of_one_host_needs_no_network() {
  on_a_private_host
  local ranks=() n status=0
  ip link set lo down
  export MASTER_ADDR=localhost MASTER_PORT=29500 WORLD_SIZE=3 LOCAL_WORLD_SIZE=3
  # torchrun's workers inherit the variables of the launcher that has started torchrun.
  for n in 0 1 2; do TORCHELASTIC_RUN_ID=none PMIX_NAMESPACE=outer rank $n again; done
  ranks_end_well
  grep -q 'run 2: a ring of 3' "$scratch/log"
  for n in 1 2; do rank $n exit; done
  RANK=0 ends 7 '' "$ring" exit
  wait "${ranks[0]}" || status=$?
  ((status == 7))
}

check_a_rendezvous_by_address_joins_two_hosts() {
  needs ofi
  make_two_hosts
  local n ranks=()
  for n in 0 1 2 3; do
    "$scratch/on-host" "${hosts[n / 2]}" "RANK=$n WORLD_SIZE=4 LOCAL_WORLD_SIZE=2 MASTER_ADDR=192.0.2.1 MASTER_PORT=65000" \
      KSHMEM_CHANNELS=0 timeout 60 "${ring@Q}" >>"$scratch/log" 2>&1 &
    ranks+=($!)
  done
  ranks_end_well
  grep -q 'a ring of 4' "$scratch/log"
}

check_a_job_runs_under_torchrun() {
  needs torchrun
  on_a_private_host
  local torchrun=("$KSHMEM_TEST_TORCHRUN" --no-python --master-addr 127.0.0.1)
  ends 0 'run 2: a ring of 4' "${torchrun[@]}" --nproc-per-node 4 "$ring" again
  ends 0 '' "${torchrun[@]}" --nnodes 2 --node-rank 1 --nproc-per-node 2 "$ring" &
  ends 0 'a ring of 4' "${torchrun[@]}" --nnodes 2 --node-rank 0 --nproc-per-node 2 "$ring"
  wait $!
}

# A controller and two nodes of 4 cores, a and b, on a private host. Nobody else can reach them, so they need no keys.
start_slurm() {
  local node
  export SLURM_CONF=$scratch/slurm.conf PATH=$PATH:/usr/sbin
  hostname localhost
  ip address add 127.0.0.2/8 dev lo # with only 127.0.0.1, the resolver tells Slurm that there is no IPv4
  cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation=$scratch
SlurmctldPidFile=$scratch/controller.pid
SlurmdPidFile=$scratch/%n.pid
SlurmdSpoolDir=$scratch/%n
TmpFS=$scratch/%n
MailProg=/bin/true
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
KillWait=1
NodeName=a NodeHostname=a NodeAddr=127.0.0.1 Port=6820 CPUs=4
NodeName=b NodeHostname=b NodeAddr=127.0.0.1 Port=6821 CPUs=4
PartitionName=all Nodes=ALL Default=YES
END
  slurmctld -D >"$scratch/controller.log" 2>&1 &
  for node in a b; do
    mkdir "$scratch/$node"
    unshare --uts sh -c "hostname $node; exec slurmd -D -N $node" >"$scratch/$node.log" 2>&1 &
  done
  for _ in {1..30}; do
    if slurm_is_idle; then return; fi
    sleep 0.3
  done
  cat "$scratch"/*.log
  false
}

slurm_is_idle() { [[ $(timeout 2 sinfo -h -o '%D %t' 2>&1) == '2 idle' ]]; }

check_a_job_runs_under_slurm() {
  needs slurm ofi
  on_a_private_host
  start_slurm
  export KSHMEM_CHANNELS=0
  SHMEM_DEBUG=1 ends 0 'bootstrap: PMI-1*run 2: a ring of 4' srun --mpi=pmi2 -N 2 -n 4 "$ring" again
  SHMEM_DEBUG=1 KSHMEM_BOOTSTRAP=pmi2 ends 0 'bootstrap: PMI-2*a ring of 4' srun --mpi=pmi2 -N 2 -n 4 "$ring" grow
  ends ! '' srun --mpi=pmi2 -N 2 -n 4 "$ring" exit
  MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 ends 0 'a ring of 3' srun --mpi=none -N 2 -n 3 "$ring"
  ends ! 'offers no PMIx or PMI' srun --mpi=none -n 2 "$ring"
  [[ $output != *'a ring'* ]]
}

check_oshrun_uses_srun_in_an_allocation() {
  needs slurm ofi
  on_a_private_host
  start_slurm
  cat >"$scratch/script" <<'END'
set -ex
places() { bin/oshrun "$@" | sort | xargs; }
where=(sh -c 'echo $SLURM_PROCID$(hostname)$OWN')
[[ $(bin/oshrun -n 4 printenv SLURM_CPUS_PER_TASK | sort -u) == 2 ]]
[[ $(places -ppn 1 -np 2 "${where[@]}") == '0a 1b' ]]
[[ $(places --host b:2,a -n 3 "${where[@]}") == '0b 1b 2a' ]]
[[ $(places -n 9 "${where[@]}") == 0a*8b ]]
[[ $(places -H a -x OWN=+ -n 1 "${where[@]}" : -H b -env OWN '$(id)' -n 2 "${where[@]}") == '0a+ 1b$(id) 2b$(id)' ]]
[[ $(KSHMEM_CHANNELS=0 bin/oshrun --mpi=pmi2 -n 1 "$1" : -n 3 "$1") == *'a ring of 4' ]]
[[ $(KSHMEM_CHANNELS=0 bin/oshrun --nodes 1 -n 4 "$1") == *'a ring of 4' ]]
END
  ends 0 '' salloc -N 2 -n 8 bash "$scratch/script" "$ring"
}
