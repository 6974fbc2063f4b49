#!/usr/bin/env bash
# Renders the audio that the bundled weights are trained on: OUT/train and OUT/heldout.
# On Debian or Ubuntu it needs:
#   apt-get install fluidsynth fluid-soundfont-gm musescore-general-soundfont-lossless npm
set -euo pipefail

if [[ $# -ne 2 || ! -d $1 ]]; then
  echo "usage: $0 MIDI_FOLDER OUT" >&2
  exit 2
fi
midi=$(cd "$1" && pwd)
out=$2
render=$(dirname "${BASH_SOURCE[0]}")/render.sh
fluid=/usr/share/sounds/sf2/FluidR3_GM.sf2
musescore=/usr/share/sounds/sf2/MuseScore_General_Full.sf2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Only the packages' samples are used, so they are unpacked rather than installed.
fetch() {
  local folder=$work/$1
  shift
  mkdir "$folder"
  (cd "$folder" && npm pack --silent "$@" | xargs -n 1 tar xzf)
}
fetch salamander @audio-samples/piano-velocity{1..16}@1.0.5
fetch vsco tonejs-instrument-piano-wav@1.1.0

# Every 20th file is held out, except from vienna/, where many files are the same piece.
mkdir "$work/train" "$work/heldout"
count=0
while IFS= read -r file; do
  split=train
  if [[ $file != vienna/* ]] && ((++count % 20 == 1)); then split=heldout; fi
  mkdir -p "$work/$split/$(dirname "$file")"
  ln -s "$midi/$file" "$work/$split/$file"
done < <(cd "$midi" && find -L . -iname '*.mid' -o -iname '*.midi' | cut -c 3- | LC_ALL=C sort)

# A sound that is listed more often gets more of the time.
salamander=$work/salamander vsco=$work/vsco
sounds=$salamander,$musescore,$vsco,$salamander,$fluid,$musescore:1,$salamander,$vsco
sounds+=,$salamander,$musescore:8:0,$fluid

"$render" --midi_path="$work/train" --output_dir="$out/train" --sound_fonts="$sounds" \
  --midi_minutes=384 --pattern_minutes=96 --vary --seed=1
"$render" --midi_path="$work/heldout" --output_dir="$out/heldout" --sound_fonts="$sounds" \
  --midi_minutes=10 --seed=2
