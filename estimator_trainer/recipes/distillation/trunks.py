"""The students' trunks. Keras supplies each architecture, and its layers get our variables.

A Keras layer's own variables would miss the graph's seed, and its batch norm's updates would never
run. So the layers with weights are swapped for graph functions of the same settings.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.recipes.distillation.settings import EFFICIENTNETS, Trunk
from estimator_trainer.recipes.embeddings.frontend import BANDS, PATCH_FRAMES

_LAST_CHANNELS = {"tiny": 512, "small": 1024, "large": 1280}
# Small's second block of 48 channels and its last of 96. Both are residual, so they can go.
_NOT_IN_TINY = ("expanded_conv_7_add", "expanded_conv_10_add")
_FOR_PHOTOGRAPHS = (keras.layers.Rescaling, keras.layers.Normalization, keras.layers.Dropout)


def trunk_features(patches: tf.Tensor, trunk: Trunk, training: bool) -> tf.Tensor:
    """[batch, 96, 64] to [batch, width]."""
    if trunk.name == "debug":
        return tf.reduce_mean(patches, [1, 2])[:, None]
    x = _architecture(trunk.name, trunk.alpha)(patches[..., None], training=training)
    if trunk.average_pool:
        x = tf.reduce_mean(x, [1, 2], keepdims=True)
    if channels := _LAST_CHANNELS.get(trunk.name):
        # Keras counts this layer as the classifier's, and FRILL as the trunk's.
        channels = round(channels * max(trunk.alpha, 1) / 8) * 8
        x = keras.activations.hard_swish(et.layers.dense(x, channels, scope="conv_2"))
    return tf.reshape(x, [-1, x.shape[1:].num_elements()])


@functools.cache
def _architecture(name: str, alpha: float) -> keras.Model:
    """It has no variables of its own, so it serves every graph."""
    bare = {"include_top": False, "weights": None, "input_shape": (PATCH_FRAMES, BANDS, 1)}
    with tf.Graph().as_default():  # The original's weights are never even initialised.
        if name in EFFICIENTNETS:
            original = getattr(keras.applications, EFFICIENTNETS[name])(**bare)
        elif name == "large":
            original = keras.applications.MobileNetV3Large(alpha=alpha, **bare)
        else:
            original = keras.applications.MobileNetV3Small(alpha=alpha, **bare)

    def connect(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(layer, _FOR_PHOTOGRAPHS):
            return args[0]
        if name == "tiny" and layer.name in _NOT_IN_TINY:
            return args[0][0]
        return layer(*args, **kwargs)

    return keras.models.clone_model(original, clone_function=_swapped, call_function=connect)


class _GraphLayer(keras.layers.Layer):
    def __init__(self, original: keras.layers.Layer, function: Callable[..., tf.Tensor]) -> None:
        super().__init__(name=original.name)
        self._function = functools.partial(function, original)
        self._output_shape = original.compute_output_shape

    def compute_output_shape(self, input_shape: Any) -> Any:
        return self._output_shape(input_shape)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        with tf.variable_scope(self.name):
            return self._function(x, training)


def _swapped(layer: Any) -> Any:
    if isinstance(layer, keras.layers.BatchNormalization):
        return _GraphLayer(layer, _batch_norm)
    if isinstance(layer, keras.layers.Conv2D | keras.layers.DepthwiseConv2D):
        return _GraphLayer(layer, _convolution)
    return layer


def _batch_norm(layer: Any, x: tf.Tensor, training: bool) -> tf.Tensor:
    return et.layers.batch_norm(x, training=training, decay=None, epsilon=layer.epsilon, scale=True)


def _convolution(layer: Any, x: tf.Tensor, training: bool) -> tf.Tensor:
    kernel = tf.get_variable(
        "kernel", layer.kernel.shape, initializer=tf.glorot_uniform_initializer()
    )
    is_depthwise = isinstance(layer, keras.layers.DepthwiseConv2D)
    convolve = tf.nn.depthwise_conv2d if is_depthwise else tf.nn.conv2d
    x = convolve(x, kernel, [1, *layer.strides, 1], layer.padding.upper())
    if layer.use_bias:
        x = tf.nn.bias_add(
            x, tf.get_variable("bias", x.shape[3:], initializer=tf.zeros_initializer())
        )
    return layer.activation(x)
