"""`tf.contrib.image`: projective transforms and warps."""

from estimator_trainer.legacy.contrib._borrow import borrow
from estimator_trainer.legacy.contrib.image import components, projective, warps

__all__: list[str] = []
for _module in (components, projective, warps):
    __all__ += borrow(globals(), _module, " ".join(_module.__all__))
