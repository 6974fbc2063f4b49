#!/usr/bin/env bash
# Inverts an audio embedding: prepare, train, eval or listen.
# See --help and docs/training/inversion.md.
set -euo pipefail
run="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/run.sh"
exec "$run" estimator_trainer_invert "$@"
