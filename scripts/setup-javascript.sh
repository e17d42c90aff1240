#!/usr/bin/env bash
# Puts the pinned Biome and TypeScript in .tools/bin, to lint the displays' script and to check its types.
source "$(dirname "$0")/common.sh"

biome=2.6.12
typescript=5.9.3
folder=$cache/biome-$biome-typescript-$typescript

if ! have npm; then
	if from_conda_forge "$cache/nodejs-22" nodejs=22; then
		PATH=$cache/nodejs-22/bin:$PATH
	else
		install_packages nodejs npm
	fi
fi

# Neither needs any package but its makers' own, so these versions pin everything.
if [[ ! -e $folder/complete ]]; then
	say "installing Biome $biome and TypeScript $typescript"
	quietly npm install --prefix "$folder" --ignore-scripts "@biomejs/biome@$biome" "typescript@$typescript"
	touch "$folder/complete"
fi

mkdir -p .tools/bin
for tool in biome tsc; do
	printf '#!/usr/bin/env bash\nexec %q %q "$@"\n' \
		"$(command -v node)" "$folder/node_modules/.bin/$tool" >.tools/bin/$tool
	chmod +x .tools/bin/$tool
done
