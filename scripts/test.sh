#!/usr/bin/env bash
# Runs every test, once `make test` has set up and built what they need.
source "$(dirname "$0")/common.sh"

timeout=30m
# At full sizes the kernels' tests take over 20 minutes of processor time on software Vulkan.
[[ ${DOPPLERNB_TEST_FULL:-} == 1 ]] && timeout=90m

# The race detector needs every package compiled again, which takes a third less with no inlining or debug data.
race_tests() { scripts/go-test.sh -timeout $timeout -race -gcflags='all=-l -dwarf=false' ./kernel/...; }

# The Go tests take the linked WebGPU runtime. The contract suite and the tests of the runtimes' traps also take the other.
current_runtime_tests() {
	local webgpu=./engine/internal/backend/webgpu on_both
	on_both=$(grep -Eoh '^func Test\w+' $webgpu/{contract,traps}_test.go | cut -d ' ' -f 2 | paste -sd '|' -)
	DOPPLERNB_RUNTIME=current scripts/go-test.sh -timeout $timeout $webgpu -run "^($on_both)\$"
}

scripts/go-test.sh -timeout $timeout ./...

# Jupyter's clients leave a core idle, and so does compiling kernels, so the other tests run beside them.
# The pipe carries nothing: unlike `&`, it lets Ctrl-C reach both, and fails if either does.
side_log=$(mktemp)
trap 'cat "$side_log"; rm "$side_log"' EXIT
{ race_tests && current_runtime_tests; } >"$side_log" 2>&1 | scripts/with-tools.sh pytest tests

.venv/bin/python benchmarks/kernel_latency.py --starts 3
