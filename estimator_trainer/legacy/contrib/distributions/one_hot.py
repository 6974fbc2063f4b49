"""A choice among classes as a one-hot vector, exact or relaxed (Maddison et al., 2017)."""

from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.distributions import util

from .scalars import Shaped

__all__ = ["ExpRelaxedOneHotCategorical", "OneHotCategorical", "RelaxedOneHotCategorical"]


class OneHotCategorical(Shaped):
    """A categorical distribution whose samples are one-hot."""

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: tf.DType = tf.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "OneHotCategorical",
    ) -> None:
        self.logits, self.probs = util.get_logits_and_probs(logits, probs, multidimensional=True)
        self._classes = tf.distributions.Categorical(self.logits)
        self.event_size = self._classes.event_size
        example = tf.zeros_like(self.logits, dtype)
        super().__init__(example, 1, validate_args, allow_nan_stats, name, is_reparameterized=False)

    def _sample_n(self, n: Any, seed: int | None = None) -> tf.Tensor:
        return tf.one_hot(self._classes.sample(n, seed), self.event_size, dtype=self.dtype)

    def _log_prob(self, x: tf.Tensor) -> tf.Tensor:
        log_probs = tf.nn.log_softmax(self.logits)
        return tf.reduce_sum(tf.math.multiply_no_nan(log_probs, tf.cast(x, log_probs.dtype)), -1)

    def _entropy(self) -> tf.Tensor:
        return self._classes.entropy()

    def _mode(self) -> tf.Tensor:
        return tf.one_hot(self._classes.mode(), self.event_size, dtype=self.dtype)


class ExpRelaxedOneHotCategorical(Shaped):
    """The logarithm of a `RelaxedOneHotCategorical`, which doesn't underflow."""

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        dtype: tf.DType | None = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        self.logits, self.probs = util.get_logits_and_probs(
            logits, probs, multidimensional=True, dtype=dtype
        )
        name = name or type(self).__name__
        self.temperature = tf.cast(temperature, self.logits.dtype)
        super().__init__(self.logits, 1, validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> tf.Tensor:
        gumbel = -tf.log(-tf.log(self._uniform(n, seed)))
        return tf.nn.log_softmax((self.logits + gumbel) / self.temperature[..., None])

    def _log_prob(self, x: tf.Tensor) -> tf.Tensor:
        count = tf.cast(tf.shape(self.logits)[-1], self.dtype)
        terms = tf.nn.log_softmax(self.logits - self.temperature[..., None] * x)
        return tf.lgamma(count) + (count - 1) * tf.log(self.temperature) + tf.reduce_sum(terms, -1)


class RelaxedOneHotCategorical(ExpRelaxedOneHotCategorical):
    """The Gumbel softmax: differentiable samples that near one-hot as the temperature falls."""

    def _sample_n(self, n: Any, seed: int | None = None) -> tf.Tensor:
        return tf.exp(super()._sample_n(n, seed))

    def _log_prob(self, x: tf.Tensor) -> tf.Tensor:
        return super()._log_prob(tf.log(x)) - tf.reduce_sum(tf.log(x), -1)


@tf.distributions.RegisterKL(OneHotCategorical, OneHotCategorical)
def _divergence(a: OneHotCategorical, b: OneHotCategorical, name: Any = None) -> tf.Tensor:
    return tf.distributions.kl_divergence(a._classes, b._classes)
