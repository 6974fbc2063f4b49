#!/usr/bin/env bash
# Scores any system's transcriptions. See --help and docs/transcribing/scoring.md.
set -euo pipefail
run="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/run.sh"
exec "$run" --small onsets_frames_transcription_score "$@"
