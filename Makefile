# Each target installs what it needs beyond Go and a C compiler. `make help` lists them.

PYTHON ?= python3
DOPPLERNB ?= bin/dopplernb
GENERATE ?= bin/generate
WITH_TOOLS := scripts/with-tools.sh

# Set-up steps share .venv and the package manager, and tests share the GPU.
.NOTPARALLEL:
.PHONY: build library dist run lab generate format lint test test-full bench bench-cpu help bin/dopplernb bin/generate \
	setup setup-lint setup-jupyter setup-xla setup-vulkan setup-rust setup-peers

build: bin/dopplernb ## build bin/dopplernb and, where there is Rust, the current WebGPU runtime beside it
	@scripts/build-library.sh --optional bin

library: setup-rust ## build that runtime, getting Rust if need be
	@scripts/build-library.sh bin

bin/dopplernb:
	go build -o $@ ./cmd/dopplernb

bin/generate:
	go build -o $@ ./benchmarks/generate

run: bin/dopplernb ## run the tour, with no Python, Rust or GPU
	bin/dopplernb run notebooks/01-tour.ipynb

# go:embed needs its Go files beside the notebooks, so JupyterLab is told not to list them.
lab: build setup-jupyter setup-xla ## open the notebooks in JupyterLab; LAB_FLAGS go to it
	@scripts/setup-vulkan.sh || echo "set-up: going on with no Vulkan driver, which only the notebooks on GPU kernels need" >&2
	bin/dopplernb install --prefix .venv
	$(WITH_TOOLS) jupyter lab notebooks --LabApp.default_url=/lab/tree/01-tour.ipynb \
		--ContentsManager.hide_globs='notebooks*.go' --ContentsManager.hide_globs=__pycache__ \
		$(if $(filter 0,$(shell id -u)),--allow-root) $(LAB_FLAGS)

dist: setup-rust ## build a release archive in dist/
	@scripts/dist.sh

generate: ## write the generated Go files again
	go generate ./...

format: setup-lint ## format the Go, Rust, Python and JavaScript sources
	go fmt ./...
	scripts/cargo.sh fmt
	.venv/bin/ruff check --quiet --select I --fix
	.venv/bin/ruff format --quiet
	.tools/bin/biome check --write

# mypy takes the types of Jupyter's client from .venv.
lint: setup-lint setup-jupyter ## gofmt, go vet, golangci-lint, rustfmt, clippy, ruff, mypy, Biome and tsc
	scripts/lint.sh

test: setup lint bin/dopplernb library ## lint, then run the Go tests and the tests with real Jupyter clients
	scripts/test.sh

test-full: export DOPPLERNB_TEST_FULL = 1
test-full: setup-jupyter setup-peers test ## the same, with the heavy sizes, the release's notebooks, transformers and llama.cpp

bench: $(patsubst bin/dopplernb,build,$(DOPPLERNB)) $(GENERATE) ## compare speed with llama.cpp and PyTorch on a GPU; see benchmarks/README.md
	$(PYTHON) benchmarks/compare.py --dopplernb $(DOPPLERNB) --generate $(GENERATE) $(BENCH_FLAGS)

bench-cpu: $(DOPPLERNB) ## the same on the processor, with llama.cpp's native build in LLAMA_BENCH
	$(PYTHON) benchmarks/compare.py --dopplernb $(DOPPLERNB) --backend cpu --llama-device none \
		--llama-bench $(or $(LLAMA_BENCH),llama-bench) --rows 'smollm2-135m/*' 'studies-cpu/*' $(BENCH_FLAGS)

setup: setup-lint setup-jupyter setup-xla setup-vulkan ## install all that the tests need, and run nothing
	@scripts/setup-chromium.sh

setup-lint: setup-rust
	@scripts/setup-golangci-lint.sh
	@scripts/setup-javascript.sh
	@scripts/setup-python.sh scripts/requirements-lint.txt

setup-jupyter:
	@scripts/setup-python.sh tests/requirements.txt

setup-xla:
	@scripts/setup-python.sh scripts/requirements-xla.txt

setup-vulkan:
	@scripts/setup-vulkan.sh

setup-rust:
	@scripts/setup-rust.sh

setup-peers:
	@scripts/setup-peers.sh

help: ## list these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' Makefile
