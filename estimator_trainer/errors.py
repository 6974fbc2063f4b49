"""A user's mistake: its one exception type, and the parts of its messages."""

import contextlib
import difflib
import dis
import errno
import importlib
import inspect
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

__all__ = ["UserError", "did_you_mean", "excerpt", "import_extra"]

_DISK_FULL = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_WRAPPED_USER_ERROR = re.compile(r"\bUserError: (.+)")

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


class UserError(ValueError):
    """A mistake that the user can cure, told in one line that names the file or flag.

    It is a `ValueError` because that is what tf.estimator and `HParams` raised.
    """


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest choice; empty if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name[:100].lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def excerpt(value: object) -> str:
    """`value` quoted for a message: on one line, and cut if it is long."""
    quoted = repr(value)
    return quoted if len(quoted) <= 80 else quoted[:77] + "..."


def import_extra(module: str, extra: str) -> Any:
    """A module that only one of our extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"This needs {module} ({error}): pip install 'estimator-trainer[{extra}]'."
        ) from None


@contextlib.contextmanager
def plain_errors(folder: str) -> Iterator[None]:
    """Turns a full disk, or a `UserError` that passed through a `py_func`, into a `UserError`."""
    import tensorflow as tf

    try:
        yield
    except UserError:
        raise
    except (tf.errors.OpError, OSError, RuntimeError) as error:
        text = str(error)
        if wrapped := _WRAPPED_USER_ERROR.search(text):
            raise UserError(wrapped[1]) from error
        if reason := next((reason for reason in _DISK_FULL if reason in text), None):
            raise UserError(
                f"Cannot write to {folder}: the disk is full ({reason}). The checkpoints saved so "
                "far are whole. Free some space and run the same command again."
            ) from error
        raise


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
