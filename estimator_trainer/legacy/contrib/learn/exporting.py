"""Serving inputs, and the exports of an `Experiment`. Also known as `learn.utils`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import estimator_trainer as et
from estimator_trainer.graph.model import argument_names

__all__ = [
    "ExportStrategy",
    "InputFnOps",
    "build_default_serving_input_fn",
    "build_parsing_serving_input_fn",
    "make_export_strategy",
]


class InputFnOps(NamedTuple):
    """The features of a served model, and the placeholders that a request fills."""

    features: Any
    labels: Any
    default_inputs: Any

    def as_receiver(self) -> Any:
        """The same for a `tf.estimator.Estimator`."""
        if isinstance(self.features, dict):
            return et.export.ServingInputReceiver(self.features, self.default_inputs)
        return et.export.TensorServingInputReceiver(self.features, self.default_inputs)


class ExportStrategy(NamedTuple):
    """A folder's name under `export/`, and the function that writes there.

    `export_fn` takes an estimator and the folder, then any of `checkpoint_path`, `eval_result`
    and `strip_default_attrs`.
    """

    name: str
    export_fn: Callable[..., Any]
    strip_default_attrs: bool | None = None

    def export(
        self,
        estimator: Any,
        export_path: str,
        checkpoint_path: str | None = None,
        eval_result: Mapping[str, Any] | None = None,
    ) -> Any:
        offered = {
            "checkpoint_path": checkpoint_path,
            "eval_result": eval_result,
            "strip_default_attrs": self.strip_default_attrs,
        }
        wanted = {name: offered[name] for name in argument_names(self.export_fn) if name in offered}
        return self.export_fn(estimator, export_path, **wanted)


def build_parsing_serving_input_fn(
    feature_spec: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], InputFnOps]:
    """A serving input that takes serialised `Example` records."""
    build = et.export.build_parsing_serving_input_receiver_fn
    return _as_input_fn(build(feature_spec, default_batch_size))


def build_default_serving_input_fn(
    features: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], InputFnOps]:
    """A serving input that takes tensors like `features`."""
    return _as_input_fn(et.export.build_raw_serving_input_receiver_fn(features, default_batch_size))


def make_export_strategy(
    serving_input_fn: Callable[[], Any],
    default_output_alternative_key: str | None = None,
    assets_extra: Mapping[str, str] | None = None,
    as_text: bool = False,
    exports_to_keep: int | None = 5,
    strip_default_attrs: bool | None = None,
) -> ExportStrategy:
    """Exports a SavedModel of either kind of estimator to `export/Servo`, and keeps the newest."""

    def receiver_fn() -> Any:
        given = serving_input_fn()
        return given.as_receiver() if isinstance(given, InputFnOps) else given

    exporter = et.LatestExporter("Servo", receiver_fn, assets_extra, as_text, exports_to_keep)

    def export_fn(estimator: Any, folder: str, checkpoint_path: Any = None) -> bytes | None:
        if not isinstance(estimator, et.Estimator):
            estimator = estimator.as_estimator(output_key=default_output_alternative_key)
        return exporter.export(estimator, folder, checkpoint_path, {}, False)

    return ExportStrategy(exporter.name, export_fn, strip_default_attrs)


def _as_input_fn(receiver_fn: Callable[[], Any]) -> Callable[[], InputFnOps]:
    def input_fn() -> InputFnOps:
        receiver = receiver_fn()
        return InputFnOps(receiver.features, None, receiver.receiver_tensors)

    return input_fn
