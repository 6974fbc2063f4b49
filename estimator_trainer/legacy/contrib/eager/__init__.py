"""`tf.contrib.eager`, known as `tfe`: eager execution before it was the default."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.eager import backprop, context
from tensorflow.python.framework import test_util
from tensorflow.python.ops import resource_variable_ops, variable_scope
from tensorflow.python.trackable import autotrackable

from .._borrow import borrow
from . import metrics

__all__ = ["Iterator", "Saver", "get_optimizer_variables", "list_devices", "metrics"]
_BORROWED = {
    tf: """GradientTape TensorSpec custom_gradient defun=function enable_eager_execution
        executing_eagerly function in_eager_mode=executing_eagerly make_template
        py_func=py_function""",
    backprop: """gradients_function implicit_gradients=implicit_grad
        implicit_value_and_gradients=implicit_val_and_grad
        value_and_gradients_function=val_and_grad_function""",
    context: """ASYNC DEVICE_PLACEMENT_EXPLICIT DEVICE_PLACEMENT_SILENT DEVICE_PLACEMENT_WARN SYNC
        async_clear_error async_wait execution_mode num_gpus set_execution_mode""",
    test_util: """run_all_tests_in_graph_and_eager_modes=run_all_in_graph_and_eager_modes
        run_test_in_graph_and_eager_modes=run_in_graph_and_eager_modes""",
    tf.train: "Checkpoint",
    autotrackable: "Checkpointable=AutoTrackable",
    resource_variable_ops: "Variable=ResourceVariable",
    variable_scope: "EagerVariableStore",
}
__all__ += borrow(globals(), _BORROWED)


def Iterator(dataset: tf.data.Dataset) -> Any:
    """An iterator over a dataset, with `next` and `get_next`."""
    return iter(dataset)


class Saver:
    """Saves and restores variables by name, without a session."""

    def __init__(self, var_list: Sequence[tf.Variable] | Mapping[str, tf.Variable]) -> None:
        self._saver = tf.train.Saver(var_list)

    def save(self, file_prefix: str, global_step: Any = None) -> str:
        return self._saver.save(None, file_prefix, global_step, write_meta_graph=False)

    def restore(self, file_prefix: str) -> None:
        self._saver.restore(None, file_prefix)


def get_optimizer_variables(optimizer: tf.train.Optimizer) -> list[tf.Variable]:
    """The variables that hold an optimizer's state."""
    return optimizer.variables()


def list_devices() -> list[str]:
    """The names of the devices."""
    return context.context().devices()
