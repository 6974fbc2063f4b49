"""The convolution stack that begins each head.

It computes conv, batch norm, ReLU, max-pool and dropout in a cheaper order. The batch norm has no
gamma, so it only ever scales by a positive number, and pooling may come before it and the ReLU.

Images are [batch, frames, bins, channels]. A pass over one costs a twentieth of a convolution, and
the stock batch norm, pooling and their gradients make dozens, so the large operations are our own.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.errors import UserError
from transcription.models.chunks import Chunking
from transcription.models.graph import map_chunks
from transcription.models.onsets_frames import winograd
from transcription.models.onsets_frames.generations import BATCH_NORM_EPSILON, Generation
from transcription.models.onsets_frames.winograd import SPAN, TAPS, TILE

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
            x = convolve(tf.cast(x, self.dtype), tf.cast(layer.kernel, self.dtype))
            count = tf.size(x, out_type=tf.int64) // x.shape[3]
            x, mean, square = pool_with_moments(tf.cast(x, tf.float32), layer.pool)
            scale = self._batch_scale(layer, mean, tf.nn.relu(square - tf.square(mean)), count)
            x = tf.nn.relu(scale_and_shift(x, scale, layer.beta - mean * scale))
            x = et.layers.dropout(x, layer.keep_prob, training=True)
        return x

    def _train_first(self, spec: tf.Tensor, layer: _Layer) -> tf.Tensor:
        """With one input channel, the batch's moments follow from those of the small patches."""
        patches = _patches(spec, *layer.kernel.shape[:2])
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
        x = max_pool(x, layer.pool)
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
        x = spec[..., tf.newaxis]
        for i, (kernel, bias, pool) in enumerate(layers):
            if i == 0 and not self.portable:
                patches = _patches(spec, *kernel.shape[:2])
                x = _first_layer(spec, patches, tf.reshape(kernel, [-1, kernel.shape[3]]), bias)
                x = max_pool(x, pool)
            else:
                x, kernel = tf.cast(x, self.dtype), tf.cast(kernel, self.dtype)
                x = convolve_plainly(x, kernel) if self.portable else convolve(x, kernel)
                x = tf.nn.relu(tf.nn.bias_add(max_pool(x, pool), tf.cast(bias, x.dtype)))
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


def _patches(spec: tf.Tensor, frames: int, bins: int) -> tf.Tensor:
    """What a SAME convolution sees of each cell of [batch, frames, bins], as [cells, patch]."""
    padded = tf.pad(spec, [(0, 0), _same_padding(frames), _same_padding(bins)])
    size = tf.shape(spec)
    shifted = [tf.slice(padded, [0, t, f], size) for t in range(frames) for f in range(bins)]
    return tf.transpose(tf.reshape(tf.stack(shifted), [frames * bins, -1]))


def convolve_plainly(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv2d(images, kernel, 1, "SAME")


def convolve(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """A SAME convolution, by Winograd's method along time where that is faster."""
    frames, _, channels, filters = kernel.shape
    if (
        frames != TAPS
        or channels < winograd.FEWEST_CHANNELS
        or images.dtype != tf.float32  # The transforms would magnify bfloat16's rounding.
        or tf.config.get_visible_devices("GPU")  # cuDNN has the method.
    ):
        return convolve_plainly(images, kernel)
    shape, bins = tf.shape(images), images.shape[2]
    tiling = _Tiling(shape[0], shape[1])
    spans = tiling.cut(tf.reshape(images, [-1, bins * channels]))
    inputs = _transform(winograd.INPUT_TRANSFORM, spans)
    inputs = tf.unstack(tf.reshape(inputs, [SPAN, -1, 1, bins, channels]))
    kernels = tf.matmul(winograd.KERNEL_TRANSFORM, tf.reshape(kernel, [TAPS, -1]))
    kernels = tf.unstack(tf.reshape(kernels, [SPAN, 1, -1, channels, filters]))
    products = list(map(convolve_plainly, inputs, kernels))
    outputs = _transform(winograd.OUTPUT_TRANSFORM, tf.stack(products))
    outputs = tiling.join(tf.reshape(outputs, [-1, bins * filters]))
    return tf.reshape(outputs, [tiling.batch, tiling.length, bins, filters])


class _Tiling:
    """Reorders rows, one for each frame, between [batch, length] and [place in tile, batch, tiles].

    The gradients gather too. The automatic ones are segment sums, which take four times as long.
    """

    def __init__(self, batch: tf.Tensor, length: tf.Tensor) -> None:
        self.batch, self.length = batch, length
        starts, examples = tf.range(0, length, TILE), tf.range(batch)[:, tf.newaxis]
        times = np.arange(-1, SPAN - 1, dtype=np.int32).reshape(SPAN, 1, 1) + starts
        is_inside = (times >= 0) & (times < length)
        #: The frame at each place of each span, or -1 in the padding.
        self._frames = tf.reshape(tf.where_v2(is_inside, examples * length + times, -1), [-1])
        self._count = batch * tf.size(starts)
        times = tf.range(length)
        places = times % TILE * self._count + examples * tf.size(starts) + times // TILE
        #: The place of each frame among the tiles.
        self._places = tf.reshape(places, [-1])

    def cut(self, frames: tf.Tensor) -> tf.Tensor:
        """The spans: each tile, with a frame before and a frame after it."""

        def backward(grad: tf.Tensor) -> tf.Tensor:
            edges = tf.range(self._count) + np.array([[0], [SPAN - 1]], np.int32) * self._count
            edges = tf.gather_nd(edges, tf.where(tf.gather(self._frames, edges) >= 0))
            inner = tf.gather(grad, self._places + self._count)
            frames, shared = tf.gather(self._frames, edges), tf.gather(grad, edges)
            return tf.raw_ops.InplaceAdd(x=inner, i=frames, v=shared)

        return tf.custom_gradient(lambda x: (_rows_or_zeros(x, self._frames), backward))(frames)

    def join(self, tiles: tf.Tensor) -> tf.Tensor:
        """The frames in order, less the padding."""

        def backward(grad: tf.Tensor) -> tf.Tensor:
            return _rows_or_zeros(grad, self._frames[self._count : -self._count])

        return tf.custom_gradient(lambda x: (tf.gather(x, self._places), backward))(tiles)


def _rows_or_zeros(rows: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """`tf.gather`, with zeros for an index of -1. Padding `rows` first would copy them all."""
    blanks = tf.cast(tf.reshape(tf.where(indices < 0), [-1]), tf.int32)
    zeros = tf.zeros([tf.size(blanks), rows.shape[1]])
    return tf.raw_ops.InplaceUpdate(x=tf.gather(rows, tf.maximum(indices, 0)), i=blanks, v=zeros)


def _transform(matrix: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    """`matrix` times `values` along their first axis. A product that transposes is slower."""

    @tf.custom_gradient
    def forward(rows: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        return tf.matmul(matrix, rows), lambda grad: tf.matmul(matrix.T, grad)

    return forward(tf.reshape(values, [matrix.shape[1], -1]))


def max_pool(images: tf.Tensor, pool: int) -> tf.Tensor:
    """The maximum of each `pool` bins. Bins left over are dropped."""
    window = [1, 1, pool, 1]
    return tf.nn.max_pool(images, window, window, "VALID") if pool > 1 else images


def pool_with_moments(images: tf.Tensor, pool: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """`max_pool`, and each channel's mean and mean square before it, with one joint gradient."""
    bins, channels = images.shape[2:]

    @tf.custom_gradient
    def forward(images: tf.Tensor) -> tuple[tuple[tf.Tensor, ...], Callable]:
        rows = tf.reshape(images, [-1, bins * channels])
        count = tf.cast(tf.shape(rows)[0] * bins, tf.float32)
        pooled = max_pool(images, pool)

        def average(values: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(tf.reshape(tf.reduce_sum(values, 0), [bins, channels]), 0) / count

        def backward(grad: tf.Tensor, mean_grad: tf.Tensor, square_grad: tf.Tensor) -> tf.Tensor:
            through_moments = scale_and_shift(images, 2 * square_grad / count, mean_grad / count)
            return through_moments + _unpool(grad, images, pooled, pool)

        return (pooled, average(rows), average(tf.square(rows))), backward

    return forward(images)


def scale_and_shift(images: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor) -> tf.Tensor:
    """Per channel. Broadcasting along whole rows is faster than along a few channels."""
    bins, channels = images.shape[2:]
    rows = tf.reshape(images, [-1, bins * channels])
    rows = rows * tf.tile(scale, [bins]) + tf.tile(shift, [bins])
    return tf.ensure_shape(tf.reshape(rows, tf.shape(images)), images.shape)


def _same_padding(size: int) -> tuple[int, int]:
    return (size - 1) // 2, size // 2


def _unpool(grad: tf.Tensor, images: tf.Tensor, pooled: tf.Tensor, pool: int) -> tf.Tensor:
    """Gives each pool's gradient to the first of its bins that holds the maximum."""
    if pool == 1:
        return grad
    bins, channels = images.shape[2:]
    used = bins - bins % pool
    shares = []
    for member in range(pool - 1):
        wins = tf.equal(tf.gather(images, np.arange(member, used, pool), axis=2), pooled)
        shares.append(grad * tf.cast(wins, grad.dtype))
        grad -= shares[-1]
    rows = tf.reshape(tf.concat([*shares, grad], axis=3), [-1, used * channels])
    if used < bins:
        rows = tf.pad(rows, [(0, 0), (0, (bins - used) * channels)])
    return tf.reshape(rows, tf.shape(images))
