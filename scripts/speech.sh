#!/usr/bin/env bash
# Speech to text: train, eval, infer or produce. See --help and docs/training/speech.md.
set -euo pipefail
run="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/run.sh"
exec "$run" estimator_trainer_speech "$@"
