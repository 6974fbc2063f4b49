"""Both networks' losses, and one step that updates both from the same forward pass."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.recipes.inversion.networks import (
    DISCRIMINATOR,
    GENERATOR,
    discriminator,
    generator,
)

__all__ = ["model_fn"]

_WARM_UP_STEPS = 50


def model_fn(
    features: tf.Tensor, labels: tf.Tensor | None, mode: str, params: et.HParams
) -> et.EstimatorSpec:
    """It predicts `spectrogram`, on the scale of the labels, and the records' `log_offset`."""
    hp, training = params, mode == et.ModeKeys.TRAIN
    rebuilt = generator(features, hp.layer_name, hp.dense_units, training)
    if mode == et.ModeKeys.PREDICT:
        offsets = tf.fill(tf.shape(rebuilt)[:1], hp.log_offset)
        return et.EstimatorSpec(mode, {"spectrogram": rebuilt, "log_offset": offsets})
    losses = _losses(labels, rebuilt, hp, training)
    means = {name: tf.reduce_mean(values) for name, values in losses.items()}
    loss = means["gen_total_loss"]
    if mode == et.ModeKeys.EVAL:
        metrics = {f"{name}_validation": tf.metrics.mean(x) for name, x in losses.items()}
        metrics[et.LOSS_OVERRIDE] = metrics["gen_total_loss_validation"]
        metrics["true_above_rebuilt"] = et.summaries.last_batch_images(_picture(labels, rebuilt))
        return et.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)
    for name, mean in means.items():
        et.summaries.scalar(name, mean)
    decay = et.budget_decay(1.0, _WARM_UP_STEPS) if hp.lr_schedule == "budget" else 1.0
    optimizers, gradients = {}, []
    for scope, own_loss in (GENERATOR, loss), (DISCRIMINATOR, means["disc_loss"]):
        optimizers[scope] = tf.train.AdamOptimizer(hp.get(f"{scope}_lr") * decay)
        gradients += optimizers[scope].compute_gradients(own_loss, tf.trainable_variables(scope))
    train_op = et.create_train_op(loss, et.optimizers.ByScope(optimizers), gradients=gradients)
    return et.EstimatorSpec(mode, loss=loss, train_op=train_op)


def _losses(
    true: tf.Tensor, rebuilt: tf.Tensor, hp: et.HParams, training: bool
) -> dict[str, tf.Tensor]:
    """Each is [batch]."""

    def mean(values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(values, [1, 2, 3])

    real = discriminator(true, training)
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    fake = discriminator(rebuilt, training)
    # The moving statistics are those of real patches. Two updates in one step would race.
    tf.get_collection_ref(tf.GraphKeys.UPDATE_OPS)[:] = updates
    l1, fooled = mean(tf.abs(rebuilt - true)), mean(tf.nn.softplus(-fake))
    # A term with no weight is left out, which spares its backward pass.
    terms = (hp.adv_loss_weight, fooled), (hp.l1_loss_weight, l1)
    return {
        "gen_total_loss": tf.add_n([weight * term for weight, term in terms if weight]),
        "gen_gan_loss": fooled,
        "gen_l1_loss": l1,
        "disc_loss": mean(tf.nn.softplus(-real)) + mean(tf.nn.softplus(fake)),
    }


def _picture(true: tf.Tensor, rebuilt: tf.Tensor) -> tf.Tensor:
    """A batch's patches end to end, low bands at the foot, both halves on the true one's scale."""
    halves = [tf.transpose(tf.reshape(x, [-1, x.shape[2]]))[::-1] for x in (true, rebuilt)]
    low, high = tf.reduce_min(true), tf.reduce_max(true)
    shades = tf.clip_by_value((tf.concat(halves, 0) - low) / (high - low + 1e-9), 0, 1)
    return tf.cast(tf.round(255 * shades), tf.uint8)[None, :, :, None]
