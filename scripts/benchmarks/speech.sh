#!/usr/bin/env bash
# usage: speech.sh DATA. See speech.py, and docs/reference/performance.md.
set -euo pipefail
here="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
exec "$here/../run.sh" python "$here/speech.py" "$@"
