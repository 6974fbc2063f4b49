#!/usr/bin/env bash
# Scores each new checkpoint of a run. See --help and docs/training/commands.md.
set -euo pipefail
run="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/run.sh"
exec "$run" onsets_frames_transcription_train --mode=eval "$@"
