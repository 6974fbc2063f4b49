"""Where the trainer's log lines go."""

import logging

__all__ = ["logger"]


def logger() -> logging.Logger:
    """Our own logger, or TensorFlow's if that was made the more talkative.

    Programs written for tf.estimator ask for its log with `tf.logging.set_verbosity`.
    """
    ours = logging.getLogger("estimator_trainer")
    theirs = logging.getLogger("tensorflow")
    return theirs if logging.NOTSET < theirs.level < ours.getEffectiveLevel() else ours
