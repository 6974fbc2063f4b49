"""The default-size training step and transcription, beside Magenta 2.1.4 itself, in one run.

    python scripts/benchmarks/magenta.py --magenta_python=ENV/bin/python --pairs=FOLDER

FOLDER holds at least ten audio and MIDI pairs. docs/reference/performance.md says how to make ENV.
Both sides run their own commands with config onsets_frames in float32, on the same data.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile
from measuring import cost_of

from estimator_trainer.audio.decode import AUDIO_SUFFIXES, read_audio
from estimator_trainer.data.files import find_files
from estimator_trainer.data.tfrecord import framed
from transcription.creation.parts import new_record

RATE = 16000
EXAMPLE_SECS = 20
MAGENTA = "magenta.models.onsets_frames_transcription.onsets_frames_transcription_"

# Runs a train command, and prints the wall and CPU time of each pass through its training loop.
TIMED_TRAINING = """
import json, os, runpy, sys
if sys.argv[1].startswith("transcription"):
    from estimator_trainer.cli.runtime import start_tensorflow
    start_tensorflow("INFO")
import tensorflow.compat.v1 as tf
run = tf.train.MonitoredSession.run
def timed(*args, **kwargs):
    before = os.times()
    result = run(*args, **kwargs)
    spent = [now - then for now, then in zip(os.times(), before)]
    print("STEP", json.dumps([spent[4], sum(spent[:4])]), flush=True)
    return result
tf.train.MonitoredSession.run = timed
sys.argv.pop(0)
runpy.run_module(sys.argv[0], run_name="__main__")
"""


def write_records(recordings: list[Path], path: Path) -> None:
    import note_seq

    with path.open("wb") as file:
        for recording in recordings:
            whole = note_seq.midi_file_to_note_sequence(str(recording.with_suffix(".mid")))
            notes = note_seq.extract_subsequence(whole, 0, EXAMPLE_SECS)
            samples = read_audio(recording, RATE)[: EXAMPLE_SECS * RATE]
            audio = note_seq.audio_io.samples_to_wav_data(samples, RATE)
            file.write(framed(new_record(recording.stem, audio, notes).serialize()))


def run(command: list[str]) -> tuple[float, float, str]:
    """Wall seconds, CPU seconds and standard output."""
    with tempfile.TemporaryFile("w+") as output:
        cost = cost_of(command, stdout=output, stderr=subprocess.PIPE)
        output.seek(0)
        return cost.wall_secs, cost.cpu_secs, output.read()


def step_secs(python: str, module: str, flags: list[str]) -> tuple[float, float]:
    """Medians, leaving out the first step, which also optimises the graph."""
    lines = run([python, "-c", TIMED_TRAINING, module, *flags])[2].splitlines()
    steps = [json.loads(line[5:]) for line in lines if line.startswith("STEP ")][1:]
    wall, cpu = map(statistics.median, zip(*steps, strict=True))
    return wall, cpu


def show(title: str, theirs: tuple[float, ...], ours: tuple[float, ...]) -> None:
    for clock, old, new in zip(("wall", "CPU"), theirs, ours, strict=True):
        print(f"{title}, {clock} s: Magenta {old:.1f}, ours {new:.1f}, ratio {new / old:.2f}")
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--magenta_python", required=True)
    parser.add_argument("--pairs", required=True)
    parser.add_argument("--batch_size", type=int, default=4)
    parser.add_argument("--steps", type=int, default=3, help="timed steps, after one untimed")
    parser.add_argument("--file_secs", type=int, default=60, help="of each transcribed file")
    args = parser.parse_args()
    recordings = find_files(args.pairs, AUDIO_SUFFIXES)[:10]

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ESTIMATOR_TRAINER_CACHE"] = f"{scratch}/cache"
        write_records(recordings, Path(scratch, "records"))
        flags = [f"--examples_path={scratch}/records", f"--num_steps={args.steps + 1}"]
        hparams = f"--hparams=batch_size={args.batch_size}"
        model = f"--model_dir={scratch}/ours"
        ours = step_secs(
            sys.executable,
            "transcription.cli.train",
            [*flags, model, f"{hparams},precision=float32"],
        )
        theirs = step_secs(
            args.magenta_python,
            MAGENTA + "train",
            [*flags, f"--model_dir={scratch}/magenta", hparams],
        )
        show(f"Training step of {args.batch_size} x {EXAMPLE_SECS} s", theirs, ours)

        files = [f"{scratch}/{number}.wav" for number in range(len(recordings))]
        for recording, file in zip(recordings, files, strict=True):
            soundfile.write(file, read_audio(recording, RATE)[: args.file_secs * RATE], RATE)
        # Both use our checkpoint. Magenta's own is noise this early, and would give it many
        # thousands of notes to decode.
        theirs = run([args.magenta_python, "-m", MAGENTA + "transcribe", model, *files])[:2]
        ours = run([sys.executable, "-m", "transcription.cli.transcribe", model, *files])[:2]
        show(f"Transcribing {len(files)} files of {args.file_secs} s", theirs, ours)


if __name__ == "__main__":
    main()
