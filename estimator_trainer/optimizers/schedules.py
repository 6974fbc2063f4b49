"""Learning rates as float32 scalars. `step` is the global step unless another count is given."""

import tensorflow.compat.v1 as tf

from estimator_trainer.graph.budget import training_progress

__all__ = ["budget_decay", "exponential_decay", "polynomial_decay", "warmup_decay"]

_DECAYING_SHARE = 0.7


def exponential_decay(rate: float, decay_steps: int, decay_rate: float) -> tf.Tensor:
    """`rate`, multiplied by `decay_rate` once every `decay_steps` global steps."""
    step = tf.train.get_or_create_global_step()
    return tf.train.exponential_decay(rate, step, decay_steps, decay_rate, staircase=True)


def polynomial_decay(
    rate: float, decay_steps: int | None, power: float = 1.0, *, step: tf.Tensor | None = None
) -> tf.Tensor:
    """`rate * (1 - step / decay_steps) ** power`, and then 0. None decays over the whole budget."""
    done = _count(step) / decay_steps if decay_steps else training_progress()
    return rate * tf.maximum(1 - done, 0.0) ** power


def warmup_decay(width: int, warmup_steps: int, *, step: tf.Tensor | None = None) -> tf.Tensor:
    """The Transformer's rate: `width ** -0.5 * min(n ** -0.5, n * warmup_steps ** -1.5)`.

    `n` counts updates from 1, so that the first has a rate.
    """
    number = _count(step) + 1
    return width**-0.5 * tf.minimum(number**-0.5, number * max(warmup_steps, 1) ** -1.5)


def budget_decay(rate: float, warmup_steps: int, *, step: tf.Tensor | None = None) -> tf.Tensor:
    """Rises to `rate`, holds it, and falls straight to 0 over the last 70% of the budget.

    It gets the most out of a run of any length, in steps or in minutes.
    """
    warming = (_count(step) + 1) / max(warmup_steps, 1)
    decaying = (1 - training_progress()) / _DECAYING_SHARE
    return rate * tf.clip_by_value(tf.minimum(warming, decaying), 0, 1)


def _count(step: tf.Tensor | None) -> tf.Tensor:
    return tf.cast(tf.train.get_or_create_global_step() if step is None else step, tf.float32)
