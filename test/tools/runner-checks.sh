# shellcheck shell=bash
# Checks that test/jobs/run fails each job that it should. `checks` reads this.
: "${scratch:?}" "${sources:?}"

# Runs the table on standard input, and sets `status`. The output is in $scratch/out.
run_table() {
  mkdir -p "$scratch/tables"
  cat >"$scratch/tables/only.toml"
  printf '%s\n' '[ways]' '[values]' '[needs.moon]' 'why = "there is no moon"' >"$scratch/common.toml"
  status=0
  "$sources/test/jobs/run" cpu --tables "$scratch" "$@" >"$scratch/out" 2>&1 || status=$?
  cat "$scratch/out"
}
reported() { grep -Eq -- "$1" "$scratch/out"; }

check_the_runner_fails_a_job_for_its_status_output_time_or_leftovers() {
  KSHMEM_TEST_NO_SKIP='' KSHMEM_TEST_TOOL='' KSHMEM_TEST_TIMEOUT=3 run_table -j 4 --junit "$scratch/junit.xml" <<'END'
[[job]]
pes = 2
run = "printf 'one\\033\\n'"
prints = []
rows = [
  { name = "hangs", run = "sleep 60" },
  { name = "stays", pes = 1, run = "sh -c 'setsid sleep 60 <&- >&- 2>&- & sleep 0.2; echo trouble at 1'" },
  { name = "late", run = "echo trouble at 1" },
  { name = "right", prints = ["^one", "never two"] },
  { name = "status", status = [3, 4] },
  { name = "absent", prints = "two" },
  { name = "twice", prints = "once one" },
  { name = "present", prints = "never one" },
  { name = "lacking", needs = "moon" },
]
END
  ((status == 1))
  reported '^FAILED  hangs: it (ended with 137|did not end)'
  reported '^FAILED  stays: it has left process'
  reported '^FAILED  late: it took .* s to end'
  reported '^FAILED  status: it ended with 0, not 3 or 4'
  reported '^FAILED  absent: no line matches /two/'
  reported '^FAILED  twice: 2 lines match'
  reported '^FAILED  present: 2 lines match'
  reported '^skipped lacking: there is no moon'
  reported '^1 passed, 7 failed$'
  python3 -c 'import sys, xml.etree.ElementTree as x; t = x.parse(sys.argv[1])
sys.exit([len(t.findall(".//" + tag)) for tag in ("testcase", "failure", "skipped")] != [9, 7, 1])' "$scratch/junit.xml"
}

check_the_runner_refuses_a_mistaken_table_and_a_forbidden_skip() {
  # refuses LINE CAUSE [GLOB]
  refuses() {
    run_table "${@:3}" < <(printf '%s\n' '[[job]]' 'name = "job"' 'run = "true"' 'pes = 1' 'prints = []' "$1")
    ((status != 0))
    reported "$2"
  }
  refuses 'stauts = 1' 'stauts is no key of a job'
  refuses 'on = "cude"' 'cude is no platform'
  refuses 'way = "pigeon"' 'no pigeon among its ways'
  refuses 'settings = "A={b}"' '\{b\} has no value'
  refuses 'rows = [{}, {}]' 'two jobs are named job'
  refuses '' 'no test on cpu matches jbo' jbo
  KSHMEM_TEST_NO_SKIP=1 refuses 'needs = "moon"' '^FAILED  job: there is no moon'
}
