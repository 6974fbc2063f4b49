"""The learning rate, the regulariser and the train op that the hparams describe."""

from __future__ import annotations

import functools

import tensorflow.compat.v1 as tf

import estimator_trainer as et

__all__ = ["l2_penalty", "learning_rate", "train_op"]


def learning_rate(hp: et.HParams) -> tf.Tensor:
    """Schedules count updates, of which there is one for every `iter_size` steps."""
    step = tf.train.get_or_create_global_step() // hp.iter_size
    if hp.lr_policy == "polynomial":
        return et.polynomial_decay(hp.learning_rate, hp.decay_steps, hp.decay_power, step=step)
    if hp.lr_policy == "warmup":
        return et.warmup_decay(hp.dmodel, hp.warmup_steps, step=step)
    if hp.lr_policy == "budget":
        return et.budget_decay(hp.learning_rate, hp.warmup_steps, step=step)
    return tf.constant(hp.learning_rate)


def l2_penalty(scale: float) -> tf.Tensor:
    """`scale` times half the sum of squares of the kernels and of the norms' scales."""
    weights = [v for v in tf.trainable_variables() if v.op.name.endswith(("/kernel", "/gamma"))]
    return scale * tf.add_n([tf.nn.l2_loss(tf.cast(weight, tf.float32)) for weight in weights])


def train_op(loss: tf.Tensor, hp: et.HParams) -> tf.Operation:
    rate = learning_rate(hp)
    et.summaries.scalar("learning_rate", rate)
    if hp.summarize_variables:
        for variable in tf.trainable_variables():
            et.summaries.histogram(f"variables/{variable.op.name}", variable)
            norm = tf.norm(tf.cast(variable, tf.float32))
            et.summaries.scalar(f"variable_norm/{variable.op.name}", norm)
    if hp.optimizer == "momentum":
        optimizer = tf.train.MomentumOptimizer(rate, hp.momentum)
    else:
        kind = tf.train.AdamOptimizer if hp.optimizer == "adam" else et.optimizers.Adamax
        optimizer = kind(rate, hp.beta_1, hp.beta_2, hp.epsilon)
    larc = functools.partial(
        et.optimizers.larc, rate=rate, eta=hp.larc_eta, summarize=hp.summarize_variables
    )
    return et.create_train_op(
        loss,
        optimizer,
        clip_global_norm=hp.clip_norm,
        transform=larc if hp.larc_eta else None,
        summarize_gradients=hp.summarize_variables,
        scope="optimizer",
        accumulate_steps=hp.iter_size,
        loss_scaling=hp.loss_scaling and hp.dtype == "mixed",
    )
