"""The student: front end, trunk, and FRILL's or TRILLsson's last layers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.audio import spec_augment
from estimator_trainer.recipes.distillation.bottleneck import bottleneck
from estimator_trainer.recipes.distillation.settings import trunk_of
from estimator_trainer.recipes.distillation.trunks import trunk_features
from estimator_trainer.recipes.embeddings.frontend import BANDS, PATCH_FRAMES, log_mel_patches

__all__ = ["Student", "student"]

_MASKS, _MASK_SIZE, _WARP_FRAMES = 2, 10, 8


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
