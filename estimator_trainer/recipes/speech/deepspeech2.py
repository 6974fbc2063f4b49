"""The DeepSpeech2 encoder (Amodei et al., 2016): convolutions, recurrent layers, dense layers."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.layers import masked
from estimator_trainer.recipes.speech.convolution import (
    depthwise_in_time,
    reduced,
    time_frequency_conv,
)

_RELU_CAP = 20.0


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
