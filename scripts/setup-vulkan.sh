#!/usr/bin/env bash
# Makes sure that WebGPU has an adapter: the GPU if there is one, else Mesa's software driver, lavapipe.
# The variables that select it go in .tools/vulkan.env, which with-tools.sh reads.
source "$(dirname "$0")/common.sh"

mkdir -p .tools
: >.tools/vulkan.env

has_loader() { [[ $(PATH=$PATH:/sbin:/usr/sbin ldconfig -p) == *libvulkan.so.1* ]]; }
has_gpu() { compgen -G '/dev/dri/renderD*' >/dev/null || [[ -e /dev/nvidiactl ]]; }
has_driver() { compgen -G "/usr/share/vulkan/icd.d/$1*.json" >/dev/null || compgen -G "/etc/vulkan/icd.d/$1*.json" >/dev/null; }

use_driver() { printf 'export VK_ICD_FILENAMES=%q\n' "$1" >>.tools/vulkan.env; }
# shellcheck disable=SC2016 # the variable is expanded when the file is read
use_libraries() { printf 'export LD_LIBRARY_PATH=%q${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\n' "$1" >>.tools/vulkan.env; }

# conda-forge's Mesa is newer than Debian's, about five times as fast, and needs no root.
use_conda_forge() {
	local version=26.2.3
	local folder=$cache/lavapipe-$version
	from_conda_forge "$folder" "mesa-lavapipe=$version" libvulkan-loader || return
	use_driver "$folder"/share/vulkan/icd.d/lvp_icd*.json
	has_loader && return
	# The loader gets a folder to itself, so that conda's other libraries do not shadow the machine's.
	mkdir -p "$folder/loader"
	cp -L "$folder/lib/libvulkan.so.1" "$folder/loader/"
	use_libraries "$folder/loader"
}

use_unpacked() {
	local driver=$unpacked/lavapipe.json
	if [[ ! -e $driver ]]; then
		unpack_packages libvulkan1 mesa-vulkan-drivers
		sed "s|\"/usr/lib/|\"$unpacked/usr/lib/|" "$unpacked"/usr/share/vulkan/icd.d/lvp_icd*.json >"$driver"
	fi
	use_driver "$driver"
	use_libraries "$(unpacked_libraries)"
}

# macOS has Metal, and a driver that the user has named stands.
[[ $(uname) == Darwin || -n ${VK_ICD_FILENAMES:-}${VK_DRIVER_FILES:-} ]] && exit

if has_gpu && has_driver ""; then
	has_loader || install_packages libvulkan1
elif use_conda_forge || { has_loader && has_driver lvp_icd; }; then
	exit
elif can_be_root; then
	install_packages libvulkan1 mesa-vulkan-drivers
else
	use_unpacked
fi
