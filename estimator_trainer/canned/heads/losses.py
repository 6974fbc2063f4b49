"""Reducing per-example losses to the scalar training loss."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned.heads.tensors import with_shape_of
from estimator_trainer.errors import UserError
from estimator_trainer.graph.model import call_with_named, check_signature

MEAN_OVER_BATCH = "sum_over_batch_size"

# What each reduction divides the weighted sum by, given a weight for each element of the loss.
_DIVISORS: dict[str, Callable[[tf.Tensor], Any] | None] = {
    "sum": None,
    MEAN_OVER_BATCH: tf.size,
    "auto": tf.size,
    tf.losses.Reduction.SUM: None,
    tf.losses.Reduction.SUM_OVER_BATCH_SIZE: tf.size,
    tf.losses.Reduction.MEAN: tf.reduce_sum,
    tf.losses.Reduction.SUM_BY_NONZERO_WEIGHTS: tf.math.count_nonzero,
}


def check_reduction(reduction: Any) -> None:
    """Raises `UserError` unless `reduction`, of either generation, gives a scalar."""
    if reduction not in _DIVISORS:
        raise UserError(
            f"loss_reduction is {reduction!r}. Choose one that gives a single number: "
            f"{', '.join(_DIVISORS)}."
        )


def is_sum(reduction: str) -> bool:
    """Whether the loss grows with the batch."""
    return _DIVISORS[reduction] is None


def reduced(losses: tf.Tensor, weights: Any, reduction: str) -> tf.Tensor:
    """The weighted sum of `losses`, divided as `reduction` says."""
    # Where tf.losses leaves it, for optimizers to tell whether replicas add up or average.
    tf.get_default_graph()._last_loss_reduction = reduction
    total = tf.reduce_sum(losses * weights if tf.is_tensor(weights) else losses)
    divisor = _DIVISORS[reduction]
    if divisor is None:
        return total
    each = losses if divisor is tf.size else tf.broadcast_to(weights, tf.shape(losses))
    return tf.math.divide_no_nan(total, tf.cast(divisor(each), total.dtype))


def regularized(loss: tf.Tensor, regularization_losses: Sequence[Any] | None) -> tf.Tensor:
    """`loss` plus any `regularization_losses`."""
    return loss + tf.add_n(list(regularization_losses)) if regularization_losses else loss


def check_loss_fn(loss_fn: Callable[..., Any]) -> None:
    """Raises `ValueError` unless `call_loss_fn` can call it."""
    check_signature("loss_fn", loss_fn, ("labels", "logits", "features"), ("labels", "logits"))


def call_loss_fn(
    loss_fn: Callable[..., Any],
    labels: tf.Tensor,
    logits: tf.Tensor,
    features: Any,
    expected_loss_dim: int = 1,
) -> tf.Tensor:
    """A user's loss for each example, which must have a last axis of the expected size."""
    losses = call_with_named(loss_fn, labels=labels, logits=logits, features=features)
    cure = " Return a loss for each example, with no mean over the batch."
    return with_shape_of(
        tf.convert_to_tensor(losses), logits, expected_loss_dim, "The losses of loss_fn", cure
    )
