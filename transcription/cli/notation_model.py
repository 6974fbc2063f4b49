"""Trains and scores the model that finds a performance's rhythm, metre, key, hands and spelling."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import estimator_trainer as et
from estimator_trainer.cli.command import Action
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.data.patterns import expand_list, split_list
from estimator_trainer.runs.flags import refuse_empty
from transcription.notation.model.weights import FIXED, TASK_NAME, default_hparams, find_weights

_POSITIVE = (*FIXED, "batch_size", "learning_rate")


class _Notation(et.Task):
    def actions(self) -> dict[str, Action]:
        export = Action("Copies the weights without the optimizer's state.", _export_flags, _export)
        return super().actions() | {"export": export}

    def initial_checkpoint(self, place: str, run: et.Run) -> et.Trained:
        return find_weights(place)

    def training_data(self, args: Args, hparams: et.HParams) -> Any:
        from transcription.notation.model.examples import read_sources

        _check(hparams, len(split_list(args.data, "--data")))
        return read_sources(args.data)

    def start_training(self, args: Args) -> Any:
        start_tensorflow(args.log, onednn=True)
        from transcription.notation.model.network import session_config

        return session_config()

    def held_out_data(self, args: Args) -> Any:
        from transcription.notation.model.examples import read_sources

        return read_sources(super().held_out_data(args))

    def data_paths(self, args: Args) -> list[Path]:
        return expand_list(args.data, "--data")


def _model_fn(features: Any, labels: Any, mode: str, params: et.HParams) -> et.EstimatorSpec:
    from transcription.notation.model.network import model_fn

    return model_fn(features, labels, mode, params)


def _input_fn(data: Any, mode: str, params: et.HParams, input_context: et.InputContext) -> Any:
    from transcription.notation.model.examples import input_fn

    return input_fn(data, mode, params, input_context)


def _check(hparams: et.HParams, sources: int) -> None:
    for name in _POSITIVE:
        if hparams.get(name) <= 0:
            raise et.UserError(f"{name} must be above 0, not {hparams.get(name)}.")
    if not 0 <= hparams.dropout < 1:
        raise et.UserError(f"dropout must be 0 or more and below 1, not {hparams.dropout}.")
    if hparams.passage_chords < 2:
        raise et.UserError(f"passage_chords must be 2 or more, not {hparams.passage_chords}.")
    weights = hparams.source_weights
    if len(weights) not in (1, sources) or min(weights) < 0 or not sum(weights):
        raise et.UserError(
            f"source_weights is {weights}. Give a positive number for each of the {sources} parts "
            "of --data, or [1] to weigh them equally."
        )


def _export_flags(flags: Flags) -> None:
    flags.path("checkpoint_path", None, "A run or a checkpoint.", required=True)
    flags.path("output_dir", None, "A new folder for the weights.", required=True)


def _export(args: Args) -> None:
    refuse_empty(args, "checkpoint_path", "output_dir")
    trained, folder = find_weights(args.checkpoint_path), args.output_dir
    if et.holds_checkpoint(folder):
        raise et.UserError(f"{folder} has weights already. Name a new folder.")
    start_tensorflow(args.log)
    import tensorflow.compat.v1 as tf

    arrays = et.CheckpointArrays(trained.checkpoint)
    names = [name for name in arrays if name.endswith(("/kernel", "/bias", "global_step"))]
    os.makedirs(folder, exist_ok=True)
    tf.raw_ops.SaveV2(
        prefix=os.path.join(folder, "model.ckpt-0"),
        tensor_names=names,
        shape_and_slices=[""] * len(names),
        tensors=[arrays[name] for name in names],
    )
    # What is stored is where further training starts, which has other data and a gentler rate.
    hparams = {**trained.hparams, "source_weights": [1.0], "learning_rate": 0.001}
    assert trained.record
    dataclasses.replace(trained.record, hparams=hparams, run_id="", seed=None).write(folder)


TASK = _Notation(
    TASK_NAME,
    _model_fn,
    _input_fn,
    default_hparams(),
    fixed=FIXED,
    program="onsets_frames_transcription_notation_model",
    description=f"{__doc__}\ntrain --warm_start_from=bundled fine-tunes the bundled weights.",
)


def main(argv: Sequence[str] | None = None) -> int:
    return TASK.main(argv)


if __name__ == "__main__":
    sys.exit(main())
