"""The convolution stack that begins each head.

It computes conv, batch norm, ReLU, max-pool and dropout in a cheaper order. The batch norm has no
gamma, so it only ever scales by a positive number, and pooling may come before it and the ReLU.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.errors import UserError
from transcription.models.chunks import Chunking
from transcription.models.graph import map_chunks
from transcription.models.onsets_frames import stack_ops
from transcription.models.onsets_frames.generations import BATCH_NORM_EPSILON, Generation

# Inference works through parts whose activations stay in the cache.
_CACHE_FRAMES = 252
_PARTS_AT_ONCE = 4


@dataclass(frozen=True)
class _Layer:
    kernel: tf.Variable
    beta: tf.Variable
    moving_mean: tf.Variable
    moving_variance: tf.Variable
    pool: int
    keep_prob: float

    def folded(self) -> tuple[tf.Tensor, tf.Tensor, int]:
        """The kernel and bias that take the batch norm's place in inference, and the pool."""
        scale = tf.rsqrt(self.moving_variance + BATCH_NORM_EPSILON)
        return self.kernel * scale, self.beta - self.moving_mean * scale, self.pool


@dataclass(frozen=True)
class ConvStack:
    """Maps [batch, frames, bins] to [batch, frames, fc_size], with variables in the current scope.

    Products are computed in `dtype`. A `portable` stack has no loop and only plain convolutions.
    """

    generation: Generation
    hparams: et.HParams
    dtype: tf.DType
    portable: bool

    def __call__(self, spec: tf.Tensor, training: bool) -> tf.Tensor:
        hp = self.hparams
        layers = self._layers()
        bins = spec.shape[2] // math.prod(layer.pool for layer in layers)
        if not bins:
            raise UserError(f"The hparam pool_sizes={hp.pool_sizes} leaves no frequency bins.")
        width = bins * hp.num_filters[-1]
        with tf.variable_scope(self.generation.dense_scope):
            weights = tf.cast(tf.identity(_weights([width, hp.fc_size])), self.dtype)
            biases = tf.get_variable("biases", [hp.fc_size], initializer=tf.zeros_initializer())

        def dense(images: tf.Tensor) -> tf.Tensor:
            x = tf.matmul(tf.cast(tf.reshape(images, [-1, width]), self.dtype), weights)
            x = tf.nn.relu(tf.nn.bias_add(tf.cast(x, tf.float32), biases))
            size = tf.shape(images)
            return tf.reshape(x, [size[0], size[1], hp.fc_size])

        if training:
            x = dense(self._train(spec, layers))
            return et.layers.dropout(x, hp.fc_dropout_keep_amt, training=True)
        folded = [layer.folded() for layer in layers]
        if self.portable:
            return dense(self._infer(spec, folded))
        chunking = Chunking(_CACHE_FRAMES, sum(layer.kernel.shape[0] // 2 for layer in layers))
        outputs = map_chunks(
            lambda part: {"dense": dense(self._infer(part, folded))}, spec, chunking, _PARTS_AT_ONCE
        )
        return outputs["dense"]

    def _layers(self) -> list[_Layer]:
        hp = self.hparams
        zeros, ones = tf.zeros_initializer(), tf.ones_initializer()
        layers = []
        for i, (inputs, size) in enumerate(zip([1, *hp.num_filters], hp.num_filters, strict=False)):
            with tf.variable_scope(f"conv{self.generation.first_conv + i}"):
                kernel = _weights([hp.temporal_sizes[i], hp.freq_sizes[i], inputs, size])
                with tf.variable_scope("BatchNorm"):
                    beta = tf.get_variable("beta", [size], initializer=zeros)
                    mean, variance = (
                        tf.get_variable(name, [size], initializer=start, trainable=False)
                        for name, start in (("moving_mean", zeros), ("moving_variance", ones))
                    )
            pool, keep_prob = hp.pool_sizes[i], hp.dropout_keep_amts[i]
            layers.append(_Layer(kernel, beta, mean, variance, pool, keep_prob))
        return layers

    def _train(self, spec: tf.Tensor, layers: list[_Layer]) -> tf.Tensor:
        x = self._train_first(spec, layers[0])
        for layer in layers[1:]:
            x = stack_ops.convolve(tf.cast(x, self.dtype), tf.cast(layer.kernel, self.dtype))
            count = tf.size(x, out_type=tf.int64) // x.shape[3]
            x, mean, square = stack_ops.pool_with_moments(tf.cast(x, tf.float32), layer.pool)
            scale = self._batch_scale(layer, mean, tf.nn.relu(square - tf.square(mean)), count)
            x = tf.nn.relu(stack_ops.scale_and_shift(x, scale, layer.beta - mean * scale))
            x = et.layers.dropout(x, layer.keep_prob, training=True)
        return x

    def _train_first(self, spec: tf.Tensor, layer: _Layer) -> tf.Tensor:
        """With one input channel, the batch's moments follow from those of the small patches."""
        patches = stack_ops.patches(spec, *layer.kernel.shape[:2])
        count = tf.shape(patches)[0]
        # Neighbouring cells are so alike that float32 would lose the variance of their difference.
        precise = tf.cast(patches, tf.float64)
        centre = tf.reduce_mean(precise, 0, keepdims=True)
        precise -= centre
        covariance = tf.matmul(precise, precise, transpose_a=True) / tf.cast(count, tf.float64)
        kernel = tf.reshape(layer.kernel, [-1, layer.kernel.shape[3]])
        wide = tf.cast(kernel, tf.float64)
        mean = tf.cast(tf.matmul(centre, wide)[0], tf.float32)
        variance = tf.cast(tf.reduce_sum(wide * tf.matmul(covariance, wide), 0), tf.float32)
        scale = self._batch_scale(layer, mean, variance, count)
        x = _first_layer(spec, tf.cast(precise, tf.float32), kernel * scale, layer.beta)
        x = stack_ops.max_pool(x, layer.pool)
        return et.layers.dropout(x, layer.keep_prob, training=True)

    def _batch_scale(
        self, layer: _Layer, mean: tf.Tensor, variance: tf.Tensor, count: tf.Tensor
    ) -> tf.Tensor:
        """The factor that normalises this batch, whose moments also join the moving averages."""
        decay = self.hparams.batch_norm_decay
        if self.hparams.batch_norm_warm_up:
            # At 0.999 from the start, a model can't be evaluated for thousands of steps.
            step = tf.cast(tf.train.get_or_create_global_step(), tf.float32)
            decay = tf.minimum(decay, step / (step + 20))
        count = tf.cast(count, tf.float32)
        unbiased = variance * count / tf.maximum(count - 1, 1)
        for moving, value in (layer.moving_mean, mean), (layer.moving_variance, unbiased):
            update = moving.assign_sub((moving - value) * (1 - decay), read_value=False)
            tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
        return tf.rsqrt(variance + BATCH_NORM_EPSILON)

    def _infer(self, spec: tf.Tensor, layers: list[tuple[tf.Tensor, tf.Tensor, int]]) -> tf.Tensor:
        convolve = stack_ops.convolve_plainly if self.portable else stack_ops.convolve
        x = spec[..., tf.newaxis]
        for i, (kernel, bias, pool) in enumerate(layers):
            if i == 0 and not self.portable:
                patches = stack_ops.patches(spec, *kernel.shape[:2])
                x = _first_layer(spec, patches, tf.reshape(kernel, [-1, kernel.shape[3]]), bias)
                x = stack_ops.max_pool(x, pool)
            else:
                x, kernel = tf.cast(x, self.dtype), tf.cast(kernel, self.dtype)
                x = convolve(x, kernel)
                x = tf.nn.relu(tf.nn.bias_add(stack_ops.max_pool(x, pool), tf.cast(bias, x.dtype)))
        return x


def _weights(shape: list[int]) -> tf.Variable:
    he_uniform = tf.variance_scaling_initializer(2.0, "fan_avg", "uniform")
    return tf.get_variable("weights", shape, initializer=he_uniform)


def _first_layer(
    spec: tf.Tensor, patches: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor
) -> tf.Tensor:
    """A convolution of one channel, its bias and its ReLU: 4x faster as one matrix product."""
    with_ones = tf.concat([patches, tf.ones_like(patches[:, :1])], axis=1)
    x = tf.nn.relu(tf.matmul(with_ones, tf.concat([kernel, bias[tf.newaxis]], axis=0)))
    return tf.reshape(x, [tf.shape(spec)[0], tf.shape(spec)[1], spec.shape[2], kernel.shape[1]])
