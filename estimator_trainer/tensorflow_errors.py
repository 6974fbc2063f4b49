"""The user's troubles among TensorFlow's errors, told in one line."""

import contextlib
import errno
import os
import re
from collections.abc import Iterator

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

__all__ = ["plain_errors"]

_DISK_FULL = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_WRAPPED_USER_ERROR = re.compile(r"\bUserError: (.+)")


@contextlib.contextmanager
def plain_errors(folder: str) -> Iterator[None]:
    """Turns a full disk, or a `UserError` that passed through a `py_func`, into a `UserError`."""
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
