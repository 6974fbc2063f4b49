#!/usr/bin/env bash
# Takes the place of python for a program written for TensorFlow 1.
# See --help and docs/old-programs/legacy.md.
set -euo pipefail
run="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/run.sh"
exec "$run" estimator_trainer_legacy "$@"
