#!/usr/bin/env bash
# Builds dist/dopplernb-VERSION-OS-ARCH.tar.gz: the binary, the manual, the licence and the notices of all that is linked in.
source "$(dirname "$0")/common.sh"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Go stamps the version from the git tag, or from the commit if there is none.
go build -buildvcs=auto -trimpath -ldflags=-s -o "$stage/dopplernb" ./cmd/dopplernb
version=$("$stage/dopplernb" version | awk '{ print $2 }' | tr -cd 'A-Za-z0-9.+-')
name=dopplernb-$version-$(go env GOOS)-$(go env GOARCH)
mkdir -p "$stage/$name" dist
mv "$stage/dopplernb" "$stage/$name"
cp -r README.md LICENSE docs "$stage/$name"

# notice TITLE FOLDER: prints the licence files at the top of a folder, and fails if it has none.
notice() {
	local files
	files=$(find "$2/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' -o -iname 'patents*' \) | sort)
	[[ -n $files ]] || fail "$1 has no licence file in $2"
	printf '\n======== %s\n\n' "$1"
	while read -r file; do cat "$file"; done <<<"$files"
}

{
	cat NOTICE
	notice "$(go env GOVERSION)" "$(go env GOROOT)"
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/dopplernb | sort -u |
		while read -r module folder; do notice "$module" "$folder"; done
} >"$stage/$name/NOTICE"

tar -czf "dist/$name.tar.gz" -C "$stage" "$name"
echo "dist/$name.tar.gz"
