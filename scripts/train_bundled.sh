#!/usr/bin/env bash
# Trains the bundled models from nothing, and leaves them in WORK/bundled. Run again, it goes on
# where it stopped. SHARE scales the steps and the audio: 0.0001 tries the script out.
# docs/transcribing/model-card.md says what SOURCES holds, and the render scripts what they need.
set -euo pipefail

if [[ $# -lt 2 || ! -d $1/rooms ]]; then
  echo "usage: $0 SOURCES WORK [SHARE], where SOURCES has midi, noise, fsdd, rooms and violin" >&2
  exit 2
fi
scripts=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
mkdir -p "$2"
sources=$(cd "$1" && pwd)
work=$(cd "$2" && pwd)
share=${3:-1}

# render SCRIPT FOLDER SCALE
render() {
  [[ -e $work/$2/.finished ]] && return
  rm -rf "${work:?}/$2"
  "$scripts/$1" "$sources" "$work/$2" "$(awk "BEGIN { print $3 * $share }")"
  touch "$work/$2/.finished"
}

resize() {
  "$scripts/run.sh" python -m transcription.models.harmonic.resizing "$@"
}

# train NAME STEPS DATA HPARAMS [FLAG]
train() {
  local all=batch_size=12,excerpt_frames=144,gated=true,rooms_path=$sources/rooms
  "$scripts/train.sh" --run_dir="$work/runs/$1" --config=harmonic --examples_path="$3" \
    --max_steps="$(awk "BEGIN { print int($2 * $share) + 1 }")" --hparams="$all,$4" --seed=1 \
    --allow_misaligned_labels "${@:5}"
}

# ship NAME HPARAMS: without the optimizer's state, and with hparams that suit fine-tuning.
ship() {
  local plain=batch_size=4,learning_rate=0.01,rooms_path=,noise_path=,soundboard_share=0
  resize "$work/runs/$1" "$work/bundled/$1" "$plain,$2"
}

render render_bundled_data.sh pianos 3.4
render render_any_data.sh players 6.5
pianos=$work/pianos/train
players=$work/players/train,$sources/violin
noisy=noise_path=$work/pianos/noise
large='stem_channels=32,stem_layers=2,dilations=[1,2,1,4,1,2,8,1,4,2,16,1]'
small=channels=16,stem_channels=16,stem_layers=1
ends=$(printf 'predict_%s_threshold=0.35,' offset key release lift)
ends+=predict_frame_threshold=0.45,predict_pedal_threshold=0.6

train piano 48000 "$pianos" "$large,$noisy,soundboard_share=0.7,learning_rate=0.007"
ship piano "excerpt_frames=96,$ends"

train fast 16000 "$pianos" "$small,dilations=[1,2,1,4,8],$noisy,soundboard_share=0.7"
ship fast "excerpt_frames=64,$ends,predict_onset_threshold=0.4"

causal='causal=true,stem_layers=2,dilations=[1,1,2,1,4,2,8,1]'
train live 16000 "$pianos" "$causal,$noisy,soundboard_share=0.7,learning_rate=0.007"
ship live "excerpt_frames=64,$ends,predict_onset_threshold=0.4"

# Speech and cries are no noise to a model that must transcribe singers.
resize "$work/runs/piano" "$work/with_parts" parts=voice+bass+other
hparams=noise_path=$sources/noise/ambience,mix_share=0.1,reverb_share=0.6,soundboard_share=0
train any 79000 "$players,$pianos/giantmidi" "$hparams,learning_rate=0.006,keep_unlabelled=false" \
  --warm_start_from="$work/with_parts"
ends=predict_frame_threshold=0.3,predict_offset_threshold=0.5,predict_pedal_threshold=1
ship any "excerpt_frames=96,$ends"

hparams="$small,dilations=[1,2,4,8],parts=piano+other,$noisy,mix_share=0.1,soundboard_share=0.5"
train chooser 15000 "$work/players/train,$pianos" "$hparams"
ship chooser excerpt_frames=64

echo "The weights are in $work/bundled. To ship them, copy its folders into transcription/bundled."
