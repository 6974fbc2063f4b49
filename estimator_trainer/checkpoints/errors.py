"""The errors of a checkpoint that does not fit the model."""

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

__all__ = ["CheckpointMismatchError", "MissingVariableError", "WrongShapeError"]


class CheckpointMismatchError(UserError, tf.errors.OpError):
    """A checkpoint that was not made by this model.

    Its two kinds are also the TensorFlow errors that tf.estimator let through.

    Attributes:
        checkpoint: The checkpoint's prefix.
        problem: The variable and what is wrong with it.
    """

    def __init__(self, checkpoint: str, problem: str) -> None:
        message = f"The checkpoint {checkpoint} does not fit the model: {problem}."
        tf.errors.OpError.__init__(self, None, None, message, tf.errors.INVALID_ARGUMENT)
        self.args = (message,)
        self.checkpoint = checkpoint
        self.problem = problem

    def __str__(self) -> str:
        return self.args[0]


class MissingVariableError(CheckpointMismatchError, tf.errors.NotFoundError):
    """The checkpoint lacks one of the model's weights."""


class WrongShapeError(CheckpointMismatchError, tf.errors.InvalidArgumentError):
    """A weight has another shape in the checkpoint."""
