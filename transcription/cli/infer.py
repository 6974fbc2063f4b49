"""`onsets_frames_transcription_infer`: transcriptions of labelled pieces, beside their labels."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Sequence

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.errors import UserError
from estimator_trainer.runs.figures import print_figures
from estimator_trainer.writing import check_output_folder
from transcription.cli.model_flags import (
    add_trained_model_flags,
    open_trained_model,
    refuse_remote_master,
)
from transcription.models.runs import Model
from transcription.sources.listing import list_pieces

_DEFAULT_OUTPUT = "~/tmp/onsets_frames/infer"


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_infer",
        "Writes each labelled piece's transcription, true notes and piano roll, and scores them.",
    )
    flags.path("examples_path", None, "The pieces, in any form that training takes.", required=True)
    add_trained_model_flags(flags)
    flags.path("output_dir", None, f"Where the files go; {_DEFAULT_OUTPUT} if not given.")
    flags.path("run_dir", None, "The 2018 name for --output_dir. The model is --acoustic_run_dir.")
    flags.boolean("require_onset", True, "Start notes only where an onset is found.")
    flags.boolean("use_offset", False, "End notes where an offset is found.")
    flags.number("offset_threshold", 0.5, "The probability above which an offset counts.", 0)
    flags.number("max_seconds_per_sequence", 0, "Use only the start of each piece; 0 for all.", 0)
    flags.integer("min_note_duration_ms", 0, "Drop shorter notes.", 0)
    flags.boolean("shuffle_examples", False, "Go through the pieces in random order.")
    flags.boolean("preprocess_examples", False, "Not needed: a record's schema is recognised.")
    flags.string("master", "", "Only empty or 'local'.")
    return run_command(flags, _run, argv)


def _run(args: Args) -> None:
    refuse_remote_master(args.master)
    named = args.model or args.model_dir or args.acoustic_run_dir
    if args.run_dir and not (named or args.checkpoint_path or args.acoustic_checkpoint_filename):
        raise UserError("Here --run_dir is for the output. Name a run with --acoustic_run_dir.")
    place = args.output_dir or args.run_dir or os.path.expanduser(_DEFAULT_OUTPUT)
    folder = check_output_folder(place, "--run_dir" if place == args.run_dir else "--output_dir")
    list_pieces(args.examples_path, "test")
    model = open_trained_model(args, None)
    _apply_old_flags(args, model)
    from transcription.scoring.infer_job import infer

    means = infer(
        model,
        args.examples_path,
        folder,
        numbered=not (args.acoustic_run_dir or args.run_dir),
        shuffle=args.shuffle_examples,
    )
    print_figures(means)


def _apply_old_flags(args: Args, model: Model) -> None:
    """The 2018 and 2019 flags are hparams by other names."""
    hparams = model.hparams

    def apply(flag: str, name: str, value: float) -> None:
        if name not in hparams:
            raise UserError(f"--{flag} does not apply to config {model.config.name}. Leave it out.")
        hparams.set_hparam(name, value)

    if not args.require_onset:
        apply("require_onset", "predict_onset_threshold", 0)
    if args.use_offset:
        apply("use_offset", "predict_offset_threshold", args.offset_threshold)
    if args.min_note_duration_ms:
        apply("min_note_duration_ms", "min_duration_ms", args.min_note_duration_ms)
    secs = args.max_seconds_per_sequence
    if "truncated_length" in hparams:  # This command never read that hparam.
        hparams.truncated_length = math.ceil(secs * hparams.sample_rate / hparams.spec_hop_length)
    elif secs:
        apply("max_seconds_per_sequence", "truncated_length_secs", secs)


if __name__ == "__main__":
    sys.exit(main())
