"""The student: front end, trunk, and FRILL's or TRILLsson's last layers.

Keras supplies each trunk's architecture. A Keras layer's own variables would miss the graph's seed,
and its batch norm's updates would never run. So the layers with weights are swapped for graph
functions of the same settings.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.audio import spec_augment
from estimator_trainer.recipes.distillation.settings import EFFICIENTNETS, Trunk, trunk_of
from estimator_trainer.recipes.embeddings.frontend import BANDS, PATCH_FRAMES, log_mel_patches

_MASKS, _MASK_SIZE, _WARP_FRAMES = 2, 10, 8
#: The variable that holds `a` of `a * W + (1 - a) * B @ C`.
FULL_SHARE = "student/bottleneck/full_share"
_RANGE_DECAY = 0.99

Update = Callable[[], tf.Operation]

_LAST_CHANNELS = {"tiny": 512, "small": 1024, "large": 1280}
# Small's second block of 48 channels and its last of 96. Both are residual, so they can go.
_NOT_IN_TINY = ("expanded_conv_7_add", "expanded_conv_10_add")
_FOR_PHOTOGRAPHS = (keras.layers.Rescaling, keras.layers.Normalization, keras.layers.Dropout)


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
        # Rounding must not leave a tiny share for one more round.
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
