"""Exporters, which `train_and_evaluate` calls after each evaluation."""

import abc
import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.core.estimator import Estimator
from estimator_trainer.export.saved_model import list_exports
from estimator_trainer.graph.budget import check_limits
from estimator_trainer.graph.model import check_signature
from estimator_trainer.summaries import read_metrics

_Metrics = Mapping[str, Any]
_ReceiverFn = Callable[[], Any]

_COMPARED = ("best_eval_result", "current_eval_result")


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


class _SelectiveExporter(Exporter):
    """Exports what `_is_wanted` chooses, and deletes all but the newest exports."""

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: _ReceiverFn | None,
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        check_limits(exports_to_keep=exports_to_keep)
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


class LatestExporter(_SelectiveExporter):
    """Exports every evaluated checkpoint, and keeps the newest `exports_to_keep`."""


class FinalExporter(_SelectiveExporter):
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
    try:
        return current_eval_result["loss"] < best_eval_result["loss"]
    except (KeyError, TypeError):
        raise ValueError(
            f"BestExporter compares by 'loss', and got best_eval_result={best_eval_result} and "
            f"current_eval_result={current_eval_result}. Give it a compare_fn for other metrics."
        ) from None


class BestExporter(_SelectiveExporter):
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
        check_signature("compare_fn", compare_fn, _COMPARED, _COMPARED)
        self._compare_fn = compare_fn
        self._pattern = event_file_pattern
        self._best: dict[str, _Metrics] = {}  # By export folder: one EvalSpec may serve many runs.

    def _is_wanted(self, estimator: Estimator, base_dir: str, result: _Metrics, last: bool) -> bool:
        if base_dir not in self._best and self._pattern and list_exports(base_dir):
            for step, earlier in read_metrics(estimator.model_dir, self._pattern).items():
                if step != result.get("global_step"):
                    self._is_new_best(base_dir, {**earlier, "global_step": step})
        return self._is_new_best(base_dir, result)

    def _is_new_best(self, base_dir: str, result: _Metrics) -> bool:
        wins = base_dir not in self._best or self._compare_fn(
            best_eval_result=self._best[base_dir], current_eval_result=result
        )
        if wins:
            self._best[base_dir] = result
        return wins
