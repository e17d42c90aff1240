#!/usr/bin/env bash
# Makes sure of a Rust toolchain that can build and lint the current WebGPU runtime: the machine's own if it will do.
# Any other is linked as .tools/rust, where use_rust looks.
source "$(dirname "$0")/common.sh"

version=1.95.0

is_complete() { has_rust && cargo clippy --version &>/dev/null && cargo fmt --version &>/dev/null; }

link() {
	mkdir -p .tools
	ln -sfn "$1" .tools/rust
}

use_conda_forge() { from_conda_forge "$cache/rust-$version" "rust=$version" && link "$cache/rust-$version"; }

# It adds a toolchain, and leaves the user's default as it is.
use_rustup() {
	have rustup || return
	say "installing Rust $version with rustup"
	quietly rustup toolchain install --no-self-update --profile minimal --component clippy,rustfmt "$version" &&
		link "$(rustup run "$version" rustc --print sysroot)"
}

# Debian keeps a recent Rust under these names, for its browsers. They would displace its older one.
use_debian() {
	have apt-get && ! have rustc && can_be_root &&
		(install_packages rustc-web cargo-web rust-web-clippy rustfmt-web)
}

use_rust
is_complete && exit
use_conda_forge || use_rustup || use_debian || true
use_rust
is_complete || fail "install Rust $rust_version or later with clippy and rustfmt, as https://rustup.rs does, then try again"
