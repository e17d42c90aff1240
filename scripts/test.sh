#!/usr/bin/env bash
# Runs every test, once `make test` has set up and built what they need.
source "$(dirname "$0")/common.sh"

timeout=30m
# At full sizes the kernels' tests take over 20 minutes of processor time on software Vulkan.
[[ ${DOPPLERNB_TEST_FULL:-} == 1 ]] && timeout=90m

# The race detector needs every package compiled again, which takes a third less with no inlining or debug data.
race_tests() { scripts/go-test.sh -timeout $timeout -race -gcflags='all=-l -dwarf=false' ./kernel/...; }

scripts/go-test.sh -timeout $timeout ./...

# Those took the linked WebGPU runtime. The contract suite and the tests of the runtimes' traps also take the other.
webgpu=./engine/internal/backend/webgpu
on_both=$(grep -Eoh '^func Test\w+' $webgpu/{contract,traps}_test.go | cut -d ' ' -f 2 | paste -sd '|' -)
DOPPLERNB_RUNTIME=current scripts/go-test.sh -timeout $timeout $webgpu -run "^($on_both)\$"

# Jupyter's clients leave a core idle, so the race tests, which need no GPU, run beside them.
# The pipe carries nothing: unlike `&`, it lets Ctrl-C reach both, and fails if either does.
race_log=$(mktemp)
trap 'cat "$race_log"; rm "$race_log"' EXIT
race_tests >"$race_log" 2>&1 | scripts/with-tools.sh pytest tests

.venv/bin/python benchmarks/kernel_latency.py --starts 3
