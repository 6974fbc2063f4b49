"""Exporting the training and evaluation graphs, before that was a method of `Estimator`."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.core.estimator import Estimator
from estimator_trainer.export.receivers import build_raw_supervised_input_receiver_fn
from estimator_trainer.graph.spec import ModeKeys

__all__ = [
    "build_supervised_input_receiver_fn_from_input_fn",
    "export_all_saved_models",
    "export_saved_model_for_mode",
]


def export_all_saved_models(
    estimator: Estimator,
    export_dir_base: Any,
    input_receiver_fn_map: Mapping[str, Any],
    assets_extra: Mapping[str, str] | None = None,
    as_text: bool = False,
    checkpoint_path: Any = None,
    strip_default_attrs: bool = True,
) -> bytes:
    """See `Estimator.experimental_export_all_saved_models`."""
    return estimator.experimental_export_all_saved_models(
        export_dir_base, input_receiver_fn_map, assets_extra, as_text, checkpoint_path
    )


def export_saved_model_for_mode(
    estimator: Estimator,
    export_dir_base: Any,
    input_receiver_fn: Any,
    assets_extra: Mapping[str, str] | None = None,
    as_text: bool = False,
    checkpoint_path: Any = None,
    mode: str = ModeKeys.PREDICT,
    strip_default_attrs: bool = True,
) -> bytes:
    """`export_all_saved_models` for one mode."""
    return export_all_saved_models(
        estimator,
        export_dir_base,
        {mode: input_receiver_fn},
        assets_extra,
        as_text,
        checkpoint_path,
    )


def build_supervised_input_receiver_fn_from_input_fn(
    input_fn: Callable[..., Any], **input_fn_args: Any
) -> Callable[[], Any]:
    """A receiver of features and labels like those that `input_fn(**input_fn_args)` gives."""
    with tf.Graph().as_default():
        batch = input_fn(**input_fn_args)
        if isinstance(batch, tf.compat.v2.data.Dataset):
            batch = tf.data.make_initializable_iterator(batch).get_next()
    return build_raw_supervised_input_receiver_fn(*batch)
