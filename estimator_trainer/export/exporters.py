"""Exporters, which `train_and_evaluate` calls after each evaluation."""

import abc
import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.estimator import Estimator
from estimator_trainer.export.saved_model import list_exports
from estimator_trainer.model import argument_names
from estimator_trainer.summaries import read_metrics

__all__ = ["BestExporter", "Exporter", "FinalExporter", "LatestExporter"]

_Metrics = Mapping[str, Any]
_ReceiverFn = Callable[[], Any]


class Exporter(abc.ABC):
    """Decides whether to export an evaluated checkpoint, and does so."""

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """The name of its folder under `<model_dir>/export`."""

    @abc.abstractmethod
    def export(
        self,
        estimator: Estimator,
        export_path: str,
        checkpoint_path: str,
        eval_result: _Metrics,
        is_the_final_export: bool,
    ) -> bytes | None:
        """Returns the new export's folder, or None if it made none."""


class _SavedModelExporter(Exporter):
    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: _ReceiverFn | None,
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        if exports_to_keep is not None and exports_to_keep <= 0:
            raise ValueError(
                f"`exports_to_keep`, if provided, must be a positive number. Got {exports_to_keep}"
            )
        self._name = name
        self._receiver_fn = serving_input_receiver_fn
        self._assets_extra = assets_extra
        self._as_text = as_text
        self._keep = exports_to_keep

    @property
    def name(self) -> str:
        return self._name

    def export(
        self,
        estimator: Estimator,
        export_path: str,
        checkpoint_path: str,
        eval_result: _Metrics,
        is_the_final_export: bool,
    ) -> bytes | None:
        base_dir = tf.compat.as_str_any(export_path)
        if not self._is_wanted(estimator, base_dir, eval_result, is_the_final_export):
            return None
        folder = estimator.export_saved_model(
            export_path,
            self._receiver_fn,
            assets_extra=self._assets_extra,
            as_text=self._as_text,
            checkpoint_path=checkpoint_path,
        )
        for old in list_exports(base_dir)[: -self._keep] if self._keep else ():
            with contextlib.suppress(tf.errors.NotFoundError):
                tf.io.gfile.rmtree(old)
        return folder

    def _is_wanted(self, estimator: Estimator, base_dir: str, result: _Metrics, last: bool) -> bool:
        return True


class LatestExporter(_SavedModelExporter):
    """Exports every evaluated checkpoint, and keeps the newest `exports_to_keep`."""


class FinalExporter(_SavedModelExporter):
    """Exports once, when training has reached `max_steps`."""

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: _ReceiverFn,
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, None)

    def _is_wanted(self, estimator: Estimator, base_dir: str, result: _Metrics, last: bool) -> bool:
        return last


def _has_lower_loss(best_eval_result: _Metrics, current_eval_result: _Metrics) -> bool:
    for name, result in ("best", best_eval_result), ("current", current_eval_result):
        if not result or "loss" not in result:
            raise ValueError(f"{name}_eval_result cannot be empty or no loss is found in it.")
    return current_eval_result["loss"] < best_eval_result["loss"]


class BestExporter(_SavedModelExporter):
    """Exports each checkpoint that beats all before it, according to `compare_fn`.

    After a restart it recalls the best from the event files that `event_file_pattern` matches.
    """

    def __init__(
        self,
        name: str = "best_exporter",
        serving_input_receiver_fn: _ReceiverFn | None = None,
        event_file_pattern: str | None = "eval/*.tfevents.*",
        compare_fn: Callable[..., bool] = _has_lower_loss,
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, exports_to_keep)
        _check_compare_fn(compare_fn)
        self._compare_fn = compare_fn
        self._pattern = event_file_pattern
        self._best: _Metrics | None = None

    def _is_wanted(self, estimator: Estimator, base_dir: str, result: _Metrics, last: bool) -> bool:
        if self._best is None and self._pattern and list_exports(base_dir):
            for step, earlier in read_metrics(estimator.model_dir, self._pattern).items():
                if step != result.get("global_step"):
                    self._challenge({**earlier, "global_step": step})
        return self._challenge(result)

    def _challenge(self, result: _Metrics) -> bool:
        wins = self._best is None or self._compare_fn(
            best_eval_result=self._best, current_eval_result=result
        )
        if wins:
            self._best = result
        return wins


def _check_compare_fn(compare_fn: Callable[..., bool] | None) -> None:
    if compare_fn is None:
        raise ValueError("`compare_fn` must not be None.")
    names, expected = argument_names(compare_fn), ("best_eval_result", "current_eval_result")
    for name in expected:
        if name not in names:
            raise ValueError(f"compare_fn ({compare_fn}) must include {name} argument.")
    if others := [name for name in names if name not in expected]:
        raise ValueError(f"compare_fn ({compare_fn}) has following not expected args: {others}")
