# shellcheck shell=bash disable=SC2154,SC2317 # `checks` defines the variables, and calls these by name
# The checks of kshmem-bench compare and report.

saved=$sources/test/tools/results-v1.json

# refused CAUSE ARGUMENT...
refused() {
  local status=0 output
  output=$(bin/kshmem-bench "${@:2}" 2>&1) || status=$?
  [[ $status == 2 && $output == *"$1"* && $output != *Traceback* ]] || { echo "ended with $status: $output"; false; }
}

check_compare_measures_every_mode_and_its_files_redraw_the_same() {
  needs cpu transport
  KSHMEM_PLATFORM=cpu bin/kshmem-bench compare --brief --hosts IDLE -o "$scratch/a b" >"$scratch/table"
  grep -Eq '^round trip, 8 B \(.*\) +idle( +[0-9.,]+\* \[[0-9.]+\]){4}$' "$scratch/table"
  grep -Eq '^token exchange, .* idle( +[0-9.,]+\* \[[0-9.]+\]){4}$' "$scratch/table"
  grep -q 'triggered: engine queue, emulated; .* (EMULATED)' "$scratch/table"
  [[ $(grep -c '<tr class="emulated">' "$scratch/a b.html") == 36 ]]
  bin/kshmem-bench report "$scratch/a b.json" --html "$scratch/again.html" | diff - <(grep -v '^Wrote ' "$scratch/table")
  cmp "$scratch/a b.html" "$scratch/again.html"
  refused 'a b.json exists' compare -o "$scratch/a b"
}

check_compare_measures_gda_where_there_is_a_nic() {
  needs cpu transport mlx5
  KSHMEM_PLATFORM=cpu bin/kshmem-bench compare --brief --hosts idle --modes gda -o "$scratch/out" \
    --launcher "bin/oshrun -n 2 env LD_PRELOAD=$(printf %q "$PWD")/host/fake-mlx5.so" >"$scratch/table"
  grep -q 'gda: by gda; mlx5_0:1, .*kernels ring the doorbells (EMULATED)' "$scratch/table"
  grep -Eq '^token exchange, .* idle +[0-9.,]+\* \[[0-9.]+\]$' "$scratch/table"
}

check_compare_says_why_a_mode_cannot_be_had_and_goes_on() {
  needs cpu transport
  KSHMEM_PLATFORM=cpu KSHMEM_NODE_SIZE=1 bin/kshmem-bench compare --brief --hosts idle --modes 'direct, host-driven' \
    -o "$scratch/out" >"$scratch/table"
  grep -q 'direct: not measured: .*direct cannot be had: .*on another node' "$scratch/table"
  grep -q '^halo step, 1 KiB' "$scratch/table"
  refused '"fast" is not valid; use some of host-driven' compare --modes fast
  refused 'cannot start the launcher no-such-launcher' compare --launcher 'no-such-launcher -n 2' -o "$scratch/none"
  refused 'did not end within 0.2 s' compare --launcher 'sh -c "exec sleep 9"' --timeout 0.2 --modes direct -o "$scratch/none"
  [[ ! -e $scratch/none.json ]]
}

check_rows_of_nccl_are_refused_with_the_cause_where_it_cannot_run() {
  needs cpu
  KSHMEM_PLATFORM=cpu refused '--nccl needs' --nccl
}

check_report_opens_format_1_and_compares_files() {
  sed 's/"median": 20,/"median": 25,/' "$saved" >"$scratch/later.json"
  bin/kshmem-bench report "$saved" "$scratch/later.json" >"$scratch/table"
  grep -Eq '^round trip, 1 KiB .* idle results-v1.json +20.0 \[1.0\] +30.0\* \[0.1\]$' "$scratch/table"
  grep -Eq ' idle later.json +25.0 \+25% \[1.0\]' "$scratch/table"
  grep -q 'direct: not measured: made up' "$scratch/table"
  grep -q 'WRONG DATA' "$scratch/table"
}

check_a_page_keeps_text_as_text_and_needs_no_other_file() {
  sed -E 's/("(work|mode|host|path|unit|failure|date|GPU)": ")/\1<script>\\"\\u001b\\ud800/' "$saved" >"$scratch/<img>.json"
  bin/kshmem-bench report "$scratch/<img>.json" --html "$scratch/page.html" >"$scratch/table"
  grep -q '&lt;script&gt;&quot;' "$scratch/page.html"
  [[ $(grep -Ec '<script|<img|<link|src=|href=|url\(' "$scratch/page.html" || true) == 0 ]]
  [[ $(<"$scratch/table") != *$'\e'* ]]
}

check_report_refuses_a_damaged_file_with_the_cause() {
  damaged() { sed "$1" "$saved" >"$scratch/bad.json" && refused "bad.json: $2" report "$scratch/bad.json"; }
  damaged d 'the file is empty'
  damaged 12q 'it is not JSON, or is cut short'
  damaged 's/"kshmem-bench"/"other"/' 'it was not written by kshmem-bench compare'
  damaged 's/"version": 1/"version": 2/' 'it has format version 2'
  damaged 's/"median": 20/"median": NaN/' 'runs[0].rows[0].median is not a number'
  damaged 's/"median": 20/"median": 2000/' 'runs[0].rows[0].median does not lie between'
  damaged 's/"emulated": true/"emulated": "no"/' 'runs[1].emulated is not true or false'
  damaged 's/"rows"/"lines"/' 'runs[0].rows is missing'
  refused 'cannot read' report "$scratch/absent.json"
  cp "$saved" "$scratch/kept.json"
  refused 'holds results' report "$scratch/kept.json" --html "$scratch/kept.json" --force
  cmp "$saved" "$scratch/kept.json"
}
