#!/usr/bin/env bash
# Matches scores to recordings. See --help and docs/transcribing/aligning.md.
set -euo pipefail
run="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/run.sh"
exec "$run" --small onsets_frames_transcription_align "$@"
