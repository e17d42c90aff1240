#!/usr/bin/env bash
# Usage: setup-python.sh REQUIREMENTS...
# Makes .venv, and installs each requirements file that has changed since it was last installed.
source "$(dirname "$0")/common.sh"

python=${PYTHON:-python3}

if ! .venv/bin/python -c 'import pip' 2>/dev/null; then
	have "$python" || install_packages python3
	"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
		fail "$python is older than 3.11, which JupyterLab needs; name a newer one in PYTHON"
	"$python" -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
	quietly "$python" -m venv .venv
	# A new Python does not see what was installed for the old one.
	rm -rf .venv/installed
fi

mkdir -p .venv/installed
for requirements in "$@"; do
	installed=.venv/installed/${requirements//\//-}
	cmp -s "$requirements" "$installed" && continue
	say "installing $requirements in .venv"
	quietly .venv/bin/python -m pip install --requirement "$requirements"
	cp "$requirements" "$installed"
done
