"""`tf.contrib.opt`: optimizers, with the slot names that old checkpoints have."""

from estimator_trainer.legacy.contrib._borrow import borrow
from estimator_trainer.legacy.contrib.opt import external, rules, weight_decay, wrappers

__all__: list[str] = []
for _module in (external, rules, weight_decay, wrappers):
    __all__ += borrow(globals(), _module)
