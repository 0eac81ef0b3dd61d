# shellcheck shell=bash
# Checks of what oshrun and oshcc make of their command lines. `checks` reads this.
# shellcheck disable=SC2016 # the PEs' shells expand what is in single quotes
: "${scratch:?}" "${sources:?}" "${ring=}" "${output=}"
declare -a hosts # make_two_hosts sets them

# The launcher's command for these arguments.
translated() { KSHMEM_LAUNCHER=$1 bin/oshrun --showme "${@:2}"; }

# An srun that has no PMIx.
pretend_srun() {
  printf '#!/bin/sh\necho none pmi2\n' >"$scratch/srun"
  chmod +x "$scratch/srun"
}

check_oshrun_takes_each_dialects_options_in_any_order_under_each_launcher() {
  needs mpirun hydra
  on_a_private_host
  local launcher options show=(sh -c 'echo "${PWD##*/} $ONE $TWO"')
  mkdir "$scratch/a room"
  for launcher in mpirun mpiexec.hydra; do
    export KSHMEM_LAUNCHER=$launcher
    for options in '-x|ONE=1|-wd|@|--oversubscribe|-x|TWO=2 3|--bind-to|none|-np|2|--map-by|node' \
      '-genv|ONE|1|-ppn|2|-wdir|@|-env|TWO=2 3|-hosts|localhost' \
      '--export=ALL,ONE=1,TWO=2 3|--chdir=@|-N1|-c|2|-t|5|--ntasks=2|--cpu-bind=cores|--'; do
      IFS='|' read -ra options <<<"${options/@/$scratch/a room}"
      ends 0 '' bin/oshrun "${options[@]}" "${show[@]}"
      [[ $output == $'a room 1 2 3\na room 1 2 3' ]]
    done
    ends 0 '1*]*labelled' bin/oshrun -l -n 2 echo labelled
    ends ! '' bin/oshrun --timeout 1 -n 1 sleep 30
    ends 0 '' bin/oshrun -genv ONE all -n 1 -env TWO a "${show[@]}" : -n 1 "${show[@]}" : -x TWO=c -n 1 "${show[@]}"
    [[ $(cut -d ' ' -f 2- <<<"$output" | sort | tr '\n' /) == 'all /all a/all c/' ]]
  done
  unset KSHMEM_LAUNCHER
  ends 0 '' bin/oshrun --report-pid "$scratch/pid" -n 1 true
  [[ -s $scratch/pid ]]
  ends 0 '' bin/oshrun -outfile-pattern "$scratch/out.%r" -n 1 echo "Hydra's"
  [[ $(<"$scratch/out.0") == "Hydra's" ]]
}

check_oshrun_translates_for_srun_and_leaves_other_launchers_their_own_words() {
  pretend_srun
  local srun=$scratch/srun
  [[ $(translated "$srun" -x A=1 -n 4 -ppn 2 --gres gpu:2 x) == *'--mpi=pmi2 --nodes=2 --ntasks-per-node=2 --cpus-per-task=2 --gres gpu:2 env A=1 x' ]]
  [[ $(translated "$srun" -n 3 -hosts 'n[09-10]' x) == *'--nodelist=n09,n09,n10 '* ]]
  [[ $(translated "$srun" -N 2 -n 6 x) == *' --nodes=2 '* ]]
  KSHMEM_LAUNCHER=$srun ends 2 'is an option of Open MPI' bin/oshrun --rank-by core -n 2 x
  KSHMEM_LAUNCHER=$srun ends 2 'use --exclude' bin/oshrun -x 'n[1-2]' -n 2 x
  [[ $(translated echo -n 4 --ppn 2 --depth 7 -l x) == */echo\ '-n 4 --ppn 2 --depth 7 -l x' ]]

  needs mpirun
  export PATH=$scratch:$PATH SLURM_JOB_ID=1 SLURM_JOB_NUM_NODES=3 SLURM_JOB_CPUS_PER_NODE='56(x2),64'
  [[ $(translated '' -n 24 x) == "$srun "*--cpus-per-task=7* ]]
  [[ $(translated '' -N 3 -n 24 x) == "$srun "*--nodes=3* && $(translated '' -N 8 -n 24 x) == *--ntasks-per-node=8* ]]
  [[ $(translated '' -N 2 -n 6 x 2>&1) == *'taken as Open MPI takes it'*--ntasks-per-node=2* ]]
  [[ $(translated '' --mca a b -n 2 x) != "$srun"* && $(SLURM_STEP_ID=0 translated '' -n 2 x) != "$srun"* ]]
}

check_oshrun_reads_host_files_as_people_save_them() {
  needs hydra
  local lines
  for lines in 'a:2\nb:1\n' '\xef\xbb\xbfa:2\r\n\r\nb\r\n' '# ours\n  a slots=2 max_slots=9\nb\tslots = 1 # the spare' \
    'a\na\nb' 'a : 2 binding=core\rb ifhn=b0\r' 'a*2,b' 'a 2\nb 1'; do
    printf %b "$lines" >"$scratch/hosts"
    [[ $(translated mpiexec.hydra -f "$scratch/hosts" -n 3 x) == *'-hosts a:2,b:1 -n 3 x' ]]
  done
  [[ $(translated mpiexec.hydra -H 'a:2, b:1,' -n 5 x) == *'-hosts a:2,b:1,a:2 '* ]]
  [[ $(translated mpiexec.hydra -w a,b -m cyclic -n 3 x) == *'-hosts a:1,b:1,a:1 '* ]]
  printf 'a:2\n\nb:two\n' >"$scratch/hosts"
  ends 2 'hosts, line 3: the count in "b:two"' bin/oshrun -f "$scratch/hosts" -n 3 true
  ends 2 'cannot read the host file' bin/oshrun -f "$scratch/none" -n 3 true
  ends 2 'is no range of hosts' bin/oshrun -w 'n[4-2]' -n 3 true
}

check_each_program_gets_the_jobs_settings_and_its_own_on_other_hosts() {
  needs mpirun hydra
  make_two_hosts
  mkdir "$scratch/venv"
  printf '#!/bin/sh\necho "$1 $(hostname) $KSHMEM_PATIENCE $OWN ${LD_LIBRARY_PATH##*/}"\n' >"$scratch/venv/perl"
  # As ssh does, it passes no variables on.
  printf '#!/bin/sh\n[ "$1" != -x ] || shift\nexec env -i HOME="$HOME" PATH=/usr/sbin:/usr/bin:/bin %s "$@"\n' "$scratch/on-host" >"$scratch/ssh"
  chmod +x "$scratch/venv/perl" "$scratch/ssh"
  printf '%s:1\r\n' "${hosts[1]}" "${hosts[0]}" >"$scratch/hosts"
  local agent
  for agent in "--mca plm_rsh_agent $scratch/ssh" "-launcher ssh -launcher-exec $scratch/ssh -iface cable"; do
    PATH=$scratch/venv:$PATH KSHMEM_PATIENCE=77 ends 0 '' "$scratch/on-host" "${hosts[0]}" bin/oshrun "$agent" \
      -f "$scratch/hosts" -x OWN=1 -n 2 perl first : -hosts "${hosts[1]}" -env OWN 2 -n 1 perl second
    diff <(grep -E '^(first|second)' <<<"$output" | sort) - <<END
first ${hosts[0]} 77 1 .libs
first ${hosts[1]} 77 1 .libs
second ${hosts[1]} 77 2 .libs
END
  done
}

check_oshrun_mistakes_no_path_and_succeeds_only_if_the_program_ran() {
  needs mpirun
  local oshrun=$PWD/bin/oshrun program option
  cd "$scratch" || return
  mkdir lr=0.1 venv
  for program in lr=0.1/train -dashed plain venv/perl; do
    printf '#!/bin/sh\necho "it ran with $*"\n' >"./$program"
    chmod +x "./$program"
  done
  for program in lr=0.1/train -dashed plain; do ends 0 'it ran with -n 3' "$oshrun" -n 1 --no-gpu -- "$program" -n 3; done
  PATH=$scratch/venv:$PATH ends 0 '' "$oshrun" -n 1 sh -c 'perl -v; echo "$PATH"'
  [[ $output == "it ran with -v"$'\n'"$scratch/venv:$PATH" ]]
  ends ! '' "$oshrun" -n 1 --no-gpu lr=0.1/missing
  ends 2 'working folder' "$oshrun" -n 1 -wdir missing true
  for option in -h -V -info --mpi=list; do ends 2 'no program' "$oshrun" -n 1 "$option" ./plain; done
}

check_oshrun_ends_when_many_pes_end_at_once() {
  for _ in 1 2 3; do ends 0 '' bin/oshrun -n 48 true; done
}

check_oshrun_works_under_a_batch_systems_limits() {
  (ulimit -Sn 64 && ends 0 'a ring of 35' bin/oshrun -n 35 "$ring")
  (ulimit -n 48 && ends 2 'the hard limit of ulimit -n is 48' bin/oshrun -n 12 true)
  (ulimit -n 80 && ends 0 '' bin/oshrun -n 12 true)
  (ulimit -f 1000 && ends 0 '' bin/oshrun -n 2 true)
}

# shellcheck disable=SC2046,SC2091 # the output is used as people use it
check_the_output_of_showme_builds_a_program() {
  local wrapper hello=$sources/examples/tutorial/1-hello.c
  $(bin/oshcc --showme -DWORD=1 "$hello" -o "$scratch/whole")
  $(bin/oshcc --showme:command) $(bin/oshcc --showme:compile) -c "$hello" -o "$scratch/parts.o"
  $(bin/oshcc --showme:command) "$scratch/parts.o" -o "$scratch/parts" $(bin/oshcc --showme:link)
  [[ $("$scratch/whole") == 'PE 0 of 1'* && $("$scratch/parts") == 'PE 0 of 1'* ]]
  [[ $(bin/oshcc --showme:compile) != *-l[km]* && $(bin/oshcc --showme:link) != *-I/* ]]
  [[ $(eval "$(KSHMEM_CC='echo' bin/oshcc --showme -c '$(id) ;.c')") == *' $(id) ;.c' ]]
  for wrapper in oshcxx oshCC; do [[ $(bin/$wrapper --showme --gpu cpu a.cu) == "$(bin/oshc++ --showme --gpu=cpu a.cu)" ]]; done
  ends 2 '--showme takes compile, link' bin/oshcc --showme:flags
}

check_oshcc_mistakes_no_options_value_for_a_source_or_an_option() {
  [[ $(bin/oshcc --showme -I kernels.cu a.c -o a.hip -Xlinker -E) == *' -I kernels.cu a.c -o a.hip -Xlinker -E '*-lkshmem* ]]
  mkdir "$scratch/a folder"
  ln -s "$(type -P echo)" "$scratch/a folder/echo"
  [[ $(KSHMEM_CC="$scratch/a folder/echo" bin/oshcc a.c) == -I*a.c*-lkshmem* ]]
}

check_configure_builds_for_the_amd_gpus_that_it_finds() {
  mkdir "$scratch/bin"
  pretend() { printf '#!/bin/sh\n%s\n' "$2" >"$scratch/bin/$1" && chmod +x "$scratch/bin/$1"; }
  found() { "$sources/build-aux/find-amd-gpus" "$scratch/bin/hipcc"; }
  pretend hipcc 'echo "$*" | grep -qv gfx950'
  pretend amdgpu-arch false
  pretend rocm_agent_enumerator 'printf "gfx000\ngfx942\ngfx1201\ngfx942\n"'
  [[ $(found) == 'gfx1201 gfx942' ]]
  pretend rocm_agent_enumerator 'echo gfx000'
  [[ $(found) == 'gfx90a gfx942' ]]
}
