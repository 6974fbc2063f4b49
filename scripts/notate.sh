#!/usr/bin/env bash
# Turns recordings and MIDI files into sheet music. See --help and docs/transcribing/sheet-music.md.
set -euo pipefail
run="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/run.sh"
exec "$run" --small onsets_frames_transcription_notate "$@"
