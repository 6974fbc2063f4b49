#!/usr/bin/env bash
# Renders training data with FluidSynth. See --help and docs/training/rendering.md.
set -euo pipefail
run="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/run.sh"
exec "$run" onsets_frames_transcription_render "$@"
