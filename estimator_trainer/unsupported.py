"""The parts of tf.estimator that we lack, and what to say when one is named."""

import dis
import inspect
from collections.abc import Iterable
from typing import NoReturn

from estimator_trainer.errors import did_you_mean

__all__ = ["NO_BOOSTED_TREES", "error_for_missing", "refuse_name"]

NO_BOOSTED_TREES = (
    "TensorFlow no longer has its kernels. Use DNNLinearCombinedClassifier, or a library for trees "
    "such as YDF or XGBoost."
)

# By the start of the name.
_REASONS = {
    "BoostedTrees": NO_BOOSTED_TREES,
    "feature_column": "feature columns are TensorFlow's own. Use tf.feature_column.",
    "tpu": "TPUEstimator and its configs are there only for programs run with the launcher, "
    "python -m estimator_trainer.legacy. In new code use Estimator.",
}


def refuse_name(module: str, name: str, known: Iterable[str]) -> NoReturn:
    """Raises the error for a name that `module` lacks. Call it from the module's `__getattr__`."""
    for start, reason in _REASONS.items():
        if name.lower().startswith(start.lower()):
            raise error_for_missing(f"{module}.{name} is not available: {reason}")
    raise AttributeError(f"module {module!r} has no attribute {name!r}.{did_you_mean(name, known)}")


def error_for_missing(message: str) -> AttributeError | ImportError:
    """The error that a module's `__getattr__` should raise for a name that it lacks.

    `hasattr` needs an AttributeError. `from module import name` would replace that error's message
    with its own, so there it is an ImportError.
    """
    frames = []
    frame = inspect.currentframe()
    while frame:
        frames.append(frame)
        frame = frame.f_back
    names = [frame.f_code.co_name for frame in frames]
    if "__getattr__" in names[:-1]:
        asker = frames[names.index("__getattr__") + 1]
        if dis.opname[asker.f_code.co_code[asker.f_lasti]] == "IMPORT_FROM":
            return ImportError(message)
    return AttributeError(message)
