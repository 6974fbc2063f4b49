#!/usr/bin/env bash
# Trains a model, or with no arguments runs the demo. See --help and docs/training/commands.md.
set -euo pipefail
run="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/run.sh"
[[ $# -gt 0 ]] || exec "$run" onsets_frames_transcription_demo
exec "$run" onsets_frames_transcription_train --mode=train "$@"
