#!/usr/bin/env bash
# Turns recordings into MIDI files. See --help and docs/transcribing/transcribing.md.
set -euo pipefail
run="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/run.sh"
exec "$run" --small onsets_frames_transcription_transcribe "$@"
