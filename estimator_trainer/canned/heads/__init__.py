"""Heads: what follows a network's logits, namely predictions, loss, metrics and signatures.

Logits have the shape [batch, ..., logits_dimension]. Labels and weights have the same leading
axes, and may leave out a last axis of size 1.
"""

from estimator_trainer.canned.heads.base import Head
from estimator_trainer.canned.heads.classification import BinaryClassHead, MultiClassHead
from estimator_trainer.canned.heads.multi import MultiHead
from estimator_trainer.canned.heads.multi_label import MultiLabelHead
from estimator_trainer.canned.heads.regression import (
    LogisticRegressionHead,
    PoissonRegressionHead,
    RegressionHead,
)

__all__ = [
    "BinaryClassHead",
    "Head",
    "LogisticRegressionHead",
    "MultiClassHead",
    "MultiHead",
    "MultiLabelHead",
    "PoissonRegressionHead",
    "RegressionHead",
]
