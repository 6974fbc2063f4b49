"""Where today's `tf.*` and `tf.keras` have drifted from 1.15, this package gives 1.15's behaviour.

A function that TensorFlow also calls itself is changed in place. For the others, the facade serves
a replacement, by whichever name a program reaches the original. `tests/.../recorded/api` compares
the whole public API with answers that were recorded from 1.15.5.
"""

from typing import Any

from . import keras, ops, recurrent, shuffling
from .arguments import REPLACEMENTS

__all__ = ["old_version", "restore"]


def restore() -> None:
    """Called once, before a program for TensorFlow 1 gets its first name."""
    for module in ops, shuffling, keras, recurrent:
        module.restore()


def old_version(value: Any) -> Any:
    """What a program gets in place of one of TensorFlow's objects: mostly the object itself."""
    return REPLACEMENTS.get(id(value), value)
