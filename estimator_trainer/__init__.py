"""A graph-mode trainer for current TensorFlow, with the API of `tf.estimator`.

`__init__.pyi` lists the names, for type checkers and for this file. They are imported on first
use, so that `HParams`, `UserError` and the other plain-Python parts cost no TensorFlow import.
"""

from typing import Any

import lazy_loader

from estimator_trainer.errors import refuse_name

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        refuse_name(__name__, name, __all__)
    globals()[name] = _load(name)
    return globals()[name]
