"""`onsets_frames_transcription_export`: a trained model for use in an app."""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence
from pathlib import Path

import estimator_trainer as et
from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.errors import UserError
from transcription.cli.run_flags import add_trained_model_flags, open_trained_model

__all__ = ["main"]

_log = logging.getLogger("transcription.cli.export")


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_export",
        "Exports a model as a SavedModel and as TFLite: mono audio in, probabilities out.\n"
        "With no run or checkpoint, exports the bundled piano model.",
    )
    flags.path("run_dir", None, "The run whose newest checkpoint to export.")
    add_trained_model_flags(flags)
    flags.path("output_dir", None, "Gets saved_model/, model.tflite and run.json.", required=True)
    return run_command(flags, _run, argv)


def _run(args: Args) -> None:
    folder = Path(args.output_dir)
    saved_model, tflite = folder / "saved_model", folder / "model.tflite"
    if saved_model.exists() or et.RunRecord.load(folder):
        raise UserError(f"--output_dir={folder} already holds a model. Give a new folder.")
    model = open_trained_model(args, args.run_dir)
    from transcription.backends.checkpoint import audio_predictor

    with audio_predictor(model) as predictor:
        folder.mkdir(parents=True, exist_ok=True)
        predictor.export_tflite(tflite)
        predictor.export_saved_model(saved_model)
    model.record().save(folder)
    _log.info(
        "Wrote %s and %s. Outputs: %s.", saved_model, tflite, ", ".join(model.family().output_names)
    )


if __name__ == "__main__":
    sys.exit(main())
