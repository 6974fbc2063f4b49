"""Runs programs that were written for TensorFlow 1.15, or for 2.15 with `tf.estimator`, unedited.

Nothing else in the project imports this package, and importing it changes nothing: `install` does.
"""

from estimator_trainer.legacy.installation import install

__all__ = ["install"]
