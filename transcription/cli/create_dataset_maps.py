"""`onsets_frames_transcription_create_dataset_maps`: MAPS as a training file and a test file."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.errors import UserError
from estimator_trainer.writing import check_output_folder
from transcription.models.configs import get_config
from transcription.models.onsets_frames.generations import GENERATIONS


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_create_dataset_maps",
        "Writes maps_config2_train.tfrecord and maps_config2_test.tfrecord from MAPS.",
    )
    add_flags(flags)
    return run_command(flags, lambda args: create_maps(args, args.config), argv)


def add_flags(flags: Flags) -> None:
    flags.path("input_dir", None, "The folder that MAPS was unpacked into.")
    flags.path("output_dir", "./", "Where the two MAPS files go.")
    flags.integer("min_length", 5, "The shortest training part, in seconds.", minimum=0)
    flags.integer("max_length", 20, "The longest training part; 0 or less leaves pieces whole.")
    flags.integer("sample_rate", 16000, "The records' sample rate.", minimum=1000)
    flags.string("config", "onsets_frames", "The config whose records to write.")


def generation_of(config: str) -> str:
    """Whose features a config has. Only Onsets and Frames had records of its own."""
    if get_config(config).name not in GENERATIONS:
        raise UserError(f"--config={config} has no such format: use {', '.join(GENERATIONS)}.")
    return GENERATIONS[config].features


def create_maps(args: Args, config: str) -> None:
    if not args.input_dir or not Path(args.input_dir).is_dir():
        raise UserError(f"--input_dir={args.input_dir or ''} must be the folder that holds MAPS.")
    output_dir = check_output_folder(args.output_dir, "--output_dir")
    magenta_2 = generation_of(config) == "2022"
    from transcription.creation.maps import write_maps
    from transcription.creation.parts import Cutting

    cutting = Cutting(args.sample_rate, args.min_length, args.max_length, normalize=magenta_2)
    write_maps(Path(args.input_dir), output_dir, cutting, sustain=magenta_2)


if __name__ == "__main__":
    sys.exit(main())
