"""Each command's CPU time and peak memory on a small input, as a table for the manual.

    scripts/run.sh python scripts/benchmarks/commands.py [--teacher=yamnet_spectra_in.tflite]

The input is one rendered piece of 30 seconds, or for the recipes 3, so the figures are mostly those
of starting up. The cache starts empty, and training takes one step.
Distillation and inversion run only with a teacher.
"""

import argparse
import os
import shlex
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

import soundfile
from measuring import cost_of

ROOT = Path(__file__).resolve().parents[2]
PREFIXES = ("onsets_frames_transcription_", "estimator_trainer_")
# A row's title, and its command without the prefix. Each may read what an earlier one wrote.
RENDER = {"`render.sh`": "render --pattern_minutes=0.5 --output_dir=pairs"}
COMMANDS = {
    "`transcribe.sh`": "transcribe --output_dir=midi piece.flac",
    "`transcribe.sh --model=fast`": "transcribe --model=fast --output_dir=fast piece.flac",
    "`transcribe.sh -`, live from a pipe": "transcribe - <piece.wav",
    "`notate.sh`": "notate --output_dir=sheet piece.flac",
    "`align.sh`": "align --score=piece.mid --output_dir=aligned piece.flac",
    "`score.sh`": "score --examples_path=pairs.csv --midi_dir=midi --output_dir=scored",
    "`check_data`": "check_data --examples_path=pairs",
    "`create_tfrecords`": "create_tfrecords --csv=pairs.csv --expected_splits=test "
    "--output_directory=records",
    "`create_dataset`": "create_dataset --dataset_config=records --output_directory=cut",
    "`create_dataset_maps`": "create_dataset_maps --input_dir=MAPS --output_dir=maps_records",
    "`spectrogram_json`": "spectrogram_json piece.flac",
    "`train.sh --config=harmonic`": "train --config=harmonic --examples_path=pairs "
    "--run_dir=harmonic --num_steps=1",
    "`train.sh`, Onsets and Frames on 1 x 1.6 s": "train --examples_path=pairs --run_dir=classic "
    "--num_steps=1 --hparams=batch_size=1,truncated_length=50",
    "`evaluate.sh`, `harmonic`": "train --mode=eval --examples_path=pairs --run_dir=harmonic "
    "--stop_when_trained",
    "`test.sh --model=piano`": "train --mode=test --model=piano --examples_path=pairs "
    "--run_dir=piano",
    "`test.sh`, Onsets and Frames": "train --mode=test --examples_path=pairs --run_dir=classic",
    "`compare.sh`": "compare piano classic",
    "`infer`, Onsets and Frames": "infer --examples_path=pairs --acoustic_run_dir=classic "
    "--output_dir=inferred",
    "`export`, `harmonic`": "export --run_dir=harmonic --output_dir=exported",
    "`demo`, on one piece": "demo --pieces=1 --max_minutes=0.01 --output_dir=demo",
    "`notation_model train`": "notation_model train --data=scores --run_dir=rhythm --num_steps=1",
    "`notation_model test`": "notation_model test --data=scores --run_dir=rhythm",
    "`legacy.sh --install`": "legacy --install",
    "`legacy.sh`, importing TensorFlow": "legacy program.py",
    "`legacy.sh --check`": "legacy --check program.py",
    "`cluster`, four tasks of `spirals.py`": "cluster "
    + shlex.join([sys.executable, str(ROOT / "examples/spirals.py"), "spirals", "--max_steps=1"]),
    "`speech.sh train`": "speech train --manifest=clips.csv --run_dir=speech --max_steps=1",
    "`speech.sh test`": "speech test --manifest=clips.csv --run_dir=speech",
}
WITH_TEACHER = {
    "`distill.sh prepare`": "distill prepare --manifest=clips.csv --output_dir=targets "
    "--teacher_model_hub=teacher.tflite",
    "`distill.sh train`": "distill train --run_dir=student --precomputed_targets "
    "--file_pattern=targets/precomputed_targets/clips.tfrecord --samples_key=samples "
    "--target_key=target --output_dimension=1024 --mobilenet_size=tiny --average_pool "
    "--bottleneck_dimension=128 --train_batch_size=1 --training_steps=1",
    "`invert.sh prepare`": "invert prepare --manifest=clips.csv --output_dir=embeddings "
    "--teacher=teacher.tflite --layer_name=embedding",
    "`invert.sh train`": "invert train --layer_name=embedding --embedding_generator=YAMNet "
    "--tfrecord_path_train=embeddings --tfrecord_path_val=embeddings --run_dir=inverse "
    "--adv_loss_weight=0 --dense_units=256 --batch_size=1 --epochs=1 --saved_model_path=generator",
}


def measure(commands: dict[str, str], folder: Path, only: str) -> None:
    """Runs each command in a process of its own, and prints its row."""
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    environment = os.environ | {"ESTIMATOR_TRAINER_CACHE": str(folder / "cache")}
    for title, line in commands.items():
        if not any(word in title for word in only.split(",")):
            continue
        line, _, piped = line.partition(" <")
        name, *flags = shlex.split(line)
        [module] = (scripts[x + name].partition(":")[0] for x in PREFIXES if x + name in scripts)
        start = f"import sys; from {module} import main; sys.exit(main())"
        with open(folder / (piped or os.devnull)) as sound:
            command = [sys.executable, "-c", start, *flags]
            cost = cost_of(command, cwd=folder, env=environment, stdin=sound, capture_output=True)
        print(f"| {title} | {cost.cpu_secs:.1f} | {cost.peak_mb} |", flush=True)


def write_inputs(folder: Path) -> None:
    recording = min(folder.glob("pairs/*.flac"))
    for suffix in ".flac", ".mid":
        shutil.copy(recording.with_suffix(suffix), folder / f"piece{suffix}")
    (folder / "pairs.csv").write_text(
        "audio_filename,midi_filename,split\npiece.flac,piece.mid,test"
    )
    samples, rate = soundfile.read(recording)
    soundfile.write(folder / "piece.wav", samples, rate)
    (folder / "MAPS").mkdir()
    for suffix in ".wav", ".mid":
        shutil.copy(folder / f"piece{suffix}", folder / f"MAPS/MAPS_MUS-piece_AkPnBcht{suffix}")
    (folder / "scores").mkdir()
    beats = "".join(f"{beat},{beat % 4 + 1},4/4\n" for beat in range(200))
    notes = "".join(f"{beat},1,{60 + beat % 12}\n" for beat in range(200))
    (folder / "scores/scale.beats.csv").write_text("position,beat,metre\n" + beats)
    (folder / "scores/scale.notes.csv").write_text("position,value,pitch\n" + notes)
    soundfile.write(folder / "clip.wav", samples[: 3 * rate], rate)
    (folder / "clips.csv").write_text("wav_filename,transcript\nclip.wav,piano")
    (folder / "program.py").write_text("import tensorflow as tf\ntf.estimator.Estimator")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--teacher", type=Path, help="YAMNet as a TFLite file that takes spectra")
    parser.add_argument("--only", default="", help="a comma list: the rows with any of these words")
    args = parser.parse_args()
    print("| command | CPU seconds | peak memory, MB |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        measure(RENDER, folder, "")
        write_inputs(folder)
        measure(COMMANDS, folder, args.only)
        if args.teacher:
            (folder / "teacher.tflite").write_bytes(args.teacher.read_bytes())
            measure(WITH_TEACHER, folder, args.only)


if __name__ == "__main__":
    main()
