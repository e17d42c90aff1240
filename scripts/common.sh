# shellcheck shell=bash
# What the set-up scripts share. Sourcing it moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Downloads are kept outside the checkout, each under its version, so that a fresh clone reuses them.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/dopplernb-tools
# Where Debian packages are unpacked for a user who may not install them.
unpacked=$cache/debian

# The current WebGPU runtime: its Rust crate, and the name of the file that is built from it.
runtime_crate=engine/internal/backend/webgpu/gpu/library
runtime_library=libdopplernb_wgpu.so
[[ $(uname) != Darwin ]] || runtime_library=libdopplernb_wgpu.dylib
rust_version=$(awk -F '"' '/^rust-version/ { print $2 }' $runtime_crate/Cargo.toml)
cargo_target=${CARGO_TARGET_DIR:-$cache/cargo-target}
[[ $cargo_target == /* ]] || cargo_target=$PWD/$cargo_target

say() { echo "set-up: $*" >&2; }
fail() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

# use_rust: puts first on PATH the toolchain that setup-rust.sh had to install, if any.
use_rust() { [[ ! -d .tools/rust/bin ]] || PATH=$PWD/.tools/rust/bin:$PATH; }

has_rust() {
	local found
	found=$(cargo --version 2>/dev/null | awk '{ print $2 }') || return
	printf '%s\n' "$rust_version" "$found" | sort -CV
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1) && return
	printf '%s\n' "$output" >&2
	say "this failed: $*"
	return 1
}

# from_conda_forge FOLDER PACKAGE...: fails where there is no micromamba, or no such build for this platform.
from_conda_forge() {
	local folder=$1
	shift
	[[ -e $folder/complete ]] && return
	have micromamba || return
	say "installing $* from conda-forge"
	rm -rf "$folder"
	quietly micromamba create --yes --prefix "$folder" --override-channels --channel conda-forge "$@" &&
		touch "$folder/complete"
}

# sudo may ask for a password only when someone is there to type it.
can_be_root() {
	((EUID == 0)) || { have sudo && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }; }
}

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# install_packages PACKAGE...: installs Debian packages for the whole machine.
install_packages() {
	if ! have apt-get || ! can_be_root; then
		fail "install these packages (as Debian names them), then try again: $*"
	fi
	say "installing $*"
	quietly as_root apt-get update
	quietly as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$@"
}

# unpack_packages PACKAGE...: unpacks Debian packages, and those of their needs that the machine lacks, under $unpacked.
unpack_packages() {
	local state=$cache/apt package
	local options=(-o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o Debug::NoLocking=true)
	have apt-get || fail "install these packages (as Debian names them), then try again: $*"
	say "unpacking $* under $unpacked, since installing them needs root"
	mkdir -p "$state"/{lists,archives}/partial "$unpacked"
	quietly apt-get "${options[@]}" update
	quietly apt-get "${options[@]}" install --yes --no-install-recommends --download-only --reinstall "$@"
	for package in "$state"/archives/*.deb; do
		dpkg-deb --extract "$package" "$unpacked"
	done
	rm -r "$state"
}

# The search path for the libraries under $unpacked.
unpacked_libraries() {
	local folder
	folder=$unpacked/usr/lib/$(uname -m)-linux-gnu
	echo "$folder:$folder/pulseaudio:$unpacked/lib/$(uname -m)-linux-gnu"
}
