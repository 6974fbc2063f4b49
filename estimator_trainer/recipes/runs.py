"""What the recipes' commands do alike: hold a run's folder, find its model, and evaluate it."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import estimator_trainer as et
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.errors import UserError
from estimator_trainer.runs.figures import print_figures, write_figures
from estimator_trainer.writing import atomic_write

__all__ = [
    "Trained",
    "add_evaluation_flags",
    "begin_run",
    "evaluate",
    "evaluate_once",
    "find_trained",
    "holding",
    "run_config",
    "settings_of",
    "stored_record",
    "trained_for_evaluation",
]

_SAVE_SECS = 120


class Trained(NamedTuple):
    checkpoint: str
    record: et.RunRecord


def add_evaluation_flags(flags: Flags, timeout_secs: float = 0) -> None:
    flags.path("checkpoint_path", None, "Score this checkpoint, once, instead of the run's newest.")
    flags.number(
        "timeout",
        timeout_secs,
        "Follow the run until these seconds pass with no new checkpoint. 0 scores once.",
        0,
    )
    flags.boolean("stop_when_trained", False, "Follow the run until its trainer has ended.")
    flags.number("eval_interval_secs", 0, "The least time from one evaluation to the next.", 0)


def stored_record(folder: Path, recipe: str) -> et.RunRecord | None:
    """The record of the run in `folder`, if it has a checkpoint. TensorFlow is not needed."""
    if not et.holds_checkpoint(folder):
        return None
    record = et.RunRecord.load(folder)
    if record is None or record.config.partition("/")[0] != recipe:
        raise UserError(f"The checkpoints in {folder} are not of the {recipe} recipe.")
    return record


def settings_of(
    args: Args,
    stored: Mapping[str, Any],
    fixed: Sequence[str],
    free: Sequence[str],
    ends: Sequence[str],
) -> et.HParams:
    """Each is the flag that was given, else what the run has stored, else the flag's default.

    `ends` are the limits on training. If any is given, the others are None, not cutting it short.
    """
    values = {name: getattr(args, name, None) for name in (*fixed, *free, *ends)}
    for name in values.keys() & stored.keys():
        if name not in args.given:
            values[name] = stored[name]
        elif name in fixed and values[name] != stored[name]:
            raise UserError(
                f"The run has --{name}={stored[name]}, not {values[name]}. Leave the flag out, or "
                "train in a new folder."
            )
    if args.given.intersection(ends):
        values |= {name: None for name in ends if name not in args.given}
    return et.HParams(**values)


def find_trained(path: str | Path, recipe: str) -> Trained:
    """The checkpoint that `path` means: a run, a folder of checkpoints, or a file of one."""
    inside = Path(path, "train")
    checkpoint = et.find_checkpoint(inside if et.holds_checkpoint(inside) else path)
    record = stored_record(Path(checkpoint).parent, recipe)
    assert record is not None
    return Trained(checkpoint, record)


def trained_for_evaluation(args: Args, folder: Path, recipe: str) -> Trained:
    """Starts TensorFlow. An evaluator that follows a run may have to wait for its trainer."""
    start_tensorflow(args.log)
    if _follows(args):
        et.wait_for_checkpoint(str(folder), args.timeout or None, args.stop_when_trained)
    return find_trained(args.checkpoint_path or folder, recipe)


@contextlib.contextmanager
def holding(folder: Path, log: str) -> Iterator[None]:
    """Claims `folder` and only then starts TensorFlow, so that an evaluator knows we are coming."""
    is_chief = et.ClusterRole.from_environment().is_chief
    with et.claim_run(folder) if is_chief else contextlib.nullcontext():
        start_tensorflow(log)
        yield


def run_config(folder: Path, seed: int, save_steps: int | None, **settings: Any) -> et.RunConfig:
    """Without `save_steps`, a checkpoint is saved every two minutes."""
    return et.RunConfig(
        model_dir=str(folder),
        tf_random_seed=seed,
        save_checkpoints_steps=save_steps or None,
        save_checkpoints_secs=None if save_steps else _SAVE_SECS,
        checkpoint_save_graph_def=False,
        progress_bar=True,
        **settings,
    )


def begin_run(config: et.RunConfig, record: et.RunRecord, fixed: Iterable[str], data: str) -> None:
    """Stores what builds the model again, and shows it in TensorBoard."""
    if config.is_chief:
        record.save(config.model_dir, fixed=fixed)
        facts = {"config": record.config, "data": data}
        et.summaries.describe_job(config.model_dir, record.hparams, facts)


def evaluate(
    args: Args,
    estimator: et.Estimator,
    input_fn: Callable[..., Any],
    checkpoint: str,
    *,
    eval_dir: Path,
    best_dir: Path,
    best_metric: str,
    data: object,
    steps: int | None = None,
) -> None:
    """Scores once or follows the run, as `add_evaluation_flags` say, and prints the figures.

    `data` is any JSON that tells what is scored, and how.
    """
    if not _follows(args):
        evaluate_once(estimator, input_fn, eval_dir, checkpoint, steps)
        return
    _keep_to_one_data_set(eval_dir, [data, steps])
    if figures := et.evaluate_repeatedly(
        estimator,
        input_fn,
        eval_dir=eval_dir,
        steps=steps,
        interval_secs=args.eval_interval_secs,
        timeout_secs=args.timeout or None,
        stop_when_trained=args.stop_when_trained,
        best_dir=best_dir,
        best_metric=best_metric,
    ):
        write_figures(eval_dir, figures)
        print_figures(figures)


def evaluate_once(
    estimator: et.Estimator,
    input_fn: Callable[..., Any],
    eval_dir: Path,
    checkpoint: str | None = None,
    steps: int | None = None,
) -> None:
    """Scores a checkpoint, by default the newest, and writes and prints the figures."""
    results = estimator.evaluate(input_fn, steps, checkpoint_path=checkpoint, output_dir=eval_dir)
    figures = et.scalar_metrics(results)
    write_figures(eval_dir, figures)
    print_figures(figures)


def _keep_to_one_data_set(eval_dir: Path, data: object) -> None:
    """A follower scores no checkpoint twice, so it would report another set's figures."""
    stamp, digest = eval_dir / "data.sha256", hashlib.sha256(json.dumps(data).encode()).hexdigest()
    if (eval_dir / "metrics.jsonl").exists() and stamp.exists() and stamp.read_text() != digest:
        raise UserError(
            f"{eval_dir} holds the figures of other data or settings. Evaluate into another "
            "folder (see --help), or score once with --timeout=0."
        )
    eval_dir.mkdir(parents=True, exist_ok=True)
    with atomic_write(stamp, announce=False) as file:
        file.write(digest.encode())


def _follows(args: Args) -> bool:
    return not args.checkpoint_path and bool(args.timeout or args.stop_when_trained)
