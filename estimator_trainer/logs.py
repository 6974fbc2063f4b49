"""Where the trainer's log lines go."""

import contextlib
import logging
import os
from typing import TextIO

__all__ = ["logger", "show"]


def logger() -> logging.Logger:
    """Our own logger if the program has set it up, as commands do, and else TensorFlow's.

    Programs written for tf.estimator ask for its log with `tf.logging.set_verbosity`.
    """
    ours = logging.getLogger("estimator_trainer")
    return ours if ours.level or ours.handlers else logging.getLogger("tensorflow")


def show(text: str, stream: TextIO) -> None:
    """Writes `text` at once. A pipe without a reader, or a closed terminal, never ends work."""
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        # From now on the stream goes nowhere, or Python would fail on it again as it exits.
        with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
