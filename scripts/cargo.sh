#!/usr/bin/env bash
# Usage: cargo.sh ARGUMENTS...
# Runs cargo on the current WebGPU runtime's crate, with the toolchain that setup-rust.sh chose, or else the one on PATH.
source "$(dirname "$0")/common.sh"

use_rust
export CARGO_TARGET_DIR=$cargo_target
mkdir -p "$cargo_target"

# Cargo goes by the files' times, so it would take another checkout's later build for this one's.
last_checkout=$cargo_target/last-checkout
if [[ ! -e $last_checkout || $(<"$last_checkout") != "$PWD" ]]; then
	touch "$runtime_crate/src/lib.rs"
	echo "$PWD" >"$last_checkout"
fi

cd "$runtime_crate"
exec cargo "$@"
