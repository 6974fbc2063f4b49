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

# ship NAME OUTPUT=THRESHOLD ... The thresholds were chosen on real recordings.
ship() {
  local changes=keep_untaught=true,learning_rate=0.002,towers=0,early_blocks=0,rooms_path=,noise_path=
  for entry in "${@:2}"; do
    changes+=,predict_${entry%=*}_threshold=${entry#*=}
  done
  resize "$work/runs/$1" "$work/bundled/$1" "$changes"
}

[[ -d $work/audio/heldout ]] || "$scripts/render_bundled_data.sh" "$sources" "$work/audio"
[[ -d $work/players/heldout/chords ]] || "$scripts/render_any_data.sh" "$work/players"
pianos=$work/audio/train

resize piano_v1 "$work/grown" 'network_version=2,dilations=[1,2,1,4,1,2,8,1,16,3],early_blocks=4'
hparams=rooms_path=$sources/rooms,noise_path=$work/audio/noise,keep_untaught=false,towers=1
hparams+=,learning_rate=0.007,batch_size=4,excerpt_frames=80,mix_share=0.2,reverb_share=0.8
train piano "$work/grown" 13000 "$pianos" "$hparams"
ship piano onset=0.4 frame=0.45 offset=0.35 pedal=0.6 lift=0.35 key=0.35 release=0.35

resize "$work/runs/piano" "$work/cut" 'dilations=[1,2,1,4],early_blocks=0'
train fast "$work/cut" 6000 "$pianos" learning_rate=0.005,excerpt_frames=48,batch_size=6
ship fast onset=0.45 frame=0.25 offset=0.35 pedal=0.6 lift=0.35 key=0.25 release=0.35

# Speech and cries are no noise to a model that must hear singers.
hparams=noise_path=$sources/noise/ambience,early_blocks=0,excerpt_frames=64,mix_share=0.1
train any "$work/runs/piano/train/model.ckpt-4500" 6000 \
  "$work/players/train,$pianos/vienna,$pianos/giantmidi" "$hparams,reverb_share=0.6"
ship any onset=0.5 frame=0.2 offset=0.7 pedal=1

echo "The weights are in $work/bundled. To ship them, copy its folders into transcription/bundled."
