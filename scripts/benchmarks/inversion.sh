#!/usr/bin/env bash
# usage: inversion.sh DATA. See inversion.py, and docs/reference/performance.md.
set -euo pipefail
here="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
exec "$here/../run.sh" python "$here/inversion.py" "$@"
