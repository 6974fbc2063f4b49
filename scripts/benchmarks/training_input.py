"""What the input costs training: memory at ten times the data, and time with augmentation on.

    python scripts/benchmarks/training_input.py {memory,augmentation} [--hparams=...] [--steps=40]

Each figure comes from a whole process of the train command, on noise labelled with random notes.
The default network is tiny, which makes the input's share as large as it can be.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from measuring import Cost, cost_of

from transcription.midi.writer import write_midi
from transcription.notes import Notes

TINY = (
    "batch_size=2,num_filters=[4,5,6],fc_size=40,"
    "onset_lstm_units=16,offset_lstm_units=8,combined_lstm_units=20"
)
PIECE_SECS = 240


def write_pieces(folder: Path, count: int) -> None:
    folder.mkdir()
    rng = np.random.default_rng(count)
    for index in range(count):
        samples = rng.integers(-3000, 3000, 16000 * PIECE_SECS, np.int16)
        soundfile.write(folder / f"{index}.wav", samples, 16000)
        onsets = np.sort(rng.uniform(0, PIECE_SECS - 1, 10 * PIECE_SECS))
        pitches, velocities = rng.integers(21, 109, (2, len(onsets)))
        write_midi(folder / f"{index}.mid", Notes(onsets, onsets + 0.3, pitches, velocities))


def train(data: Path, hparams: str, steps: int) -> Cost:
    command = [sys.executable, "-m", "transcription.cli.train", "--config=onsets_frames"]
    command += [f"--examples_path={data}", f"--run_dir={tempfile.mkdtemp(dir=data.parent)}"]
    command += [f"--hparams={hparams}", f"--max_steps={steps}", "--log=WARN"]
    environment = os.environ | {"ESTIMATOR_TRAINER_CACHE": str(data.parent / "cache")}
    return cost_of(command, env=environment)


def memory(scratch: Path, hparams: str, steps: int) -> None:
    """Both runs start with an empty cache, so filling it is part of the peak."""
    peaks = []
    for count in (3, 30):
        write_pieces(scratch / str(count), count)
        peaks.append(train(scratch / str(count), hparams, steps).peak_mb)
        print(f"{count * PIECE_SECS // 60} minutes of data: peak {peaks[-1]:.0f} MB", flush=True)
    print(f"ten times the data: {peaks[1] / peaks[0] - 1:+.0%}")


def augmentation(scratch: Path, hparams: str, steps: int) -> None:
    """Needs an otherwise idle machine."""
    write_pieces(scratch / "data", 1)
    step_secs = []
    for switch in ("transform_audio=false", "transform_audio=true"):
        # A run of two steps has the same start-up, and is subtracted.
        short, long = (train(scratch / "data", f"{hparams},{switch}", n) for n in (2, 2 + steps))
        step_secs.append((long.wall_secs - short.wall_secs) / steps)
        cpu_secs = (long.cpu_secs - short.cpu_secs) / steps
        print(f"{switch}: {step_secs[-1]:.3f} s and {cpu_secs:.3f} CPU s a step", flush=True)
    print(f"step rate with augmentation: {step_secs[0] / step_secs[1] - 1:+.0%}")


def main() -> None:
    measures = {"memory": memory, "augmentation": augmentation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--hparams", default="", help="overrides of the tiny network's")
    parser.add_argument("--steps", type=int, default=40)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measures[args.measure](Path(scratch), f"{TINY},{args.hparams}".rstrip(","), args.steps)


if __name__ == "__main__":
    main()
