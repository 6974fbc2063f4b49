"""Training, continuous evaluation and the one-shot test, as the original's three functions.

Each folder may be a URL. `examples_path` is a folder of audio and label files, a CSV, or TFRecords.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import estimator_trainer as et
from estimator_trainer.errors import UserError
from estimator_trainer.storage import Place
from transcription.data.corpus import load_corpus
from transcription.data.input_fn import make_input_fn
from transcription.models.configs import Config, choose_config
from transcription.models.family import Family
from transcription.models.model_fn import make_model_fn
from transcription.models.runs import (
    BEST_METRIC,
    DEFAULT_CONFIG,
    Overrides,
    explaining_mismatch,
    find_trained,
    open_run,
    resolve_model,
)
from transcription.scoring.plan import TAG_SUFFIX, check_test_dir, scoring_plan
from transcription.scoring.thresholds import print_held_out_scores, tune_thresholds
from transcription.sources.listing import list_pieces

_SAVE_SECS = 300
_UNSET: Any = object()  # None is taken: it keeps all.


def train(
    train_dir: Place | et.Run,
    examples_path: Place,
    hparams: Overrides = "",
    checkpoints_to_keep: int | None = _UNSET,
    keep_checkpoint_every_n_hours: float = 1,
    num_steps: int | None = None,
    *,
    config: str | Config | None = None,
    default_config: str = DEFAULT_CONFIG,
    default_to_keep: int = 5,
    max_steps: int | None = None,
    max_minutes: float | None = None,
    warm_start_from: Place | et.Trained | None = None,
    eval_examples_path: Place | None = None,
    seed: int | None = None,
    deterministic: bool = False,
    save_checkpoint_steps: int | None = None,
    allow_misaligned_labels: bool = False,
) -> None:
    """Trains, or resumes, until the first limit. With none, until the config's own last step.

    Args:
        train_dir: Gets the checkpoints, the summaries and `run.json`. Or the run itself.
        examples_path: The training data.
        hparams: Overrides of what the run has stored, or of the config's defaults: a
            `name=value,...` string, a dict or an `HParams`.
        checkpoints_to_keep: How many to keep; 0 or None keeps all. The run remembers the number.
        keep_checkpoint_every_n_hours: One checkpoint in this many hours is never deleted.
        num_steps: How many more steps to take.
        config: The model of a new run: a name, or a `Config` of your own.
        default_config: That model, if neither `config` nor `warm_start_from` says.
        default_to_keep: `checkpoints_to_keep`, if neither the caller nor the run says.
        max_steps: The global step at which training ends.
        max_minutes: How long to train in this call, not counting the preparation of features.
        warm_start_from: A checkpoint, a run or `"bundled"`, whose weights and hparams start a new
            run at step 0.
        eval_examples_path: Held-out data, on which the decoding thresholds are then chosen.
            Its scores are printed after the training, and before it for a warm start.
        seed: Seeds the weights, the data's order, augmentation and dropout. The run remembers it.
        deterministic: Makes a resumed run end with the same weights as an undisturbed one.
        save_checkpoint_steps: Saves at this interval, and not every 300 seconds.
        allow_misaligned_labels: Trains even on labels that are misaligned with their audio.
    """
    run, examples_path = _run_of(train_dir), os.fspath(examples_path)
    role = et.ClusterRole.from_environment()
    held_out = os.fspath(eval_examples_path) if eval_examples_path and role.is_chief else None
    with run.claimed():
        resumed = et.latest_checkpoint(run.train_dir)
        start = et.Trained(resumed, run.record()) if resumed else warm_start_from or None
        if not isinstance(start, et.Trained | None):
            start = find_trained(None, start)
        model = resolve_model(start, config, hparams, default_config, is_warm_start=not resumed)
        graph = model.graph()
        warm_start = None
        if start and not resumed:
            warm_start = et.WarmStartSettings(start.checkpoint, graph.warm_start_variables)
        keep = None if checkpoints_to_keep is _UNSET else checkpoints_to_keep or 0
        estimator = et.Estimator(
            make_model_fn(graph),
            config=run.run_config(
                seed=seed,
                checkpoints_to_keep=keep,
                default_to_keep=default_to_keep,
                save_steps=save_checkpoint_steps,
                save_secs=_SAVE_SECS,
                session_config=graph.session_config(training=True),
                keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours,
                deterministic=deterministic,
            ),
            warm_start_from=warm_start,
            aliases=graph.aliases(start.checkpoint) if start else None,
        )
        if held_out:
            list_pieces(held_out, "validation")  # A wrong path is refused before the training.
        input_fn: Callable[..., Any] = _no_input
        if role.task_type != "ps":
            input_fn = _training_input_fn(examples_path, graph.family, allow_misaligned_labels)
        if held_out and warm_start:
            print_held_out_scores("before", model, held_out)
        if num_steps is None and max_steps is None and max_minutes is None:
            max_steps = model.config.default_steps
        with model.explaining_mismatch():
            run.train(
                estimator,
                input_fn,
                model.record(),
                steps=num_steps,
                max_steps=max_steps,
                max_minutes=max_minutes,
                facts={"examples_path": examples_path, "model_dir": run.train_dir},
                tag_suffix=TAG_SUFFIX,
            )
        if held_out:
            tune_thresholds(run, model, held_out)


def evaluate(
    train_dir: Place,
    eval_dir: Place,
    examples_path: Place,
    hparams: Overrides = "",
    num_batches: int | None = None,
    *,
    config: str | Config | None = None,
    default_config: str = DEFAULT_CONFIG,
    best_dir: Place | None = None,
    interval_secs: float = 60,
    timeout_secs: float | None = None,
    stop_when_trained: bool = False,
) -> dict[str, Any] | None:
    """Scores each new checkpoint of a run, waiting for the first.

    Args:
        train_dir: The folder that the trainer saves into.
        eval_dir: Gets the summaries and `metrics.jsonl`. It serves one data set.
        examples_path: The held-out data.
        hparams: Overrides of what the run has stored, as for `train`.
        num_batches: Scores only the pieces of so many batches. None is all.
        config: Needed only for a model of your own, or to overrule what is recognised.
        default_config: Is preferred where a checkpoint's variables fit several configs.
        best_dir: Gets a copy of the checkpoint with the best `scores/note_f1`.
        interval_secs: The least time from one evaluation's start to the next, during training.
        timeout_secs: Returns after waiting this long for a new checkpoint.
        stop_when_trained: Returns once the trainer has ended and its last checkpoint is scored.

    Returns:
        The figures of the newest checkpoint, which are also printed.
    """
    eval_dir, examples_path = os.fspath(eval_dir), os.fspath(examples_path)
    list_pieces(examples_path, "validation")  # A wrong path is refused before the wait.

    def make_plan(trained: et.Trained) -> et.ScoringPlan:
        model = resolve_model(trained, config, hparams, default_config)
        return scoring_plan(model, examples_path, "validation", num_batches)

    best = et.BestCheckpoint(os.fspath(best_dir), BEST_METRIC, True) if best_dir else None
    following = et.Following(interval_secs, timeout_secs, stop_when_trained)
    with explaining_mismatch(choose_config(config or default_config).name):
        figures = _run_of(train_dir).follow(make_plan, eval_dir, best, following)
    return dict(figures) if figures else None


def test(
    checkpoint_path: Place,
    test_dir: Place,
    examples_path: Place,
    hparams: Overrides = "",
    num_batches: int | None = None,
    *,
    config: str | Config | None = None,
    default_config: str = DEFAULT_CONFIG,
) -> dict[str, Any]:
    """Scores one checkpoint.

    Args:
        checkpoint_path: Any of its files, its prefix, its folder, its run, or `"bundled"`.
        test_dir: Gets the summaries, `metrics.json`, `pieces.csv` and `report.html`.
        examples_path: The test data.
        hparams: Overrides of what the run has stored, as for `train`.
        num_batches: Scores only the pieces of so many batches. None is all.
        config: Needed only for a model of your own, or to overrule what is recognised.
        default_config: Is preferred where a checkpoint's variables fit several configs.

    Returns:
        The figures, which are also printed.
    """
    test_dir, examples_path = os.fspath(test_dir), os.fspath(examples_path)
    check_test_dir(test_dir, examples_path)
    trained = find_trained(None, checkpoint_path)
    model = resolve_model(trained, config, hparams, default_config)
    plan = scoring_plan(model, examples_path, "test", num_batches)
    with model.explaining_mismatch():
        return dict(open_run(trained.folder).score(plan, trained.checkpoint, test_dir))


test.__test__ = False  # type: ignore[attr-defined]  # For pytest, in modules that import it.


def _run_of(train_dir: Place | et.Run) -> et.Run:
    """The run whose checkpoints are in `train_dir`. Its best ones lie beside a `train` folder."""
    if isinstance(train_dir, et.Run):
        return train_dir
    parent, name = os.path.split(os.fspath(train_dir).rstrip("/"))
    return open_run((parent or os.curdir) if name == "train" else train_dir, train_dir=train_dir)


def _no_input() -> None:
    raise UserError("A parameter server reads no data, and may not have any.")


def _training_input_fn(
    examples_path: str, family: Family, allow_misaligned: bool
) -> Callable[..., Any]:
    hp, featurizer = family.hparams, family.featurizer(training=True)
    return make_input_fn(
        load_corpus(examples_path, featurizer, split="train", check_alignment=not allow_misaligned),
        batch_size=hp.batch_size,
        training=True,
        in_order=not hp.get("shuffle_examples", True) or hp.get("shuffle_buffer_size") == 1,
    )
