#!/usr/bin/env bash
# usage: distillation.sh DATA. See distillation.py, and docs/reference/performance.md.
set -euo pipefail
here="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
exec "$here/../run.sh" python "$here/distillation.py" "$@"
