#!/usr/bin/env bash
# Scores one checkpoint. See --help and docs/training/commands.md.
set -euo pipefail
run="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/run.sh"
exec "$run" onsets_frames_transcription_train --mode=test "$@"
