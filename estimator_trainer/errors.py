"""The one exception type for a user's mistake."""

__all__ = ["UserError"]


class UserError(ValueError):
    """A mistake that the user can cure, told in one line that names the file or flag.

    It is a `ValueError` because that is what tf.estimator and `HParams` raised.
    """
