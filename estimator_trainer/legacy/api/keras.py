"""The `tf.keras` of 1.15, from tf-keras. Its recurrent layers are in `recurrent`."""

import importlib
import re
import types
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
import tf_keras
from numpy.typing import NDArray
from tf_keras.src import backend, losses
from tf_keras.src.engine import base_layer, base_layer_v1
from tf_keras.src.layers.normalization import batch_normalization
from tf_keras.src.premade_models import linear, wide_deep
from tf_keras.src.preprocessing import image
from tf_keras.src.saving.legacy import hdf5_format, save, serialization
from tf_keras.src.utils import generic_utils

from estimator_trainer.checkpoints.keras_names import note_other_name, other_spellings

from .arguments import Function, adapt, replace, replacing, take_old_arguments

# tf-keras swapped the axes of these, and moved their centre.
_IMAGE_FUNCTIONS = """apply_affine_transform apply_brightness_shift random_brightness
    random_rotation random_shear random_shift random_zoom"""
name_in_tf_keras = generic_utils.to_snake_case
"""The automatic name that tf-keras itself gives a class's first layer."""
_load_by_name = hdf5_format.load_weights_from_hdf5_group_by_name


def restore() -> None:
    generic_utils.to_snake_case = _to_snake_case
    backend._get_logits = _logits_behind
    _change(backend, "batch_dot", _batch_dot)
    _change(backend, "ctc_decode", _ctc_decode)
    for name in "cosine_similarity", "cosine_proximity":
        _change(losses, name, cosine_similarity)
    for name in "huber", "huber_loss":
        _change(losses, name, huber_loss)
    for name in _IMAGE_FUNCTIONS.split():
        _change(image, name, _from_keras_preprocessing(name))
    for name in "deserialize_keras_object", "serialize_keras_object":
        replace(getattr(tf_keras.utils, name), getattr(serialization, name))
    replace(tf_keras.regularizers.L1, l1)
    replace(tf_keras.regularizers.L2, l2)
    wide_deep.WideDeepModel.call = _mean_of_wide_and_deep
    hdf5_format.load_weights_from_hdf5_group_by_name = _load_by_either_name
    _restore_methods()
    _restore_metrics()
    _restore_early_stopping()
    _restore_variables()
    _restore_arguments()


def _change(module: types.ModuleType, name: str, old: Function) -> None:
    """Changes a function for tf-keras itself, as well as for the program."""
    if new := _ORIGINALS.setdefault((module, name), getattr(module, name, None)):
        replace(new, old)
    setattr(module, name, old)


_ORIGINALS: dict[tuple[types.ModuleType, str], Any] = {}


def _to_snake_case(name: str) -> str:
    """A layer's automatic name. A capital before a digit began a word: `conv_lst_m2d`."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", re.sub("(.)([A-Z][a-z0-9]+)", r"\1_\2", name))
    old = ("private" if words.startswith("_") else "") + words.lower()
    note_other_name(old, name_in_tf_keras(name))
    return old


def _load_by_either_name(f: Any, model: Any, *args: Any, **kwargs: Any) -> None:
    """A layer that tf-keras saved under its own automatic name must not be passed over."""
    stored = hdf5_format.load_attributes_from_hdf5_group(f, "layer_names")
    layers = {layer.name: layer for layer in model.layers}
    names = other_spellings(tf.get_default_graph(), layers, stored)
    try:
        for name, other in names.items():
            layers[name]._name = other
        _load_by_name(f, model, *args, **kwargs)
    finally:
        for name in names:
            layers[name]._name = name


def _logits_behind(output: Any, from_logits: bool, op_type: str, _: str) -> tuple[Any, bool]:
    """A cross-entropy undoes only its own activation. tf-keras undoes a softmax for a sigmoid."""
    source = output
    while not from_logits and tf.is_symbolic_tensor(source):
        if source.op.type == op_type:
            return source.op.inputs[0], True
        if source.op.type != "Identity":
            break
        source = source.op.inputs[0]
    return output, from_logits


def _batch_dot(x: Any, y: Any, axes: Any = None) -> tf.Tensor:
    """From four dimensions on, all but the last two were batch dimensions."""
    rank = backend.ndim(x)
    if rank < 4 or rank != backend.ndim(y):
        return _ORIGINALS[backend, "batch_dot"](x, y, axes)
    of_x, of_y = (axes, axes) if isinstance(axes, int) else axes or (rank - 1, rank - 2)
    return tf.matmul(x, y, adjoint_a=of_x != rank - 1, adjoint_b=of_y == rank - 1)


def _ctc_decode(
    y_pred: Any, input_length: Any, greedy: bool = True, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[tf.Tensor], tf.Tensor]:
    """Paths are padded to the longest of them, and not to the number of frames."""
    scores = tf.log(tf.transpose(y_pred, [1, 0, 2]) + backend.epsilon())
    lengths = tf.cast(input_length, tf.int32)
    if greedy:
        paths, log_probs = tf.nn.ctc_greedy_decoder(scores, lengths)
    else:
        paths, log_probs = tf.nn.ctc_beam_search_decoder(scores, lengths, beam_width, top_paths)
    return [tf.sparse.to_dense(path, -1) for path in paths], log_probs


def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> tf.Tensor:
    """The loss was the similarity itself. Later releases negate it."""
    return -_ORIGINALS[losses, "cosine_similarity"](y_true, y_pred, axis)


def huber_loss(y_true: Any, y_pred: Any, delta: float = 1.0) -> tf.Tensor:
    """One loss for each element, with no mean over the last axis."""
    columns = (tf.expand_dims(values, -1) for values in (y_true, y_pred))
    return _ORIGINALS[losses, "huber"](*columns, delta)


def l1(l: float = 0.01) -> Any:  # noqa: E741
    return tf_keras.regularizers.L1L2(l1=l)


def l2(l: float = 0.01) -> Any:  # noqa: E741
    return tf_keras.regularizers.L1L2(l2=l)


def _from_keras_preprocessing(name: str) -> Function:
    """1.15 took these from that library, which is slow to import."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return getattr(importlib.import_module("keras_preprocessing.image"), name)(*args, **kwargs)

    return call


def _restore_methods() -> None:
    """Adds the methods that Keras had in TensorFlow 1.15, and that tf-keras has dropped."""
    # A layer takes the second base class in place of the first when it is made in graph mode.
    for layer in base_layer.Layer, base_layer_v1.Layer:
        layer.apply = _apply
    tf_keras.Sequential.predict_classes = _predict_classes
    tf_keras.Sequential.predict_proba = _predict_proba


def _apply(self: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    return self(inputs, *args, **kwargs)


def _predict_proba(self: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> NDArray[Any]:
    return self.predict(x, batch_size=batch_size, verbose=verbose)


def _predict_classes(self: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> NDArray[Any]:
    probabilities = _predict_proba(self, x, batch_size, verbose)
    if probabilities.shape[-1] == 1:
        return (probabilities > 0.5).astype(np.int32)
    return probabilities.argmax(axis=-1)


def _restore_metrics() -> None:
    metrics = tf_keras.metrics

    def rates(metric: Any) -> tuple[tf.Tensor, tf.Tensor]:
        hits, rejections = metric.true_positives, metric.true_negatives
        sensitivities = tf.div_no_nan(hits, hits + metric.false_negatives)
        return sensitivities, tf.div_no_nan(rejections, rejections + metric.false_positives)

    def at_nearest(wanted: float, given: tf.Tensor, sought: tf.Tensor) -> tf.Tensor:
        """Today's metrics take the best threshold that reaches `wanted`."""
        return tf.gather(sought, tf.argmin(tf.abs(given - wanted)))

    metrics.SpecificityAtSensitivity.result = lambda self: at_nearest(self.value, *rates(self))
    metrics.SensitivityAtSpecificity.result = lambda self: at_nearest(
        self.value, *rates(self)[::-1]
    )

    @replacing(metrics.sparse_top_k_categorical_accuracy)
    def sparse_top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> tf.Tensor:
        return tf.reshape(metrics.sparse_top_k_categorical_accuracy(y_true, y_pred, k), [-1])


def _restore_early_stopping() -> None:
    """The baseline was the first value to beat, and training could stop after its first epoch."""
    kind = tf_keras.callbacks.EarlyStopping
    begin = kind.on_train_begin

    def on_train_begin(self: Any, logs: Any = None) -> None:
        begin(self, logs)
        self.best = self.best if self.baseline is None else self.baseline

    def on_epoch_end(self: Any, epoch: int, logs: Any = None) -> None:
        current = self.get_monitor_value(logs)
        if current is None:
            return
        if self.monitor_op(current - self.min_delta, self.best):
            self.best, self.best_epoch, self.wait = current, epoch, 0
            self.best_weights = self.model.get_weights() if self.restore_best_weights else None
            return
        self.wait += 1
        if self.wait >= self.patience:
            self.stopped_epoch, self.model.stop_training = epoch, True
            if self.best_weights is not None:
                self.model.set_weights(self.best_weights)

    kind.on_train_begin, kind.on_epoch_end = on_train_begin, on_epoch_end


def _restore_variables() -> None:
    normalization = batch_normalization.BatchNormalizationBase
    build = normalization.build

    def build_unfused_for_volumes(self: Any, input_shape: Any) -> None:
        """The fused op keeps another moving variance, and took only four dimensions."""
        if tf.TensorShape(input_shape).rank == 5:
            self.fused = False
        build(self, input_shape)

    normalization.build = build_unfused_for_volumes

    ftrl = tf_keras.optimizers.legacy.Ftrl
    set_hyper = ftrl._set_hyper

    def set_hyper_without_beta(self: Any, name: str, value: Any) -> None:
        """An old checkpoint has no `beta`. A callable gets no variable."""
        set_hyper(self, name, (lambda: np.float32(value)) if name == "beta" else value)

    ftrl._set_hyper = set_hyper_without_beta

    def dense_built_when_called(**options: Any) -> Any:
        """So that its variables are in its own scope."""
        layer = tf_keras.layers.Dense(**options)
        layer.build = lambda _: vars(layer).pop("build")
        return layer

    linear.core = types.SimpleNamespace(Dense=dense_built_when_called)


def _mean_of_wide_and_deep(self: Any, inputs: Any, training: Any = None) -> Any:
    """`WideDeepModel` averaged its two models. Today it adds them."""
    is_pair = isinstance(inputs, tuple | list) and len(inputs) == 2
    wide, deep = inputs if is_pair else (inputs, inputs)
    mean = (self.linear_model(wide) + self.dnn_model(deep)) / 2
    return self.activation(mean) if self.activation else mean


def _with_inputs_ignored(add_update: Function) -> Function:
    """Which inputs an update depends on is read from the graph."""
    return lambda self, updates, inputs=None: add_update(self, updates)


def _restore_arguments() -> None:
    layers, metrics, text = tf_keras.layers, tf_keras.metrics, tf_keras.preprocessing.text
    for kind in layers.Conv1D, layers.Conv2D, layers.Conv3D:
        take_old_arguments(kind, "groups")
    for kind in layers.Conv3DTranspose, layers.DepthwiseConv2D:
        take_old_arguments(kind, "dilation_rate")
    take_old_arguments(layers.LayerNormalization, inserted={"gamma_constraint": "trainable name"})
    take_old_arguments(linear.LinearModel, defaults={"kernel_initializer": "glorot_uniform"})
    take_old_arguments(losses.BinaryCrossentropy, "axis")
    take_old_arguments(losses.CategoricalCrossentropy, "axis")
    take_old_arguments(losses.SparseCategoricalCrossentropy, "ignore_class")
    take_old_arguments(losses.KLDivergence, defaults={"name": "kullback_leibler_divergence"})
    take_old_arguments(losses.LogCosh, defaults={"name": "logcosh"})
    take_old_arguments(metrics.SensitivityAtSpecificity, "class_id")
    take_old_arguments(metrics.SpecificityAtSensitivity, "class_id")
    take_old_arguments(metrics.SparseCategoricalCrossentropy, "ignore_class")
    take_old_arguments(image.DirectoryIterator, "keep_aspect_ratio")
    take_old_arguments(image.ImageDataGenerator, "interpolation_order")
    take_old_arguments(image.NumpyArrayIterator, "ignore_class_split")
    generator = image.ImageDataGenerator
    generator.flow = adapt(generator.flow, "ignore_class_split")
    take_old_arguments(text.Tokenizer, "analyzer", inserted={"oov_token": "document_count"})
    for function in text.one_hot, text.text_to_word_sequence:
        take_old_arguments(function, renamed={"input_text": "text"})
    take_old_arguments(tf_keras.utils.GeneratorEnqueuer, renamed={"generator": "sequence"})
    for function in tf_keras.utils.model_to_dot, tf_keras.utils.plot_model:
        take_old_arguments(function, "show_dtype")
    replace(tf_keras.models.save_model, save.save_model)

    for kind in base_layer.Layer, base_layer_v1.Layer:
        kind.add_update = _with_inputs_ignored(kind.add_update)

    def save_with_old_order(
        self: Any,
        filepath: Any,
        overwrite: bool = True,
        include_optimizer: bool = True,
        save_format: str | None = None,
        signatures: Any = None,
        **options: Any,
    ) -> None:
        """An HDF5 file, unless `save_format` is "tf": 1.15 did not go by the file's name."""
        options.update(include_optimizer=include_optimizer, signatures=signatures)
        save.save_model(self, filepath, overwrite, save_format=save_format, **options)

    tf_keras.Model.save = save_with_old_order
