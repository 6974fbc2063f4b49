"""Multivariate normal distributions."""

import math
from typing import Any

import tensorflow.compat.v1 as tf

from .scalars import Shaped, broadcast

__all__ = [
    "MultivariateNormalDiag",
    "MultivariateNormalDiagWithSoftplusScale",
    "MultivariateNormalFullCovariance",
    "MultivariateNormalTriL",
]

_LOG_TWO_PI = math.log(2 * math.pi)


class _MultivariateNormal(Shaped):
    """`loc` plus the linear operator `scale` times a standard normal vector."""

    def __init__(
        self, loc: Any, scale: Any, validate_args: bool, allow_nan_stats: bool, name: str
    ) -> None:
        self.loc = None if loc is None else tf.convert_to_tensor(loc, scale.dtype)
        self.scale = scale
        zeros = tf.zeros_like(scale.diag_part())
        mean = zeros if loc is None else self.loc + zeros
        super().__init__(mean, 1, validate_args, allow_nan_stats, name)

    def _mean(self) -> tf.Tensor:
        return self._example

    _mode = _mean

    def _sample_n(self, n: Any, seed: int | None = None) -> tf.Tensor:
        noise = tf.random_normal(self._shape_of(n), dtype=self.dtype, seed=seed)
        return self._mean() + self.scale.matvec(noise)

    def _log_prob(self, x: tf.Tensor) -> tf.Tensor:
        standard = self.scale.solvevec(x - self._mean())
        log_density = -tf.reduce_sum(tf.square(standard) + _LOG_TWO_PI, -1) / 2
        return log_density - self.scale.log_abs_determinant()

    def _entropy(self) -> tf.Tensor:
        standard = tf.reduce_sum(tf.ones_like(self._mean()), -1) * (1 + _LOG_TWO_PI) / 2
        return standard + self.scale.log_abs_determinant()

    def _covariance(self) -> tf.Tensor:
        matrix = self.scale.matmul(self.scale.to_dense(), adjoint_arg=True)
        return matrix + tf.zeros_like(self._mean())[..., None]

    def _variance(self) -> tf.Tensor:
        return tf.matrix_diag_part(self._covariance())


class MultivariateNormalDiag(_MultivariateNormal):
    """Independent components, whose deviations are `scale_diag + scale_identity_multiplier`."""

    def __init__(
        self,
        loc: Any = None,
        scale_diag: Any = None,
        scale_identity_multiplier: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiag",
    ) -> None:
        terms = (
            [] if scale_diag is None else [tf.convert_to_tensor(scale_diag, dtype_hint=tf.float32)]
        )
        if scale_identity_multiplier is not None:
            terms.append(tf.expand_dims(scale_identity_multiplier, -1))
        deviations = sum(terms) if terms else tf.ones_like(loc)
        if loc is not None:
            loc, deviations = broadcast(loc, deviations)
        scale = tf.linalg.LinearOperatorDiag(deviations)
        super().__init__(loc, scale, validate_args, allow_nan_stats, name)

    def _variance(self) -> tf.Tensor:
        return tf.square(self.scale.diag)


class MultivariateNormalDiagWithSoftplusScale(MultivariateNormalDiag):
    """Independent components, whose deviations are the softplus of `scale_diag`."""

    def __init__(self, loc: Any, scale_diag: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(loc, tf.nn.softplus(scale_diag), None, *args, **kwargs)


class MultivariateNormalTriL(_MultivariateNormal):
    """The covariance is given by its lower triangular factor."""

    def __init__(
        self,
        loc: Any = None,
        scale_tril: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalTriL",
    ) -> None:
        factor = tf.matrix_diag(tf.ones_like(loc)) if scale_tril is None else scale_tril
        scale = tf.linalg.LinearOperatorLowerTriangular(factor)
        super().__init__(loc, scale, validate_args, allow_nan_stats, name)


class MultivariateNormalFullCovariance(MultivariateNormalTriL):
    """The covariance is given whole."""

    def __init__(
        self, loc: Any = None, covariance_matrix: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        factor = None if covariance_matrix is None else tf.cholesky(covariance_matrix)
        super().__init__(loc, factor, *args, **kwargs)


@tf.distributions.RegisterKL(_MultivariateNormal, _MultivariateNormal)
def _divergence(a: _MultivariateNormal, b: _MultivariateNormal, name: Any = None) -> tf.Tensor:
    if isinstance(a, MultivariateNormalDiag) and isinstance(b, MultivariateNormalDiag):
        spread = tf.square(a.scale.diag / b.scale.diag)
    else:
        spread = tf.reduce_sum(tf.square(b.scale.solve(a.scale.to_dense())), -1)
    shift = tf.square(b.scale.solvevec(b.mean() - a.mean()))
    log_ratio = b.scale.log_abs_determinant() - a.scale.log_abs_determinant()
    return log_ratio + tf.reduce_sum(spread + shift - 1, -1) / 2
