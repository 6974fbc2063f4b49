#!/usr/bin/env bash
# Distils an audio embedding: prepare, train, eval or export.
# See --help and docs/training/distillation.md.
set -euo pipefail
run="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/run.sh"
exec "$run" estimator_trainer_distill "$@"
