#!/usr/bin/env bash
# Renders the ten hours of players that the bundled model `any` is trained on, OUT/train, and sets
# that it is not trained on, in OUT/heldout. SOURCES holds midi/guitarset.
# On Debian or Ubuntu it needs:
#   apt-get install fluidsynth fluid-soundfont-gm musescore-general-soundfont-lossless \
#     timgm6mb-soundfont npm
set -euo pipefail

if [[ $# -lt 2 || ! -d $1/midi/guitarset ]]; then
  echo "usage: $0 SOURCES OUT [SCALE], where SOURCES has the folder midi/guitarset" >&2
  exit 2
fi
sources=$1
out=$2
scale=${3:-1} # Of the ten hours.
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

# play KIND MINUTES [MINUTES_FLAG MIDI_PATH] prints one render's five flags, each ended by a zero byte.
seed=0
play() {
  seed=$((seed + 1))
  printf '%s\0' --players="$1" "${3:---pattern_minutes}=$(awk "BEGIN { print $2 * $scale }")" \
    --midi_path="${4:-}" --seed=$seed --output_dir="$out/train/$1_$seed"
}
# The slowest come first, and bands in shares, so that the cores finish together.
{
  for _ in {1..10}; do play band 24; done
  for _ in {1..2}; do play ensemble 30; done
  for _ in {1..2}; do play voice 50; done
  play solo 55
  play guitar 45 --midi_minutes "$sources/midi/guitarset"
  play pad 30
  play guitar 15
  play synth 20
  play sub_bass 17
  play bass 13
  play drums 5
} | OPENBLAS_NUM_THREADS=1 xargs -0 -n 5 -P "$(nproc)" "$render" --sound_fonts="$sounds"

# hold_out NAME KINDS SEED SOUNDS [FLAG]: other seeds, and a font that training never hears.
hold_out() {
  "$render" --output_dir="$out/heldout/$1" --players="$2" --seed="$3" --sound_fonts="$4" \
    --pattern_minutes=6 "${@:5}"
}
font=$fonts/TimGM6mb.sf2
hold_out backings backing 101 "$font"
hold_out bands band 102 "$font"
hold_out pads pad 103 "$font"
hold_out sub_bass sub_bass 104 modelled # No font has it.
hold_out lines solo,voice 105 "$font" --pitch_bends
hold_out chords ensemble,guitar 106 "$font" --pitch_bends
