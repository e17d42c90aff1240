#!/usr/bin/env bash
# Runs every linter, also after one has failed, so that one run shows all there is to mend.
source "$(dirname "$0")/common.sh"

# sources PATTERN: the project's files with such a name, leaving out hidden folders such as .venv.
sources() { find . -name '.?*' -prune -o -name "$1" -print; }

check_gofmt() {
	local unformatted
	unformatted=$(sources '*.go' | xargs gofmt -l) || return
	[[ -z $unformatted ]] || { printf 'not formatted (run make format):\n%s\n' "$unformatted"; return 1; }
}

# The scripts form no package: each folder is its own import root, and so is checked apart.
check_types() {
	local scripts folder status=0
	scripts=$(sources '*.py' | grep -Ev '^\./tests/|/test_[^/]*$') || return
	for folder in $(xargs -n1 dirname <<<"$scripts" | sort -u); do
		grep -E "^$folder/[^/]+$" <<<"$scripts" | xargs .venv/bin/mypy --no-error-summary || status=1
	done
	return $status
}

# The linter's cache holds paths, so one shared with another checkout reports that one's generated files.
export GOLANGCI_LINT_CACHE=$PWD/.tools/lint-cache

failed=()
check() { "${@:2}" || failed+=("$1"); }

check gofmt check_gofmt
check "go vet" go vet ./...
check golangci-lint .tools/bin/golangci-lint run --allow-serial-runners
check rustfmt scripts/cargo.sh fmt --check
# In the release profile it shares the macros and build scripts that building the library compiles.
check clippy scripts/cargo.sh clippy --quiet --release --locked -- --deny warnings
check "ruff check" .venv/bin/ruff check --quiet
check "ruff format" .venv/bin/ruff format --check --quiet
check mypy check_types
check biome .tools/bin/biome check --error-on-warnings
check tsc .tools/bin/tsc --project bindings/internal/figure/web

if ((${#failed[@]})); then
	printf 'lint: %s failed\n' "${failed[@]}" >&2
	exit 1
fi
