"""From a loss to the op that makes one training step, and schedules for its learning rate.

A schedule gives a float32 scalar. Its `step` is the global step unless another count is given.
"""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer import summaries
from estimator_trainer.checkpoints.restore import OPTIONAL_VARIABLES
from estimator_trainer.distributed.synchronous import start_exchange
from estimator_trainer.distributed.towers import Gradients, average_over_towers
from estimator_trainer.errors import UserError
from estimator_trainer.graph.budget import training_progress
from estimator_trainer.optimizers.precision import LossScale, all_finite, has_float16_weights

_DECAYING_SHARE = 0.7


def create_train_op(
    loss: tf.Tensor,
    optimizer: tf.train.Optimizer,
    *,
    gradients: Iterable[tuple[Any, tf.Variable]] | None = None,
    variables: Sequence[tf.Variable] | None = None,
    clip_norm: float | None = None,
    clip_global_norm: float | None = None,
    transform: Callable[[Gradients], Gradients] | None = None,
    summarize_gradients: bool = False,
    scope: str | None = None,
    accumulate_steps: int = 1,
    loss_scaling: bool | None = None,
    after_update: Callable[[], Any] | None = None,
) -> tf.Operation:
    """The op that updates the weights, runs `UPDATE_OPS` and advances the global step.

    Gradients are averaged over towers, replicas, workers and accumulated steps, then clipped.

    Args:
        loss: A scalar, the mean over the batch.
        optimizer: Any optimizer of `tf.compat.v1.train`, or of our `optimizers`.
        gradients: (gradient, variable) pairs, to use instead of differentiating `loss`.
        variables: The variables to train. The default is all trainable ones.
        clip_norm: A limit on the norm of each gradient. 0 and None are no limit.
        clip_global_norm: A limit on the norm of all gradients together.
        transform: Changes the clipped (gradient, variable) pairs, as `optimizers.larc` does.
        summarize_gradients: Adds the histogram and norm of each clipped gradient.
        scope: Prefixes the optimizer's variables. Under it, summaries of `loss` and of the
            gradients' global norm are added too.
        accumulate_steps: Updates the weights on every n-th step only, with the mean gradient.
        loss_scaling: Scales the loss dynamically, and skips updates that overflow. By default it
            is on if the model has float16 weights from `mixed_precision`.
        after_update: Builds ops to run after each step, such as a moving average of the weights.
    """
    if accumulate_steps < 1:
        raise UserError(f"accumulate_steps must be 1 or more, not {accumulate_steps}.")
    if loss_scaling is None:
        loss_scaling = gradients is None and has_float16_weights()
    scale = LossScale() if loss_scaling else None
    if gradients is None:
        scaled = scale.scaled(loss) if scale else loss
        gradients = optimizer.compute_gradients(scaled, variables)
    elif scale:
        raise UserError("loss_scaling cannot be used with ready-made gradients.")
    pairs = average_over_towers([(g, v) for g, v in gradients if g is not None])
    if pairs is None:
        return tf.no_op()
    if not pairs:
        raise ValueError(
            "The loss depends on none of the variables to train, so it has no gradients. Check "
            "the loss, and `variables`."
        )
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    if replicas > 1:
        if scale or accumulate_steps > 1:
            raise UserError(
                "accumulate_steps and loss_scaling cannot be used under a strategy with several "
                "replicas. Use replicate_model_fn."
            )
        pairs = _summed_over_replicas(pairs)
    step = tf.train.get_or_create_global_step()
    if exchange := start_exchange(pairs):
        pairs = exchange.means
    earlier = {variable.name for variable in tf.global_variables()}
    # Adam names its slots by the variable scope and its beta powers by the name scope.
    with tf.name_scope(None), tf.variable_scope(scope) if scope else contextlib.nullcontext():
        waits = [loss, *tf.get_collection(tf.GraphKeys.UPDATE_OPS)]
        sums: list[tf.Variable] = []
        if scale:
            pairs = scale.unscaled(pairs)
            waits.append(scale.update(pairs))
        if accumulate_steps > 1:
            pairs, sums = _accumulated(pairs, accumulate_steps)
        pairs = _clipped(pairs, clip_norm, clip_global_norm, scope)
        if summarize_gradients:
            _summarize(pairs)
        if transform:
            pairs = transform(pairs)
        if replicas > 1:  # The optimizer adds the replicas' gradients up once more.
            pairs = [(tf.scalar_mul(1 / replicas, g), variable) for g, variable in pairs]
        if scope:
            summaries.scalar(f"{scope}/loss", loss)
        # Nothing may change a weight or the step while the forward or backward pass reads it.
        # They are grouped, or each of the optimizer's ops would get an edge from each gradient.
        ready = tf.group([*waits, *(_values(gradient) for gradient, _ in pairs)])
        with tf.control_dependencies([ready]):
            if sums or scale:
                update = _apply_when_due(optimizer, pairs, sums, accumulate_steps, bool(scale))
            else:
                update = optimizer.apply_gradients(pairs, step)
    if after_update:
        with tf.name_scope(None), tf.control_dependencies([update]):
            update = tf.group(update, after_update())
    for variable in tf.global_variables():
        if variable.name not in earlier:
            tf.add_to_collection(OPTIONAL_VARIABLES, variable)
    # Every task builds the update, so that all agree on where each variable lives.
    return tf.group(exchange.send if exchange and not exchange.is_chief else update)


def _summed_over_replicas(pairs: Gradients) -> Gradients:
    gradients, variables = zip(*pairs, strict=True)
    sums = tf.distribute.get_replica_context().all_reduce("SUM", list(gradients))
    return list(zip(sums, variables, strict=True))


def _clipped(
    pairs: Gradients, norm: float | None, global_norm: float | None, scope: str | None
) -> Gradients:
    gradients = [gradient for gradient, _ in pairs]
    if norm:
        gradients = [tf.clip_by_norm(gradient, float(norm)) for gradient in gradients]
    if global_norm or scope:
        before = _norm(gradients)
        if global_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, float(global_norm), use_norm=before)
        if scope:
            after = _norm(gradients)
            summaries.scalar(f"{scope}/global_norm/gradient_norm", before)
            summaries.scalar(f"{scope}/global_norm/clipped_gradient_norm", after)
    return [(gradient, variable) for gradient, (_, variable) in zip(gradients, pairs, strict=True)]


def _summarize(pairs: Gradients) -> None:
    for gradient, variable in pairs:
        values = _values(gradient)
        tag = f"summarize_grads/{variable.op.name}_gradient"
        summaries.histogram(tag, values)
        summaries.scalar(f"{tag}_norm", _norm([values]))


def _accumulated(pairs: Gradients, count: int) -> tuple[Gradients, list[tf.Variable]]:
    """The running means, and the variables that hold them. They are saved, for exact resume."""
    means, sums = [], []
    for gradient, variable in pairs:
        total = tf.get_variable(
            f"{variable.op.name}/accumulated",
            variable.shape,
            tf.float32,
            tf.zeros_initializer(),
            trainable=False,
            use_resource=True,
        )
        share = tf.cast(tf.convert_to_tensor(gradient), tf.float32) / count
        means.append((tf.cast(total.assign_add(share), gradient.dtype), variable))
        sums.append(total)
    return means, sums


def _apply_when_due(
    optimizer: tf.train.Optimizer,
    pairs: Gradients,
    sums: list[tf.Variable],
    count: int,
    skip_overflow: bool,
) -> tf.Operation:
    """Advances the step for every batch, so that the step always tells the place in the input."""
    step = tf.train.get_or_create_global_step()

    def apply() -> tf.Operation:
        return tf.group(optimizer.apply_gradients(pairs))

    def apply_and_reset() -> tf.Operation:
        update = tf.cond(all_finite(pairs), apply, tf.no_op) if skip_overflow else apply()
        with tf.control_dependencies([update]):
            return tf.group([total.assign(tf.zeros(total.shape)) for total in sums])

    due = tf.equal((step.read_value() + 1) % count, 0)
    with tf.control_dependencies([tf.cond(due, apply_and_reset, tf.no_op)]):
        return tf.group(step.assign_add(1))


def _norm(gradients: Iterable[Any]) -> tf.Tensor:
    """A sum of squares overflows in 16 bits."""
    values = list(map(_values, gradients))
    dtype = tf.float64 if any(x.dtype == tf.float64 for x in values) else tf.float32
    return tf.global_norm([tf.cast(x, dtype) for x in values])


def _values(gradient: Any) -> tf.Tensor:
    return gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient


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
