"""The connected regions of an image."""

from typing import Any

import numpy as np
import scipy.ndimage
import tensorflow.compat.v1 as tf

__all__ = ["connected_components"]


def connected_components(images: Any) -> tf.Tensor:
    """Numbers from 1 the regions of equal, non-zero pixels in [height, width] images or a batch.

    SciPy does the work, so a graph with this op cannot be exported.
    """
    images = tf.convert_to_tensor(images)
    labels = tf.numpy_function(_labelled, [images], tf.int32, stateful=False)
    labels.set_shape(images.shape)
    return labels


def _labelled(images: np.ndarray) -> np.ndarray:
    within_an_image = np.zeros((3, 3, 3), bool)
    within_an_image[1] = scipy.ndimage.generate_binary_structure(2, 1)
    batch = images.reshape(-1, *images.shape[-2:])
    labels = np.zeros(batch.shape, np.int32)
    for value in np.unique(batch[batch != 0]):
        regions, _ = scipy.ndimage.label(batch == value, within_an_image)
        labels += np.where(regions, regions + labels.max(), 0)
    # Regions are numbered in the order of their first pixels. The leading 0 keeps its number.
    _, first, old = np.unique(np.append(0, labels), return_index=True, return_inverse=True)
    return first.argsort().argsort()[old[1:]].reshape(images.shape).astype(np.int32)
