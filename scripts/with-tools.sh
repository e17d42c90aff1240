#!/usr/bin/env bash
# Usage: with-tools.sh COMMAND...
# Runs a command with what the set-up scripts installed: .venv, .tools/bin and the Vulkan driver.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

export VIRTUAL_ENV=$root/.venv
export PATH=$VIRTUAL_ENV/bin:$root/.tools/bin:$PATH
if [[ -e $root/.tools/vulkan.env ]]; then
	# shellcheck source=/dev/null
	source "$root/.tools/vulkan.env"
fi
exec "$@"
