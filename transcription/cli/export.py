"""`onsets_frames_transcription_export`: a trained model for use in an app."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Sequence

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.errors import UserError
from estimator_trainer.writing import check_output_folder, draft_folder
from transcription.cli.model_flags import add_trained_model_flags, open_trained_model
from transcription.models.family import MissingWeightsError
from transcription.models.runs import ONNX_FILE

_log = logging.getLogger("transcription.cli.export")

_SAVED_MODEL, _TFLITE = "saved_model", "model.tflite"


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_export",
        "Exports a model as a SavedModel and as TFLite: mono audio in, probabilities out.\n"
        "It also writes ONNX, which the transcribe command takes without TensorFlow.\n"
        "With no run or checkpoint, exports the bundled piano model.",
    )
    flags.path("run_dir", None, "The run whose newest checkpoint to export.")
    add_trained_model_flags(flags)
    flags.path(
        "output_dir", None, "Gets saved_model/, model.tflite, model.onnx, run.json.", required=True
    )
    return run_command(flags, _run, argv)


def _run(args: Args) -> None:
    folder = check_output_folder(args.output_dir, "--output_dir")
    if any((folder / name).exists() for name in (_SAVED_MODEL, _TFLITE, ONNX_FILE, "run.json")):
        raise UserError(f"--output_dir={folder} already holds a model. Give a new folder.")
    model = open_trained_model(args, args.run_dir)
    if model.is_export:
        raise UserError(f"{model.checkpoint} is an export already. Name the run that it came from.")
    from transcription.inference.tensorflow_backend import audio_predictor

    # Made out of sight, so that a failure leaves nothing that would block the next try.
    with audio_predictor(model) as predictor, draft_folder(folder) as draft:
        predictor.export_tflite(draft / _TFLITE)
        predictor.export_saved_model(draft / _SAVED_MODEL)
        if model.config.has_onnx_form:
            with contextlib.suppress(MissingWeightsError):  # Variables that are stored in parts.
                (draft / ONNX_FILE).write_bytes(model.to_onnx())
        written = ", ".join(sorted(part.name for part in draft.iterdir()))
        model.record().write(draft)
        for part in list(draft.iterdir()):
            part.rename(folder / part.name)
    outputs = ", ".join(model.family().output_names)
    _log.info("Wrote %s in %s. Outputs: %s.", written, folder, outputs)


if __name__ == "__main__":
    sys.exit(main())
