"""Training, continuous evaluation and the one-shot test, as the original's three functions.

`hparams` is an `HParams`, a dict or a `name=value,...` string. It overrides what a run has stored.
"""

from __future__ import annotations

import contextlib
import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import estimator_trainer as et
from estimator_trainer.runs.figures import print_figures, write_figures
from transcription.backends.checkpoint import check_fits_checkpoint
from transcription.data.corpus import load_corpus
from transcription.data.input_fn import make_input_fn
from transcription.data.sources import list_pieces
from transcription.models.family import Family
from transcription.models.model_fn import make_model_fn
from transcription.models.runs import (
    DEFAULT_CONFIG,
    Model,
    Overrides,
    find_checkpoint,
    resolve_model,
)
from transcription.models.thresholds import choose_thresholds
from transcription.notes import Notes
from transcription.scoring import Scoring
from transcription.transcriber import Transcriber

__all__ = ["evaluate", "test", "train"]

_log = logging.getLogger(__name__)

_SAVE_SECS = 300
_BEST_METRIC = "scores/note_f1"

PathLike = str | Path


def train(
    train_dir: PathLike,
    examples_path: PathLike,
    hparams: Overrides = "",
    checkpoints_to_keep: int = 5,
    keep_checkpoint_every_n_hours: float = 1,
    num_steps: int | None = None,
    *,
    config: str | None = None,
    default_config: str = DEFAULT_CONFIG,
    max_steps: int | None = None,
    max_minutes: float | None = None,
    warm_start_from: str | None = None,
    eval_examples_path: PathLike | None = None,
    seed: int | None = None,
    deterministic: bool = False,
    save_checkpoint_steps: int | None = None,
) -> None:
    """Trains, or resumes, until the first limit: `num_steps` more, step `max_steps`, `max_minutes`.

    A new run is of `config`, else of the model at `warm_start_from`, else of `default_config`.
    """
    train_dir, examples_path = str(train_dir), str(examples_path)
    role = et.ClusterRole.from_environment()
    with et.claim_run(train_dir) if role.is_chief else contextlib.nullcontext():
        resumed = et.latest_checkpoint(train_dir)
        start = resumed or (warm_start_from and find_checkpoint(warm_start_from)) or None
        model = resolve_model(start, config, hparams, default_config)
        graph = model.graph()
        family = graph.family
        if resumed and role.is_chief and not et.RunRecord.load(train_dir):
            # Hparams that don't fit another program's checkpoint must not be stored beside it.
            check_fits_checkpoint(model)
        if eval_examples_path and role.is_chief:
            list_pieces(eval_examples_path, "validation")
        # A parameter server never reads, and may not have the data.
        input_fn = tuple if role.task_type == "ps" else _training_input_fn(examples_path, family)
        run_config = et.RunConfig(
            model_dir=train_dir,
            tf_random_seed=0 if deterministic and seed is None else seed,
            save_checkpoints_steps=save_checkpoint_steps,
            save_checkpoints_secs=None if save_checkpoint_steps else _SAVE_SECS,
            session_config=graph.session_config(training=True),
            keep_checkpoint_max=checkpoints_to_keep,
            keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours,
            checkpoint_save_graph_def=False,
            deterministic=deterministic,
            progress_bar=True,
        )
        estimator = et.Estimator(
            graph.training_model_fn(make_model_fn(graph)),
            config=run_config,
            warm_start_from=None
            if resumed or not start
            else et.WarmStartSettings(start, graph.warm_start_variables),
            aliases=graph.aliases(start) if start else None,
        )
        if role.is_chief:
            model.record().save(train_dir, fixed=family.fixed_hparams)
            _describe_job(train_dir, model, examples_path)
        if num_steps is not None and max_steps is not None:
            done = et.checkpoint_step(resumed) if resumed else 0
            max_steps = min(done + num_steps, max_steps)
            num_steps = None
        elif num_steps is None and max_steps is None and max_minutes is None:
            max_steps = model.config.default_steps
        with model.explaining_mismatch():
            estimator.train(input_fn, steps=num_steps, max_steps=max_steps, max_minutes=max_minutes)
        if eval_examples_path and role.is_chief:
            trained = dataclasses.replace(model, checkpoint=et.find_checkpoint(train_dir))
            _tune_decoding(trained, str(eval_examples_path))


def evaluate(
    train_dir: PathLike,
    eval_dir: PathLike,
    examples_path: PathLike,
    hparams: Overrides = "",
    num_batches: int | None = None,
    *,
    config: str | None = None,
    default_config: str = DEFAULT_CONFIG,
    best_dir: PathLike | None = None,
    interval_secs: float = 60,
    timeout_secs: float | None = None,
    stop_when_trained: bool = False,
) -> dict[str, float] | None:
    """Scores each new checkpoint of `train_dir`, waiting for the first. Returns the last scores."""
    train_dir, examples_path = str(train_dir), str(examples_path)
    list_pieces(examples_path, "validation")
    first = et.wait_for_checkpoint(train_dir, timeout_secs, stop_when_trained)
    model = resolve_model(first, config, hparams, default_config)
    scoring = Scoring(model, examples_path, "validation", num_batches)
    _describe_job(str(eval_dir), model, examples_path)
    with model.explaining_mismatch():
        result = et.evaluate_repeatedly(
            scoring.estimator(),
            scoring.input_fn,
            eval_dir=str(eval_dir),
            steps=scoring.num_pieces,
            interval_secs=interval_secs,
            timeout_secs=timeout_secs,
            stop_when_trained=stop_when_trained,
            best_dir=best_dir and str(best_dir),
            best_metric=_BEST_METRIC,
            higher_is_better=True,
        )
    return result and et.scalar_metrics(result)


def test(
    checkpoint_path: PathLike,
    test_dir: PathLike,
    examples_path: PathLike,
    hparams: Overrides = "",
    num_batches: int | None = None,
    *,
    config: str | None = None,
    default_config: str = DEFAULT_CONFIG,
) -> dict[str, float]:
    """Scores one checkpoint. Prints and returns the figures, and writes them with a report."""
    test_dir, examples_path = Path(test_dir), str(examples_path)
    model = resolve_model(find_checkpoint(str(checkpoint_path)), config, hparams, default_config)
    scoring = Scoring(model, examples_path, "test", num_batches)
    pieces: list[tuple[str, Notes, Notes]] = []
    with model.explaining_mismatch():
        result = scoring.estimator(lambda *piece: pieces.append(piece)).evaluate(
            scoring.input_fn,
            steps=scoring.num_pieces,
            checkpoint_path=model.checkpoint,
            output_dir=str(test_dir),
        )
    figures = et.scalar_metrics(result)
    _describe_job(str(test_dir), model, examples_path)
    write_figures(test_dir, figures)
    scoring.write_report(test_dir / "report.html", pieces)
    print_figures(figures)
    return figures


test.__test__ = False  # type: ignore[attr-defined]  # For pytest, in modules that import it.


def _training_input_fn(examples_path: str, family: Family) -> Callable[..., Any]:
    hp = family.hparams
    return make_input_fn(
        load_corpus(examples_path, family.featurizer(training=True), split="train"),
        batch_size=hp.batch_size,
        training=True,
        in_order=not hp.get("shuffle_examples", True) or hp.get("shuffle_buffer_size") == 1,
    )


def _tune_decoding(model: Model, examples_path: str) -> None:
    """Chooses the decoding thresholds on held-out pieces, and stores them."""
    pieces = []
    with Transcriber(model) as transcriber:
        corpus = load_corpus(examples_path, transcriber.featurizer, split="validation")
        for example in map(corpus.whole, range(len(corpus))):
            spec = example.spec if example.transcribe_spec is None else example.transcribe_spec
            assert example.notes is not None
            pieces.append((transcriber.all_outputs(spec), example.notes))
    chosen = choose_thresholds(model.family(), pieces)
    _log.info("Chosen on %s: %s", examples_path, ",".join(f"{k}={v}" for k, v in chosen.items()))
    model.hparams.override_from_dict(chosen)
    model.record().save(Path(str(model.checkpoint)).parent, announce=False)


def _describe_job(folder: str, model: Model, examples_path: str) -> None:
    """Text summaries, under the original's tags."""
    texts = {"config": model.config.name, "examples_path": examples_path, "model_dir": folder}
    et.summaries.describe_job(folder, model.hparams.values(), texts, suffix="_1")
