#!/usr/bin/env bash
# Repeats the training of the bundled weights, and leaves them in WORK/bundled.
# Rendering needs the system packages that render_bundled_data.sh names.
set -euo pipefail

if [[ $# -lt 2 ]]; then
  echo "usage: $0 MIDI_FOLDER WORK [TRAINING_FLAG...]" >&2
  exit 2
fi
scripts=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
work=$2

# The held-out pieces are rendered last.
[[ -d $work/audio/heldout ]] || "$scripts/render_bundled_data.sh" "$1" "$work/audio"
"$scripts/train.sh" --config=harmonic --examples_path="$work/audio/train" --run_dir="$work/run" \
  --seed=1 --max_steps=9000 --checkpoints_to_keep=1 "${@:3}"

newest=$(find "$work/run/train" -name 'model.ckpt-*.index' | sort -V | tail -n 1)
rm -rf "$work/bundled"
mkdir "$work/bundled"
cp "${newest%.index}".{index,data-*} "$work/run/train/run.json" "$work/bundled"
# What the weights are used with: thresholds chosen on real recordings, and a rate for fine-tuning.
"$scripts/run.sh" python - "$work/bundled/run.json" <<'END'
import json, pathlib, sys
path = pathlib.Path(sys.argv[1])
record = json.loads(path.read_text())
record["hparams"].update(
    predict_onset_threshold=0.55,
    predict_frame_threshold=0.25,
    predict_offset_threshold=0.95,
    learning_rate=0.002,
)
path.write_text(json.dumps(record, indent=1) + "\n")
END
echo "The weights are in $work/bundled. To ship them, put them in place of transcription/bundled."
