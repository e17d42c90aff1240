#!/usr/bin/env bash
# Usage: go-test.sh ARGUMENTS...
# Runs `go test` with the Vulkan driver and the XLA plug-in, and has them compile quickly.
source "$(dirname "$0")/common.sh"

# The tests run each of many hundred kernels on a few rows, so optimising one costs far more than it saves.
# The notebooks, and the tests at full sizes, leave both compilers as users have them.
if [[ ${DOPPLERNB_TEST_FULL:-} != 1 ]]; then
	export GALLIVM_PERF=nopt # lavapipe's
	xla_flags=(--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true)
	# XLA aborts at a flag that it does not know, so these are only for the pinned plug-in.
	if [[ -z ${DOPPLERNB_XLA_PLUGIN:-} && ! -e /dev/nvidiactl && ! -e /dev/dxg ]]; then
		xla_flags+=(--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1)
	fi
	export XLA_FLAGS="${xla_flags[*]} ${XLA_FLAGS:-}"
fi

# The full tests fail without the programs that setup-peers.sh installs, unless these variables name others.
if [[ ${DOPPLERNB_TEST_FULL:-} == 1 ]]; then
	[[ ! -e .tools/torch ]] || export DOPPLERNB_TEST_PYTHON=${DOPPLERNB_TEST_PYTHON:-$PWD/.tools/torch/bin/python}
	[[ ! -e .tools/llama.cpp ]] || export DOPPLERNB_TEST_LLAMA_CPP=${DOPPLERNB_TEST_LLAMA_CPP:-$PWD/.tools/llama.cpp/bin}
fi

# Tests take the linked WebGPU runtime unless they ask for the current one, through internal/gputest, or this names it.
export DOPPLERNB_RUNTIME=${DOPPLERNB_RUNTIME:-linked}
if [[ $DOPPLERNB_RUNTIME == current ]]; then
	export DOPPLERNB_RUNTIME_LIBRARY=${DOPPLERNB_RUNTIME_LIBRARY:-$PWD/bin/$runtime_library}
fi

# lint.sh runs all of vet, and the part that `go test` runs would read every dependency again.
exec scripts/with-tools.sh go test -vet=off "$@"
