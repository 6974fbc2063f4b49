"""The methods that Keras had in TensorFlow 1.15, and that tf-keras has dropped."""

from typing import Any

import numpy as np
import tf_keras
from numpy.typing import NDArray
from tf_keras.src.engine import base_layer_v1

__all__ = ["restore_methods"]


def restore_methods() -> None:
    """Adds them to tf-keras's classes."""
    # A layer takes the second base class in place of the first when it is made in graph mode.
    for layer in tf_keras.layers.Layer, base_layer_v1.Layer:
        layer.apply = _apply
    tf_keras.Sequential.predict_classes = _predict_classes
    tf_keras.Sequential.predict_proba = _predict_proba


def _apply(layer: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    return layer(inputs, *args, **kwargs)


def _predict_proba(model: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> NDArray[Any]:
    return model.predict(x, batch_size=batch_size, verbose=verbose)


def _predict_classes(model: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> NDArray[Any]:
    probabilities = _predict_proba(model, x, batch_size, verbose)
    if probabilities.shape[-1] == 1:
        return (probabilities > 0.5).astype(np.int32)
    return probabilities.argmax(axis=-1)
