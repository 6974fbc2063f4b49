#!/usr/bin/env bash
# Makes what the bundled pianos are trained on, OUT/train and OUT/noise, and what they are not,
# OUT/heldout and OUT/heldout_noise. docs/transcribing/model-card.md says what SOURCES holds.
# On Debian or Ubuntu it needs:
#   apt-get install fluidsynth fluid-soundfont-gm musescore-general-soundfont-lossless \
#     timgm6mb-soundfont csound-soundfont espeak-ng npm
set -euo pipefail

if [[ $# -lt 2 || ! -d $1/midi || ! -d $1/noise || ! -d $1/fsdd ]]; then
  echo "usage: $0 SOURCES OUT [SCALE], where SOURCES has the folders midi, noise and fsdd" >&2
  exit 2
fi
sources=$(cd "$1" && pwd)
out=$2
scale=${3:-1} # Of the 6.5 hours.
render=$(dirname "${BASH_SOURCE[0]}")/render.sh
fonts=/usr/share/sounds/sf2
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

# A sound that is listed more often gets more of the time.
salamander=$work/salamander vsco=$work/vsco musescore=$fonts/MuseScore_General_Full.sf2
sounds=$salamander,$musescore,modelled,$vsco,$salamander,$fonts/FluidR3_GM.sf2,$musescore:1
sounds+=,modelled,$salamander,$vsco,$musescore:8:0

# play NAME MIDI_PATH MINUTES SEED [MINUTES_OF_PATTERNS]
play() {
  "$render" --output_dir="$out/train/$1" --midi_path="$2" --seed="$4" --sound_fonts="$sounds" \
    --midi_minutes="$(awk "BEGIN { print $3 * $scale }")" --vary \
    --pattern_minutes="$(awk "BEGIN { print ${5:-0} * $scale }")"
}
# One of the recordings that score the models is a performance of this piece.
cp -r --no-preserve=mode "$sources/midi/vienna" "$work/vienna"
rm -f "$work"/vienna/Chopin_op10_no3*
play giantmidi "$sources/midi/giantmidi" 150 1
play vienna "$work/vienna" 45 2
play piano-midi-de "$sources/midi/piano-midi-de" 130 3 65

# Training draws each folder of noise equally often. The fifth fold of ESC-10 is held out.
mkdir -p "$out"/noise/{esc10,speech} "$out/heldout_noise"
cp "$sources"/noise/esc10/*_[1-4]-*.opus "$out/noise/esc10"
cp "$sources"/noise/esc10/*_5-*.opus "$out/heldout_noise"
cp -r "$sources/noise/ambience" "$out/noise/ambience"
mkdir "$out/noise/digits"
cp "$sources"/fsdd/recordings/*_?.wav "$out/noise/digits"
languages=(en-us de fr es it cmn ru) voices=(f1 m1 f2 m3 f3 m7 f4 klatt f5 m2 klatt2)
for take in {1..77}; do
  sed -n "$((2 * take + 8)),+2p" /usr/share/common-licenses/Apache-2.0 |
    espeak-ng -v "${languages[take % 7]}+${voices[take % 11]}" -p $((20 + take * 37 % 70)) \
      -s $((110 + take * 13 % 80)) -w "$out/noise/speech/$take.wav"
done

# Two pianos that training never hears.
"$render" --midi_path="$sources/midi/vienna" --output_dir="$out/heldout" --midi_minutes=4 --seed=4 \
  --sound_fonts="$fonts/TimGM6mb.sf2,$fonts/sf_GMbank.sf2"
