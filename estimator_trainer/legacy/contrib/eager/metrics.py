"""`tfe.metrics`: objects that are called with each batch, and asked for their `result`."""

from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import summary_ops_v2

__all__ = ["Accuracy", "BinaryAccuracy", "CategoricalAccuracy", "Mean", "SparseAccuracy"]


class Mean:
    """The weighted mean of all values so far."""

    def __init__(
        self,
        name: str | None = None,
        dtype: tf.DType = tf.float64,
        use_global_variables: bool = False,
    ) -> None:
        self.name = name or type(self).__name__
        self.dtype = dtype
        kind = (
            tf.GraphKeys.GLOBAL_VARIABLES if use_global_variables else tf.GraphKeys.LOCAL_VARIABLES
        )
        with tf.init_scope(), tf.name_scope(self.name.replace(" ", "_")):
            self.variables = [
                tf.Variable(0, False, collections=[kind], name=part, dtype=dtype, use_resource=True)
                for part in ("numer", "denom")
            ]
        self.numer, self.denom = self.variables

    def __call__(self, values: Any, weights: Any = None) -> Any:
        return self._after_adding(values, weights, [values])

    def result(self, write_summary: bool = True) -> tf.Tensor:
        """The mean, which also goes to the default summary writer."""
        mean = self.value()
        if write_summary:
            summary_ops_v2.scalar(self.name, mean)
        return mean

    def value(self) -> tf.Tensor:
        return self.numer / self.denom

    def init_variables(self) -> Any:
        """Forgets all values."""
        return tf.group([variable.assign(0) for variable in self.variables])

    def _after_adding(self, values: Any, weights: Any, arguments: list[Any]) -> Any:
        """Returns the call's own arguments, so that a metric can stand inside an expression."""
        values = tf.cast(values, self.dtype)
        scales = tf.ones_like(values) if weights is None else tf.cast(weights, self.dtype)
        updates = [
            self.numer.assign_add(tf.reduce_sum(values * scales)),
            self.denom.assign_add(tf.reduce_sum(scales)),
        ]
        given = arguments if weights is None else [*arguments, weights]
        with tf.control_dependencies(updates):
            passed = tuple(tf.identity(argument) for argument in given)
        return passed[0] if len(passed) == 1 else passed


class Accuracy(Mean):
    """How often predictions equal labels."""

    def __call__(self, labels: Any, predictions: Any, weights: Any = None) -> Any:  # type: ignore[override]
        return self._after_adding(self._hits(labels, predictions), weights, [labels, predictions])

    def _hits(self, labels: Any, predictions: Any) -> tf.Tensor:
        return tf.equal(labels, predictions)


class CategoricalAccuracy(Accuracy):
    """Accuracy for one-hot labels and a score for each class."""

    def _hits(self, labels: Any, predictions: Any) -> tf.Tensor:
        return tf.equal(tf.argmax(labels, -1), tf.argmax(predictions, -1))


class SparseAccuracy(Accuracy):
    """Accuracy for class numbers and a score for each class."""

    def _hits(self, labels: Any, predictions: Any) -> tf.Tensor:
        return tf.equal(tf.cast(labels, tf.int64), tf.argmax(predictions, -1))


class BinaryAccuracy(Accuracy):
    """Accuracy for scores that mean "true" above `threshold`."""

    def __init__(
        self, threshold: float, name: str | None = None, dtype: tf.DType = tf.float64
    ) -> None:
        super().__init__(name, dtype)
        self.threshold = threshold

    def _hits(self, labels: Any, predictions: Any) -> tf.Tensor:
        return tf.equal(tf.cast(labels, tf.bool), tf.greater(predictions, self.threshold))
