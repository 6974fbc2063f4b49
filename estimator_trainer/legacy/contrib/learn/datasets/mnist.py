"""MNIST, and other sets in its format, from the four gzipped IDX files in a folder."""

import gzip
import math
import struct
import zlib
from typing import IO, Any

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from .base import Datasets, maybe_download

__all__ = [
    "DataSet",
    "dense_to_one_hot",
    "extract_images",
    "extract_labels",
    "load_mnist",
    "read_data_sets",
]

_FAKE_EXAMPLES = 10000


class DataSet:
    """Images and labels, in batches that run on from one epoch into the next.

    With `dtype=tf.float32` the pixels lie in [0, 1]. With `reshape` each image is one row.
    """

    def __init__(
        self,
        images: Any,
        labels: Any,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = tf.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        graph_seed, own_seed = tf.random.get_seed(seed)
        if graph_seed is not None:
            np.random.seed(graph_seed if seed is None else own_seed)
        if not fake_data:
            if len(images) != len(labels):
                raise UserError(f"There are {len(images)} images and {len(labels)} labels.")
            if reshape:
                images = images.reshape(len(images), math.prod(images.shape[1:]))
            if tf.as_dtype(dtype) == tf.float32:
                images = images.astype(np.float32) * np.float32(1 / 255)
        self.one_hot = one_hot
        self._num_examples = _FAKE_EXAMPLES if fake_data else len(images)
        self._images, self._labels = images, labels
        self._epochs_completed = 0
        self._index_in_epoch = 0

    @property
    def images(self) -> np.ndarray:
        return self._images

    @property
    def labels(self) -> np.ndarray:
        return self._labels

    @property
    def num_examples(self) -> int:
        return self._num_examples

    @property
    def epochs_completed(self) -> int:
        return self._epochs_completed

    def next_batch(
        self, batch_size: int, fake_data: bool = False, shuffle: bool = True
    ) -> tuple[Any, Any]:
        """The next images and labels. Each epoch has a new order, unless `shuffle` is false."""
        if fake_data:
            label = [1] + [0] * 9 if self.one_hot else 0
            return [[1] * 784] * batch_size, [label] * batch_size
        if shuffle and self._epochs_completed == self._index_in_epoch == 0:
            self._shuffle()
        images, labels = self._take(batch_size)
        if len(images) == batch_size:
            return images, labels
        self._epochs_completed += 1
        self._index_in_epoch = 0
        if shuffle:
            self._shuffle()
        more_images, more_labels = self._take(batch_size - len(images))
        return np.concatenate([images, more_images]), np.concatenate([labels, more_labels])

    def _take(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        rows = slice(self._index_in_epoch, self._index_in_epoch + count)
        self._index_in_epoch += count
        return self._images[rows], self._labels[rows]

    def _shuffle(self) -> None:
        order = np.random.permutation(self._num_examples)
        self._images, self._labels = self._images[order], self._labels[order]


def read_data_sets(
    train_dir: str,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = tf.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str | None = None,
) -> Datasets:
    """The three sets. The first `validation_size` training examples are the validation set."""
    if fake_data:
        return Datasets(*(DataSet([], [], True, one_hot, dtype, seed=seed) for _ in range(3)))

    def read(part: str) -> tuple[np.ndarray, np.ndarray]:
        images, labels = (
            maybe_download(name, train_dir, source_url or "a mirror of MNIST")
            for name in (f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz")
        )
        with tf.io.gfile.GFile(images, "rb") as image_file, tf.io.gfile.GFile(labels, "rb") as file:
            return extract_images(image_file), extract_labels(file, one_hot)

    images, labels = read("train")
    if not 0 <= validation_size <= len(images):
        raise UserError(f"validation_size takes 0 to {len(images)}, not {validation_size}.")
    train = images[validation_size:], labels[validation_size:]
    validation = images[:validation_size], labels[:validation_size]
    parts = train, validation, read("t10k")
    return Datasets(*(DataSet(*part, dtype=dtype, reshape=reshape, seed=seed) for part in parts))


def load_mnist(train_dir: str = "MNIST-data") -> Datasets:
    return read_data_sets(train_dir)


def extract_images(f: IO[bytes]) -> np.ndarray:
    """The [images, rows, columns, 1] bytes of an open file."""
    return _read_idx(f, rank=3)[..., None]


def extract_labels(f: IO[bytes], one_hot: bool = False, num_classes: int = 10) -> np.ndarray:
    """The labels of an open file."""
    labels = _read_idx(f, rank=1)
    return dense_to_one_hot(labels, num_classes) if one_hot else labels


def dense_to_one_hot(labels_dense: np.ndarray, num_classes: int) -> np.ndarray:
    return np.eye(num_classes)[np.ravel(labels_dense)]


def _read_idx(file: IO[bytes], rank: int) -> np.ndarray:
    header = struct.Struct(f">{1 + rank}I")
    try:
        data = gzip.decompress(file.read())
        magic, *shape = header.unpack_from(data)
        if magic != 0x800 + rank:
            raise ValueError(f"it starts with {magic}")
        return np.frombuffer(data, np.uint8, offset=header.size).reshape(shape)
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        name = getattr(file, "name", "The file")
        raise UserError(f"{name} is no gzipped IDX file of rank {rank}: {error}.") from None
