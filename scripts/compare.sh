#!/usr/bin/env bash
# Puts runs or results side by side. See --help and docs/transcribing/scoring.md.
set -euo pipefail
run="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/run.sh"
exec "$run" --small onsets_frames_transcription_compare "$@"
