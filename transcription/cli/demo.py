"""`onsets_frames_transcription_demo`: the whole workflow in a few minutes, on synthetic data."""

from __future__ import annotations

import logging
import shlex
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.logs import show
from transcription.cli import train, transcribe
from transcription.cli.render import refuse_used_folder

_log = logging.getLogger("transcription.cli.demo")
_PIECE_SECS = 30
_PIECES_PER_PIANO = 5
# Smaller than the default, so that a slow machine also takes enough steps in two minutes.
_MODEL = ("--config=harmonic", "--hparams=channels=32,stem_channels=16,dilations=[1,2,4]")


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_demo",
        "Synthesises piano pieces, trains a model on them, tests it on others and transcribes one.",
    )
    flags.path("output_dir", None, "A new or empty folder. Without it, a temporary one.")
    flags.number("max_minutes", 2, "How long to train.", minimum=0.001)
    flags.integer("pieces", 40, "How many 30-second pieces to train on.", minimum=1)
    return run_command(flags, _run, argv)


def _run(args: Args) -> int:
    folder = Path(args.output_dir or tempfile.mkdtemp(prefix="piano-demo-")).absolute()
    refuse_used_folder(folder)
    data, run = folder / "data", folder / "run"

    _log.info("[1/4] Synthesising piano pieces in %s", data)
    few = min(args.pieces, _PIECES_PER_PIANO)
    recording = _synthesise(data / "test", few, first_seed=0)[0]
    _synthesise(data / "validation", few, first_seed=100)
    _synthesise(data / "train", args.pieces, first_seed=1000)

    training = [*_MODEL, f"--max_minutes={args.max_minutes}", "--seed=0"]
    training += [f"--eval_examples_path={data / 'validation'}"]
    steps = [
        (
            f"[2/4] Training for {args.max_minutes:g} minutes",
            train.main,
            [f"--examples_path={data / 'train'}", *training],
        ),
        (
            "[3/4] Testing on held-out pieces and a held-out piano",
            train.main,
            [f"--examples_path={data / 'test'}", "--mode=test"],
        ),
        (
            "[4/4] Transcribing one of them",
            transcribe.main,
            [f"--output_dir={folder / 'transcribed'}", "--save_pianoroll", str(recording)],
        ),
    ]
    for heading, command, arguments in steps:
        _log.info("\n%s", heading)
        if status := command([*arguments, f"--run_dir={run}", f"--log={args.log}"]):
            return status
    show(_what_next(folder, recording) + "\n", sys.stdout)
    return 0


def _synthesise(folder: Path, count: int, first_seed: int) -> list[Path]:
    import numpy as np

    from transcription.synthesis.pairs import write_pair
    from transcription.synthesis.patterns import piano_pattern
    from transcription.synthesis.piano import AdditivePiano

    folder.mkdir(parents=True)
    paths = [folder / f"piece_{index:02d}.wav" for index in range(count)]
    for index, path in enumerate(paths):
        if index % _PIECES_PER_PIANO == 0:
            piano = AdditivePiano(first_seed + index)
        write_pair(
            path, piano_pattern(np.random.default_rng(first_seed + index), _PIECE_SECS), piano.play
        )
    return paths


def _what_next(folder: Path, recording: Path) -> str:
    def quoted(path: Path) -> str:
        return shlex.quote(str(path))

    def command(name: str) -> str:
        script = Path(__file__).parents[2] / "scripts" / f"{name}.sh"
        return quoted(script) if script.exists() else f"onsets_frames_transcription_{name}"

    return f"""
The demo is done.
  Data and labels  {folder / "data"}
  Checkpoints      {folder / "run/train"}
  Report           {folder / "run/test/report.html"}
  Transcription    {folder / "transcribed" / recording.stem}.mid (and .png)

See the training curves and piano rolls:
  {quoted(Path(sys.executable).with_name("tensorboard"))} --logdir={quoted(folder / "run")}

This model was trained only on synthetic pianos. For real recordings, use the bundled one:
  {command("transcribe")} song.mp3
Or train on a folder of your own audio files, each beside a MIDI file of the same name:
  {command("train")} --config=harmonic --examples_path=FOLDER --run_dir=RUN --max_minutes=10"""


if __name__ == "__main__":
    sys.exit(main())
