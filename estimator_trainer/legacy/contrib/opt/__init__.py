"""`tf.contrib.opt`: optimizers, with the slot names that old checkpoints have."""

from .._borrow import borrow_all
from . import external, rules, wrappers

__all__ = borrow_all(globals(), external, rules, wrappers)
