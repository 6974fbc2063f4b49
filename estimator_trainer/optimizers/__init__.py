"""Optimizers and gradient rules that `tf.compat.v1.train` lacks, for `create_train_op`."""

from estimator_trainer.optimizers.rules import Adamax, ByScope, Muon, larc

__all__ = ["Adamax", "ByScope", "Muon", "larc"]
