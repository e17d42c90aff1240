#!/usr/bin/env bash
# Usage: record.sh [TREE]
# Writes the data in this folder again, from the release. It needs that commit in git's history, and a Vulkan driver.
# TREE is a folder in which the release is already unpacked.
set -euo pipefail
release=0b71db3

here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if (($#)); then
	tree=$(cd "$1" && pwd)
else
	tree=$scratch/tree
	git -C "$root" archive --prefix=tree/ "$release" | tar -x -C "$scratch"
fi
go build -C "$tree" -o "$scratch/dopplernb" ./cmd/dopplernb
cd "$here"

go run ../internal/record "$tree" "$scratch/dopplernb"

sed -n 's/^\t*{Path: "\([^"]*\)".*/\1/p' \
	"$tree"/internal/{kernel/cell/stdlib,bindings/symbols}/symbols_gen.go >imports.txt

# As an archive they are out of reach of a search and replace, and a shallow clone has them.
git -C "$root" archive --format=tar.gz "$release" notebooks >notebooks.tar.gz

# Run from the release's tree, the program links the release's engine.
mkdir "$scratch/cache"
HF_HUB_CACHE=$scratch/cache "$root/scripts/with-tools.sh" go run -C "$tree" "$here/write_files.go" "$here"
tar -czf cache.tar.gz --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -C "$scratch" cache
