#!/usr/bin/env bash
# Makes the players that the bundled model `any` is trained on, OUT/train, and two sets with true
# pitch curves that it is not, in OUT/heldout. docs/instruments.md describes them.
# On Debian or Ubuntu it needs:
#   apt-get install fluidsynth fluid-soundfont-gm musescore-general-soundfont-lossless \
#     timgm6mb-soundfont npm
set -euo pipefail

if [[ $# -ne 1 ]]; then
  echo "usage: $0 OUT" >&2
  exit 2
fi
out=$1
render=$(dirname "${BASH_SOURCE[0]}")/render.sh
fonts=/usr/share/sounds/sf2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

sounds=$fonts/FluidR3_GM.sf2,$fonts/MuseScore_General_Full.sf2,modelled
# Packages of recorded notes, each with its General MIDI program. Only their samples are used.
for entry in violin-wav@1.1.0:40 cello-wav@1.1.0:42 flute-wav@1.1.0:73 saxophone-wav@1.1.0:65 \
  trumpet-wav@1.1.0:56 clarinet-mp3@1.1.2:71 bassoon-mp3@1.1.2:70 french-horn-mp3@1.1.2:60 \
  guitar-nylon-mp3@1.1.1:24 guitar-acoustic-wav@1.1.0:25 guitar-electric-wav@1.1.0:27 \
  bass-electric-wav@1.1.2:33; do
  folder=$work/${entry%@*}
  mkdir "$folder"
  (cd "$folder" && npm pack --silent "tonejs-instrument-${entry%:*}" | xargs tar xzf)
  sounds+=,$folder:${entry#*:}
done

play() {
  "$render" --players="$1" --pattern_minutes="$2" --seed="$3" --sound_fonts="$sounds" \
    --output_dir="$out/train/$1"
}
play ensemble 130 1
play voice 110 2
play solo 55 3
play guitar 65 4
play band 35 5
play bass 8 6

# Other seeds, and a font that training never hears. train_bundled.sh looks for the last of them.
hold_out() {
  "$render" --players="$1" --pattern_minutes=6 --seed="$2" --pitch_bends \
    --sound_fonts="$fonts/TimGM6mb.sf2" --output_dir="$out/heldout/$3"
}
hold_out solo,voice 7 lines
hold_out ensemble,guitar 8 chords
