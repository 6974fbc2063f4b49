"""`tf.contrib.tensorboard`: the embedding projector, which moved to TensorBoard."""

from tensorboard import plugins
from tensorboard.plugins import projector

__all__ = ["plugins", "projector"]
