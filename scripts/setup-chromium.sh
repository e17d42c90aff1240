#!/usr/bin/env bash
# Makes sure that `chromium` is on with-tools.sh's PATH, for the tests that drive JupyterLab.
source "$(dirname "$0")/common.sh"

# write_launcher PROGRAM [VARIABLE=VALUE...]
write_launcher() {
	mkdir -p .tools/bin
	printf '#!/usr/bin/env bash\nexec env %s"$@"\n' "$(printf '%q ' "${@:2}" "$1")" >.tools/bin/chromium
	chmod +x .tools/bin/chromium
}

have chromium && exit

for browser in chromium-browser google-chrome "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
	if have "$browser"; then
		write_launcher "$(command -v "$browser")"
		exit
	fi
done

packages=(chromium fonts-dejavu-core)
if can_be_root; then
	install_packages "${packages[@]}"
	exit
fi

fonts=$unpacked/fonts.conf
if [[ ! -e $fonts ]]; then
	unpack_packages "${packages[@]}"
	echo "<fontconfig><dir>$unpacked/usr/share/fonts</dir><cachedir>$unpacked/font-cache</cachedir></fontconfig>" >"$fonts"
fi
write_launcher "$unpacked/usr/lib/chromium/chromium" "LD_LIBRARY_PATH=$(unpacked_libraries)" "FONTCONFIG_FILE=$fonts"
