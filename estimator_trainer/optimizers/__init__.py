"""Optimizers and gradient rules that `tf.compat.v1.train` lacks, for `create_train_op`."""

from estimator_trainer.optimizers.adamax import Adamax
from estimator_trainer.optimizers.by_scope import ByScope
from estimator_trainer.optimizers.layerwise import larc
from estimator_trainer.optimizers.muon import Muon

__all__ = ["Adamax", "ByScope", "Muon", "larc"]
