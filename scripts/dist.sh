#!/usr/bin/env bash
# Builds dist/dopplernb-VERSION-OS-ARCH.tar.gz: the binary, the current WebGPU runtime, the manual, the examples,
# the source and the licences of all that is linked in.
source "$(dirname "$0")/common.sh"

binding=$(go list -m -f '{{.Path}}@{{.Version}}' github.com/cogentcore/webgpu)
grep -qF "$binding," NOTICE-wgpu || fail "NOTICE-wgpu is not for $binding: run scripts/wgpu_notices.py"
lock=$(cksum <$runtime_crate/Cargo.lock | cut -d ' ' -f 1)
grep -qF "checksum is $lock." $runtime_crate/NOTICE || fail "$runtime_crate/NOTICE is not for its Cargo.lock: run scripts/wgpu_notices.py"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Go stamps the version from the git tag, or from the commit if there is none.
go build -buildvcs=auto -trimpath -ldflags=-s -o "$stage/dopplernb" ./cmd/dopplernb
version=$("$stage/dopplernb" version | awk '{ print $2 }' | tr -cd 'A-Za-z0-9.+-')
name=dopplernb-$version-$(go env GOOS)-$(go env GOARCH)
mkdir -p "$stage/$name" dist
mv "$stage/dopplernb" "$stage/$name"
scripts/build-library.sh "$stage/$name"
cp $runtime_crate/NOTICE "$stage/$name/NOTICE-wgpu-current"
cp -r README.md LICENSE NOTICE-wgpu docs "$stage/$name"
# The manual's links into the source have to follow it.
for page in docs/*.md; do
	sed -E 's#\]\(\.\./(benchmarks|engine|presets|wgsl)/#](../source/\1/#g' "$page" >"$stage/$name/$page"
done
"$stage/$name/dopplernb" examples "$stage/$name/notebooks" >/dev/null
mkdir "$stage/$name/tools"
cp tools/*.py tools/*.js "$stage/$name/tools"
# `dopplernb build` compiles this.
mkdir "$stage/$name/source"
git ls-files -z -- . ':!docs' ':!tests' ':!*_test.go' ':!*/testdata/*' |
	tar -c --null -T - | tar -x -C "$stage/$name/source"

# notice TITLE FOLDER: prints a module's licence files, and fails if it has none.
notice() {
	local files file
	files=$(find "$2/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' -o -iname 'patents*' \) | sort)
	[[ -n $files ]] || fail "$1 has no licence file in $2"
	printf '\n======== %s\n\n' "$1"
	while read -r file; do cat "$file"; done <<<"$files"
	case $1 in
	github.com/golang/freetype@*) iconv -f ISO-8859-1 -t UTF-8 "$2/licenses/ftl.txt" ;;
	github.com/dlclark/regexp2/*) cat "$2/internal/unicodegen/UNICODE-LICENSE.txt" ;;
	golang.org/x/image@*) cat "$2/font/gofont/ttfs/README" ;;
	esac
}

{
	cat NOTICE
	notice "$(go env GOVERSION)" "$(go env GOROOT)"
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/dopplernb | sort -u |
		while read -r module folder; do notice "$module" "$folder"; done
} >"$stage/$name/NOTICE"

tar -czf "dist/$name.tar.gz" -C "$stage" "$name"
echo "dist/$name.tar.gz"
