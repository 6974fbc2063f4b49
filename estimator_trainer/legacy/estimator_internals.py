"""The private names that programs took from `tensorflow.python.estimator`'s modules."""

import math
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.graph.model import argument_names, as_batch

__all__ = [
    "AVERAGE_LOSS_METRIC_KEY",
    "LOSS_METRIC_KEY",
    "EstimatorV2",
    "Path",
    "TaskType",
    "fn_args",
    "get_timestamped_dir",
    "parse_input_fn_result",
    "parse_iterator_result",
]

LOSS_METRIC_KEY = "loss"
AVERAGE_LOSS_METRIC_KEY = "average_loss"
EstimatorV2 = et.Estimator


class TaskType:
    """The kinds of task in TF_CONFIG."""

    CHIEF = "chief"
    EVALUATOR = "evaluator"
    MASTER = "master"
    PS = "ps"
    WORKER = "worker"


def fn_args(fn: Any) -> tuple[str, ...]:
    """The names of the arguments that `fn` still takes."""
    return tuple(argument_names(fn))


def get_timestamped_dir(dir_base: str | bytes) -> bytes:
    """A path in `dir_base` that is named by the time, and not taken."""
    secs = int(time.time())
    while tf.io.gfile.exists(path := os.path.join(os.fsencode(dir_base), b"%d" % secs)):
        secs += 1
    return path


get_timestamped_export_dir = get_timestamped_dir


def parse_iterator_result(result: Any) -> tuple[Any, Any]:
    """(features, labels) of one batch, which may have no labels."""
    return tuple(result) if isinstance(result, tuple | list) else (result, None)


def parse_input_fn_result(result: Any) -> tuple[Any, Any, list[tf.train.SessionRunHook]]:
    """(features, labels, the hooks that start them) of what an `input_fn` returned."""
    return as_batch(result)


def _load_global_step_from_checkpoint_dir(checkpoint_dir: str) -> int:
    checkpoint = et.latest_checkpoint(checkpoint_dir)
    return et.checkpoint_step(checkpoint) if checkpoint else 0


class Path(NamedTuple):
    """An export. The functions below, from the module `gc`, choose the ones to keep."""

    path: str
    export_version: Any


_Filter = Callable[[list[Path]], list[Path]]


def _get_paths(base_dir: str | bytes, parser: Callable[[Path], Path | None]) -> list[Path]:
    folder = tf.compat.as_str_any(base_dir)
    names = tf.io.gfile.listdir(folder)
    parsed = (parser(Path(os.path.join(folder, name.rstrip("/")), None)) for name in names)
    return sorted(path for path in parsed if path)


def _versioned(paths: list[Path]) -> list[Path]:
    known = (path for path in paths if path.export_version is not None)
    return sorted(known, key=lambda path: path.export_version)


def _largest_export_versions(n: int) -> _Filter:
    return lambda paths: sorted(_versioned(paths)[::-1][:n])


def _one_of_every_n_export_versions(n: int) -> _Filter:
    """Keeps the last of [0, n], of (n, 2n], and so on."""

    def keep(paths: list[Path]) -> list[Path]:
        last = {max(math.ceil(path.export_version / n), 1): path for path in _versioned(paths)}
        return sorted(last.values())

    return keep


def _mod_export_version(n: int) -> _Filter:
    return lambda paths: sorted(path for path in paths if path.export_version % n == 0)


def _union(lf: _Filter, rf: _Filter) -> _Filter:
    return lambda paths: sorted({*lf(paths), *rf(paths)})


def _negation(f: _Filter) -> _Filter:
    return lambda paths: sorted(set(paths) - set(f(paths)))
