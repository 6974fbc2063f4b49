"""Trains and scores the model that finds a performance's rhythm, metre, key, hands and spelling."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
from collections.abc import Sequence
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
        actions = super().actions()
        summary, shared_flags, train = actions["train"]

        def train_flags(flags: Flags) -> None:
            shared_flags(flags)
            flags.path("warm_start_from", None, "`bundled`, a run or a checkpoint to start from.")

        export = Action("Copies the weights without the optimizer's state.", _export_flags, _export)
        return actions | {"train": Action(summary, train_flags, train), "export": export}

    def fit(self, args: Args, run: et.Run) -> None:
        from transcription.notation.model import examples

        refuse_empty(args, "warm_start_from")
        record = run.record()
        start = find_weights(args.warm_start_from) if args.warm_start_from and not record else None
        stored = record.hparams if record else start.hparams if start else {}
        hparams = et.merge_hparams(self.hparams, stored, args.hparams, fixed=FIXED)
        _check(hparams, len(split_list(args.data, "--data")))
        has_end = args.given & {"num_steps", "max_steps", "max_minutes"}
        with run.claimed():
            sources = examples.read_sources(args.data)
            start_tensorflow(args.log, onednn=True)
            from transcription.notation.model.network import model_fn, session_config

            config = run.run_config(
                seed=args.seed,
                checkpoints_to_keep=args.checkpoints_to_keep,
                save_steps=args.save_checkpoint_steps,
                deterministic=args.deterministic,
                session_config=session_config(),
            )
            run.train(
                et.Estimator(model_fn, None, config, hparams, start.checkpoint if start else None),
                functools.partial(examples.input_fn, sources),
                et.RunRecord(self.name, hparams.values()),
                steps=args.num_steps,
                max_steps=args.max_steps if has_end else self.default_steps,
                max_minutes=args.max_minutes,
                facts={"data": args.data},
            )

    def held_out_data(self, args: Args) -> Any:
        from transcription.notation.model.examples import read_sources

        return read_sources(super().held_out_data(args))

    def scoring_plan(self, args: Args, data: Any, trained: et.Trained) -> et.ScoringPlan:
        from transcription.notation.model import examples, network

        hparams = et.merge_hparams(self.hparams, trained.hparams, args.hparams, fixed=FIXED)
        paths = expand_list(args.data, "--data")
        below = [file for path in paths for file in sorted(path.rglob("[!.]*"))]
        return et.ScoringPlan(
            et.Estimator(network.model_fn, trained.folder, params=hparams),
            functools.partial(examples.input_fn, data),
            hparams=hparams.values(),
            data_id=et.digest_of_files([path for path in paths + below if path.is_file()]),
        )


def _check(hparams: et.HParams, sources: int) -> None:
    for name in _POSITIVE:
        if hparams.get(name) <= 0:
            raise et.UserError(f"{name} must be above 0, not {hparams.get(name)}.")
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
    hparams=default_hparams(),
    fixed=FIXED,
    program="onsets_frames_transcription_notation_model",
    description=__doc__,
)


def main(argv: Sequence[str] | None = None) -> int:
    return TASK.main(argv)


if __name__ == "__main__":
    sys.exit(main())
