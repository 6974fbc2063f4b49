"""The DeepSpeech2 (Amodei et al., 2016) and Conformer (Gulati et al., 2020) encoders.

Their result does not depend on how long the batch is padded. TensorFlow's SAME padding moves with
the padded length when there is a stride, so time is padded here. A stride of s turns n frames into
ceil(n / s). The Conformer has absolute sinusoidal positions.
"""

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.layers import dense, masked

_RELU_CAP = 20.0

_EXPANSION = 4


def deepspeech2(
    features: tf.Tensor, lengths: tf.Tensor, extra: tf.Tensor | None, hp: et.HParams, training: bool
) -> list[tf.Tensor]:
    """[batch, frames, size] to the output of each layer after the convolutions.

    `extra` has a row for each output frame, and joins what the convolutions give.
    """

    def normalized(x: tf.Tensor, scope: str) -> tf.Tensor:
        settings = {"decay": hp.bn_momentum, "epsilon": hp.bn_epsilon, "scope": f"{scope}/norm"}
        return _capped(et.layers.batch_norm(x, training=training, scale=True, **settings))

    def dropped(x: tf.Tensor, rate: float) -> tf.Tensor:
        return et.layers.dropout(x, 1 - rate, training=training)

    x = features[..., None]
    for index, channels in enumerate(hp.conv_channels):
        size = hp.conv_time_kernels[index], hp.conv_freq_kernels[index]
        strides = hp.conv_time_strides[index], hp.conv_freq_strides[index]
        lengths = reduced(lengths, strides[0])
        x = time_frequency_conv(x, channels, size, strides, f"conv{index}")
        x = masked(normalized(x, f"conv{index}"), lengths)
    x = tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1], x.shape[2] * x.shape[3]])
    x = dropped(x, hp.conv_dropout)
    outputs = [x if extra is None else tf.concat([x, extra], 2)]
    for index in range(hp.rnn_layers):
        outputs.append(dropped(_recurrent(outputs[-1], lengths, hp, f"rnn{index}"), hp.rnn_dropout))
    if hp.row_conv_width:
        x = depthwise_in_time(masked(outputs[-1], lengths), hp.row_conv_width, "row_conv")
        outputs.append(normalized(x, "row_conv"))
    for index, units in enumerate(hp.fc_units):
        x = et.layers.dense(
            outputs[-1],
            units,
            kernel_initializer=tf.glorot_normal_initializer(),
            scope=f"fc{index}",
        )
        outputs.append(dropped(_capped(x), hp.fc_dropout))
    return outputs[1:] or outputs


def _recurrent(x: tf.Tensor, lengths: tf.Tensor, hp: et.HParams, scope: str) -> tf.Tensor:
    kind = et.layers.GRUCell if hp.rnn_type == "gru" else et.layers.LSTMCell
    forward = kind(x.shape[2], hp.rnn_units, x.dtype, f"{scope}/fw")
    if not hp.rnn_bidirectional:
        return et.layers.rnn(forward, x, lengths)
    backward = kind(x.shape[2], hp.rnn_units, x.dtype, f"{scope}/bw")
    return et.layers.bidirectional_rnn(forward, backward, x, lengths)


def _capped(x: tf.Tensor) -> tf.Tensor:
    # Relu6 and its gradient are one op each.
    return tf.nn.relu6(x * (6 / _RELU_CAP)) * (_RELU_CAP / 6)


def conformer(
    features: tf.Tensor, lengths: tf.Tensor, extra: tf.Tensor | None, hp: et.HParams, training: bool
) -> list[tf.Tensor]:
    """[batch, frames, size] to the output of each block, [batch, fewer frames, dmodel].

    `extra` has a row for each output frame, and joins what the subsampling gives.
    """

    def dropped(x: tf.Tensor) -> tf.Tensor:
        return et.layers.dropout(x, 1 - hp.dropout, training=training)

    x, lengths = _subsampled(features, lengths, hp)
    x = dense(x if extra is None else tf.concat([x, extra], 2), hp.dmodel, scope="input")
    positions = tf.cast(_positions(tf.shape(x)[1], hp.dmodel), x.dtype)
    x, outputs = dropped(x), []
    for index in range(hp.num_blocks):
        with tf.variable_scope(f"block{index}"):
            x += hp.fc_factor * dropped(_feed_forward(x, "first"))
            x += dropped(_self_attention(x, positions, lengths, hp))
            x += dropped(_convolution(x, lengths, hp, training))
            x += hp.fc_factor * dropped(_feed_forward(x, "second"))
            x = layer_norm(x)
        outputs.append(x)
    return outputs


def layer_norm(x: tf.Tensor, epsilon: float = 1e-5) -> tf.Tensor:
    """Over the last axis, in float32."""
    gamma = tf.get_variable("norm/gamma", x.shape[-1:], tf.float32, tf.ones_initializer())
    beta = tf.get_variable("norm/beta", x.shape[-1:], tf.float32, tf.zeros_initializer())
    wide = tf.cast(x, tf.float32)
    centred = wide - tf.reduce_mean(wide, -1, keepdims=True)
    scale = tf.rsqrt(tf.reduce_mean(tf.square(centred), -1, keepdims=True) + epsilon)
    return tf.cast(tf.nn.bias_add(centred * scale * gamma, beta), x.dtype)


def hidden_past(lengths: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """[batch, size], to add to attention's scores so that padding gets no weight."""
    return (tf.sequence_mask(lengths, size, tf.float32) - 1) * 1e9


def _subsampled(
    features: tf.Tensor, lengths: tf.Tensor, hp: et.HParams
) -> tuple[tf.Tensor, tf.Tensor]:
    first = 1 if hp.reduction_factor % 2 else 2
    x, channels = features[..., None], hp.subsampling_channels or hp.dmodel
    for index, stride in enumerate((first, hp.reduction_factor // first)):
        scope, lengths = f"subsampling{index}", reduced(lengths, stride)
        x = time_frequency_conv(x, channels, (max(3, stride), 3), (stride, 2), scope)
        bias = tf.get_variable(f"{scope}/bias", [channels], x.dtype, tf.zeros_initializer())
        x = masked(tf.nn.relu(tf.nn.bias_add(x, bias)), lengths)
    return tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1], x.shape[2] * channels]), lengths


def _positions(count: tf.Tensor, width: int) -> tf.Tensor:
    channels = np.arange(width)
    rates, phases = 10_000.0 ** (-(channels // 2 * 2) / width), channels % 2 * np.pi / 2
    frames = tf.cast(tf.range(count), tf.float32)[:, None]
    return tf.sin(frames * rates.astype(np.float32) + phases.astype(np.float32))


def _feed_forward(x: tf.Tensor, scope: str) -> tf.Tensor:
    with tf.variable_scope(scope):
        hidden = dense(layer_norm(x), _EXPANSION * x.shape[2], scope="hidden")
        return dense(tf.nn.swish(hidden), x.shape[2], scope="output")


def _self_attention(
    x: tf.Tensor, positions: tf.Tensor, lengths: tf.Tensor, hp: et.HParams
) -> tf.Tensor:
    batch, time, width = tf.shape(x)[0], tf.shape(x)[1], hp.num_heads * hp.head_size
    with tf.variable_scope("attention"):
        joined = dense(layer_norm(x) + positions, 3 * width, scope="inputs")
        joined = tf.reshape(joined, [batch, time, 3, hp.num_heads, hp.head_size])
        queries, keys, values = tf.unstack(tf.transpose(joined, [2, 0, 3, 1, 4]))
        scores = tf.matmul(queries * hp.head_size**-0.5, keys, transpose_b=True)
        weights = tf.nn.softmax(
            tf.cast(scores, tf.float32) + hidden_past(lengths, time)[:, None, None]
        )
        heads = tf.transpose(tf.matmul(tf.cast(weights, x.dtype), values), [0, 2, 1, 3])
        return dense(tf.reshape(heads, [batch, time, width]), hp.dmodel, scope="output")


def _convolution(x: tf.Tensor, lengths: tf.Tensor, hp: et.HParams, training: bool) -> tf.Tensor:
    with tf.variable_scope("convolution"):
        values, gates = tf.split(dense(layer_norm(x), 2 * hp.dmodel, scope="gated"), 2, 2)
        x = depthwise_in_time(masked(values * tf.sigmoid(gates), lengths), hp.kernel_size, "taps")
        x = et.layers.batch_norm(
            x, training=training, decay=hp.bn_momentum, epsilon=hp.bn_epsilon, scale=True
        )
        return dense(tf.nn.swish(x), hp.dmodel, scope="output")


def reduced(lengths: tf.Tensor, stride: int) -> tf.Tensor:
    return (lengths + stride - 1) // stride


def time_frequency_conv(
    x: tf.Tensor, channels: int, size: tuple[int, int], strides: tuple[int, int], scope: str
) -> tf.Tensor:
    """[batch, time, bands, depth] to [batch, fewer, fewer, channels], with no bias."""
    (frames, bands), depth, dtype = size, x.shape[3], x.dtype
    initializer = tf.glorot_normal_initializer()
    kernel = tf.get_variable(f"{scope}/kernel", [*size, depth, channels], dtype, initializer)
    if not tf.config.get_visible_devices("GPU"):
        # A CPU's float16 convolution is five times slower, and sums in float16 too.
        x, kernel = tf.cast(x, tf.float32), tf.cast(kernel, tf.float32)
    length = tf.shape(x)[1]
    x = tf.pad(x, [[0, 0], [(frames - 1) // 2, frames // 2], [0, 0], [0, 0]])
    if strides[0] > 1 or depth == 1:
        return tf.cast(_same_in_frequency(x, kernel, strides), dtype)
    # One wide convolution along frequency, summed over time, is nearly twice as fast.
    wide = tf.reshape(tf.transpose(kernel, [1, 2, 0, 3]), [1, bands, depth, frames * channels])
    taps = tf.split(_same_in_frequency(x, wide, strides), frames, 3)
    terms = [tf.slice(tap, [0, i, 0, 0], [-1, length, -1, -1]) for i, tap in enumerate(taps)]
    result = tf.add_n(terms)
    result.set_shape([None, None, *taps[0].shape[2:]])
    return tf.cast(result, dtype)


def depthwise_in_time(x: tf.Tensor, width: int, scope: str) -> tf.Tensor:
    """[batch, time, depth], each channel by its own float32 filter."""
    initializer = tf.random_normal_initializer(stddev=width**-0.5)
    kernel = tf.get_variable(f"{scope}/kernel", [1, width, x.shape[2], 1], tf.float32, initializer)
    images = tf.expand_dims(tf.cast(x, tf.float32), 1)
    result = tf.nn.depthwise_conv2d(images, kernel, [1, 1, 1, 1], "SAME")
    return tf.cast(tf.squeeze(result, 1), x.dtype)


def _same_in_frequency(x: tf.Tensor, kernel: tf.Tensor, strides: tuple[int, int]) -> tf.Tensor:
    bands, size, stride = x.shape[2], kernel.shape[1], strides[1]
    extra = max((-(-bands // stride) - 1) * stride + size - bands, 0)
    padding = [[0, 0], [0, 0], [extra // 2, extra - extra // 2], [0, 0]]
    return tf.nn.conv2d(x, kernel, [1, *strides, 1], padding)
