"""`tf.contrib.distributions`: those of `tf.distributions`, and the most used of the others."""

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.distributions import util

from estimator_trainer.legacy.contrib._borrow import borrow
from estimator_trainer.legacy.contrib.distributions import compound, normals, one_hot, scalars

__all__ = borrow(
    globals(),
    tf.distributions,
    """
    Bernoulli Beta Categorical Dirichlet DirichletMultinomial Distribution Exponential
    FULLY_REPARAMETERIZED Gamma Laplace Multinomial NOT_REPARAMETERIZED Normal RegisterKL
    ReparameterizationType StudentT Uniform kl=kl_divergence kl_divergence
    """,
)
__all__ += borrow(
    globals(),
    util,
    """
    fill_triangular fill_triangular_inverse matrix_diag_transform reduce_weighted_logsumexp
    softplus_inverse tridiag
    """,
)
for _module in (compound, normals, one_hot, scalars):
    __all__ += borrow(globals(), _module)
