#!/usr/bin/env bash
# Usage: build-library.sh [--optional] FOLDER
# Builds the current WebGPU runtime into a folder. With --optional, a machine that cannot build it only gets a remark.
source "$(dirname "$0")/common.sh"

optional=false
if [[ $1 == --optional ]]; then
	optional=true
	shift
fi
folder=$1

give_up() {
	$optional || fail "$1"
	say "$1, so going on with only the linked WebGPU runtime; \`make library\` gets a toolchain and builds the other"
	exit
}

use_rust
has_rust || give_up "there is no Rust $rust_version or later"
built=$cargo_target/release/$runtime_library
[[ -e $built ]] || say "building the current WebGPU runtime, which takes a few minutes the first time"
quietly scripts/cargo.sh build --release --locked || give_up "the library did not build"

# A running kernel has the old file mapped, and would crash if that were written over.
mkdir -p "$folder"
cp "$built" "$folder/.$runtime_library"
mv -f "$folder/.$runtime_library" "$folder/$runtime_library"
