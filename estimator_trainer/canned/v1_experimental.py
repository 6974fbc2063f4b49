"""`tf.compat.v1.estimator.experimental`: version 2's names, and three of its own."""

from typing import Any

from estimator_trainer import experimental
from estimator_trainer.canned.kmeans import KMeans
from estimator_trainer.canned.networks import dnn_logit_fn_builder, linear_logit_fn_builder

__all__ = ["KMeans", "dnn_logit_fn_builder", "linear_logit_fn_builder"]
__all__ += experimental.__all__


def __getattr__(name: str) -> Any:
    return getattr(experimental, name)
