# shellcheck shell=bash disable=SC2154,SC2317 # `checks` defines the variables, and calls these by name
# The checks of kshmem-check's options and report. The jobs check/* run it on each path.

# report_has EXPRESSION: in Python, of the report `r`.
report_has() {
  python3 -c "import json, sys; r = json.load(open(sys.argv[1])); sys.exit(not ($1))" "$scratch/a \"b\".json"
}

check_the_self_test_writes_its_report_and_flags_slow_routes() {
  needs cpu
  export KSHMEM_PLATFORM=cpu KSHMEM_PATH=direct
  bin/kshmem-check --seconds 0.1 --least=1e6 -o "$scratch/a \"b\".json" >"$scratch/out"
  grep -q '^SLOW: PE 1 with PE 0, direct over shared memory: .* at least 1e+06 were asked for' "$scratch/out"
  grep -q '^kshmem-check on 2 PEs: passed, but some routes are slow' "$scratch/out"
  report_has 'r["format"] == 1 and r["verdict"] == "slow" and r["emulated"] and r["info"]["job"]["PEs"] == "2"'
  report_has '[(p["from"], p["to"], p["slow"]) for p in r["pairs"]] == [(0, 1, True), (1, 0, True)]'
  report_has 'all(t["rounds"] >= 5 and t["errors"] == 0 for p in r["pairs"] for t in p["trials"].values())'
}

check_the_self_test_refuses_bad_options() {
  needs cpu
  export KSHMEM_PLATFORM=cpu
  local status output cause words
  while IFS='|' read -r cause words; do
    status=0
    # shellcheck disable=SC2086 # they are separate words
    output=$(bin/kshmem-check $words 2>&1 </dev/null) || status=$?
    [[ $status == 2 && $output == *"$cause"* ]] || { echo "ended with $status: $output"; false; }
  done <<END
takes a number above 0|--seconds 1min
unknown option --fences|--fences
name another file with -o|-o /dev/null/report
END
}
