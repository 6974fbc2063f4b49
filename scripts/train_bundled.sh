#!/usr/bin/env bash
# Repeats the training of the bundled models piano, fast and any, and leaves them in WORK/bundled.
# Run again, it goes on where it stopped. docs/model-card.md says what SOURCES holds.
# Rendering needs the system packages that render_bundled_data.sh names.
set -euo pipefail

if [[ $# -ne 2 || ! -d $1/rooms ]]; then
  echo "usage: $0 SOURCES WORK, where SOURCES has the folders midi, noise, fsdd and rooms" >&2
  exit 2
fi
scripts=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
mkdir -p "$2"
sources=$(cd "$1" && pwd)
work=$(cd "$2" && pwd)

resize() {
  "$scripts/run.sh" python -m transcription.models.harmonic.resizing "$@"
}

# train NAME START STEPS DATA HPARAMS
train() {
  "$scripts/train.sh" --run_dir="$work/runs/$1" --warm_start_from="$2" --max_steps="$3" \
    --examples_path="$4" --hparams="$5" --seed=1 --save_checkpoint_steps=500 \
    --checkpoints_to_keep=40
}

# ship NAME RATE SETTING=VALUE ... RATE is for fine-tuning. Each setting is an hparam, less its
# "predict_". They were chosen on real recordings.
ship() {
  local changes=keep_untaught=true,learning_rate=$2,towers=0,early_blocks=0,rooms_path=,noise_path=
  changes+=,soundboard_share=0
  for entry in "${@:3}"; do
    changes+=,predict_$entry
  done
  resize "$work/runs/$1" "$work/bundled/$1" "$changes"
}

[[ -d $work/audio/heldout ]] || "$scripts/render_bundled_data.sh" "$sources" "$work/audio"
[[ -d $work/players/heldout/chords ]] || "$scripts/render_any_data.sh" "$work/players"
pianos=$work/audio/train

resize piano_v1 "$work/grown" 'network_version=2,dilations=[1,2,1,4,1,2,8,1,16,3],early_blocks=4'
hparams=rooms_path=$sources/rooms,noise_path=$work/audio/noise,keep_untaught=false,towers=1
hparams+=,learning_rate=0.007,batch_size=4,excerpt_frames=80,mix_share=0.2,reverb_share=0.8
train first_piano "$work/grown" 13000 "$pianos" "$hparams"
resize "$work/runs/first_piano" "$work/whole" early_blocks=0
train piano "$work/whole" 10666 "$pianos" learning_rate=0.005,soundboard_share=0.7
both=({offset,lift,key,release}_threshold=0.35 pedal_threshold=0.6 even_touch=0.35)
ship piano 0.0004 "${both[@]}" onset_threshold=0.43 frame_threshold=0.45 end_delay_ms=5

resize "$work/runs/first_piano" "$work/cut" 'dilations=[1,2,1,4],early_blocks=0'
train first_fast "$work/cut" 6000 "$pianos" learning_rate=0.005,excerpt_frames=48,batch_size=6
train fast "$work/runs/first_fast" 4876 "$pianos" learning_rate=0.003,soundboard_share=0.7
ship fast 0.0004 "${both[@]}" onset_threshold=0.45 frame_threshold=0.4 end_delay_ms=26

# Speech and cries are no noise to a model that must hear singers.
hparams=noise_path=$sources/noise/ambience,early_blocks=0,excerpt_frames=64,mix_share=0.1
train any "$work/runs/first_piano/train/model.ckpt-4500" 6000 \
  "$work/players/train,$pianos/vienna,$pianos/giantmidi" "$hparams,reverb_share=0.6"
ship any 0.002 onset_threshold=0.5 frame_threshold=0.2 offset_threshold=0.7 pedal_threshold=1

echo "The weights are in $work/bundled. To ship them, copy its folders into transcription/bundled."
