#!/usr/bin/env bash
# Puts the pinned golangci-lint in .tools/bin: conda-forge's build if it can be had, since compiling it takes minutes.
source "$(dirname "$0")/common.sh"

version=2.12.2
folder=$cache/golangci-lint-$version

if ! from_conda_forge "$folder" "golangci-lint=$version"; then
	say "building golangci-lint $version"
	GOBIN=$folder/bin quietly go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
	touch "$folder/complete"
fi
mkdir -p .tools/bin
ln -sf "$folder/bin/golangci-lint" .tools/bin/
