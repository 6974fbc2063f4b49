"""`tf.contrib.distributions`: those of `tf.distributions`, and the most used of the others."""

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.distributions import util

from .._borrow import borrow, borrow_all
from . import compound, normals, one_hot, scalars

_BORROWED = {
    tf.distributions: """Bernoulli Beta Categorical Dirichlet DirichletMultinomial Distribution
        Exponential FULLY_REPARAMETERIZED Gamma Laplace Multinomial NOT_REPARAMETERIZED Normal
        RegisterKL ReparameterizationType StudentT Uniform kl=kl_divergence kl_divergence""",
    util: """fill_triangular fill_triangular_inverse matrix_diag_transform reduce_weighted_logsumexp
        softplus_inverse tridiag""",
}
__all__ = borrow(globals(), _BORROWED)
__all__ += borrow_all(globals(), compound, normals, one_hot, scalars)
