"""The student: front end, trunk, and FRILL's or TRILLsson's last layers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.audio import spec_augment
from estimator_trainer.recipes.distillation.settings import trunk_of
from estimator_trainer.recipes.distillation.trunks import trunk_features
from estimator_trainer.recipes.embeddings.frontend import BANDS, PATCH_FRAMES, log_mel_patches

_MASKS, _MASK_SIZE, _WARP_FRAMES = 2, 10, 8
#: The variable that holds `a` of `a * W + (1 - a) * B @ C`.
FULL_SHARE = "student/bottleneck/full_share"
_RANGE_DECAY = 0.99

Update = Callable[[], tf.Operation]


class Student(NamedTuple):
    embedding: tf.Tensor
    embedding_to_target: tf.Tensor
    after_update: Callable[[], tf.Operation] | None = None


def student(features: Mapping[str, tf.Tensor], hp: et.HParams, training: bool) -> Student:
    """From `samples` [batch, time] or `patches` [batch, 96, 64], one row for each clip.

    A clip of several patches gets the mean of the trunk's outputs.
    """
    if "patches" in features:
        clips = features["patches"][:, None]
    else:
        clips = log_mel_patches(features["samples"])
    patches = tf.reshape(clips, [-1, PATCH_FRAMES, BANDS])
    if training and hp.spec_augment:
        patches = spec_augment.warp_time(patches, _WARP_FRAMES)
        patches = spec_augment.mask_bands(patches, _MASKS, _MASK_SIZE)
        patches = spec_augment.mask_frames(patches, _MASKS, _MASK_SIZE)
    with tf.variable_scope("student", use_resource=True):
        with tf.variable_scope("trunk"):
            x = trunk_features(patches, trunk_of(hp), training)
        if clips.shape[1] != 1:
            x = tf.reduce_mean(tf.reshape(x, [-1, tf.shape(clips)[1], x.shape[1]]), 1)
        width, update = hp.output_dimension, None
        if hp.truncate_output:
            x = tf.pad(x[:, :width], [[0, 0], [0, max(width - x.shape[1], 0)]])
        if hp.model_type and x.shape[1] == width:
            return Student(x, x)
        if hp.bottleneck_dimension:
            x, update = bottleneck(x, hp, training)
        # Starting near zero spares the first steps the work of shrinking a random output.
        small = tf.random_normal_initializer(stddev=0.01 / x.shape[1] ** 0.5)
        to_target = et.layers.dense(x, width, kernel_initializer=small, scope="target")
        return Student(x, to_target, update)


def bottleneck(x: tf.Tensor, hp: et.HParams, training: bool) -> tuple[tf.Tensor, Update | None]:
    """The embedding, and what `create_train_op` is to run after each update."""
    shape = [x.shape[1], hp.bottleneck_dimension]
    with tf.variable_scope("bottleneck"):
        bias = tf.get_variable("bias", shape[1:], initializer=tf.zeros_initializer())
        if hp.compression_op:
            product, update = _compressed(x, shape, hp, training)
            return product + bias, update
        kernel = tf.get_variable("kernel", shape, initializer=tf.glorot_uniform_initializer())
        if not hp.quantize_aware_training:
            return x @ kernel + bias, None
        limit = tf.stop_gradient(tf.reduce_max(tf.abs(kernel)))
        kernel = tf.fake_quant_with_min_max_vars(kernel, -limit, limit, narrow_range=True)
        outputs = _quantized(x, "inputs", training) @ kernel + bias
        return _quantized(outputs, "outputs", training), None


def _quantized(x: tf.Tensor, name: str, training: bool) -> tf.Tensor:
    """Rounds to 256 levels over a running range."""
    limits = tf.get_variable(f"{name}_range", initializer=[-1.0, 1.0], trainable=False)
    if training:
        seen = tf.stack([tf.minimum(tf.reduce_min(x), 0.0), tf.maximum(tf.reduce_max(x), 1e-6)])
        step = tf.cast(tf.train.get_or_create_global_step(), tf.float32)
        limits = limits.assign_add((seen - limits) * tf.maximum(1 - _RANGE_DECAY, 1 / (step + 1)))
    return tf.fake_quant_with_min_max_vars(x, *tf.unstack(tf.stop_gradient(limits)))


def _compressed(
    x: tf.Tensor, shape: list[int], hp: et.HParams, training: bool
) -> tuple[tf.Tensor, Update | None]:
    rank = min(hp.comp_rank, *shape)
    if not training:  # The full kernel is not even in the graph, so no export holds it.
        left = tf.get_variable("left", [shape[0], rank])
        return x @ left @ tf.get_variable("right", [rank, shape[1]]), None
    kernel = tf.get_variable("kernel", shape, initializer=tf.glorot_uniform_initializer())
    first_left, first_right = _factors(kernel.initial_value, rank)
    left = tf.get_variable("left", initializer=first_left)
    right = tf.get_variable("right", initializer=first_right)
    share = tf.get_variable("full_share", initializer=1.0, trainable=False)

    def refactor() -> tf.Operation:
        factors = _factors(kernel.read_value(), rank)
        lower = share - hp.alpha_step_size
        # Rounding must not leave a sliver for one more round.
        lower = tf.where_v2(lower < hp.alpha_step_size / 100, 0.0, lower)
        return tf.group(left.assign(factors[0]), right.assign(factors[1]), share.assign(lower))

    def update() -> tf.Operation:
        step = tf.train.get_global_step().read_value()
        since_begin = step - hp.comp_begin_step
        is_due = (since_begin >= 0) & tf.equal(since_begin % hp.comp_freq, 0)
        if hp.comp_end_step >= 0:
            is_due &= step <= hp.comp_end_step
        # At 0 the full kernel gets no gradient, and a reset would only undo what the factors learn.
        return tf.cond(is_due & (share.read_value() > 0), refactor, tf.no_op)

    et.summaries.scalar("compression_alpha", share)
    return share * (x @ kernel) + (1 - share) * (x @ left @ right), update


def _factors(kernel: tf.Tensor, rank: int) -> tuple[tf.Tensor, tf.Tensor]:
    sizes, left, right = tf.linalg.svd(kernel)
    roots = tf.sqrt(sizes[:rank])
    return left[:, :rank] * roots, tf.transpose(right[:, :rank] * roots)
