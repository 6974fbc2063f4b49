"""The base of our distributions, those of single numbers, and a sample's percentile."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.distributions import normal, util

__all__ = [
    "Logistic",
    "NormalWithSoftplusScale",
    "Poisson",
    "RelaxedBernoulli",
    "percentile",
]

NormalWithSoftplusScale = normal.NormalWithSoftplusScale


class Shaped(tf.distributions.Distribution):
    """Its samples are like `example`, whose last `event_rank` axes are one event."""

    def __init__(
        self,
        example: tf.Tensor,
        event_rank: int,
        validate_args: bool,
        allow_nan_stats: bool,
        name: str,
        *,
        is_reparameterized: bool = True,
    ) -> None:
        kinds = tf.distributions
        kind = kinds.FULLY_REPARAMETERIZED if is_reparameterized else kinds.NOT_REPARAMETERIZED
        super().__init__(example.dtype, kind, validate_args, allow_nan_stats, name=name)
        self._example = example
        self._batch_axes = slice(0, -event_rank or None)
        self._event_axes = slice(-event_rank, None if event_rank else 0)

    def _batch_shape(self) -> tf.TensorShape:
        return self._example.shape[self._batch_axes]

    def _event_shape(self) -> tf.TensorShape:
        return self._example.shape[self._event_axes]

    def _batch_shape_tensor(self) -> tf.Tensor:
        return tf.shape(self._example)[self._batch_axes]

    def _event_shape_tensor(self) -> tf.Tensor:
        return tf.shape(self._example)[self._event_axes]

    def _shape_of(self, samples: Any) -> tf.Tensor:
        return tf.concat([[samples], tf.shape(self._example)], 0)

    def _uniform(self, samples: Any, seed: int | None) -> tf.Tensor:
        """Numbers strictly between 0 and 1."""
        return tf.random_uniform(self._shape_of(samples), 1e-20, 1, self.dtype, seed)


def broadcast(*values: Any) -> list[tf.Tensor]:
    """The values as tensors of one shape."""
    tensors = [tf.convert_to_tensor(value, dtype_hint=tf.float32) for value in values]
    zeros = sum(tf.zeros_like(tensor) for tensor in tensors)
    return [tensor + zeros for tensor in tensors]


class Logistic(Shaped):
    """The distribution whose cumulative function is a sigmoid."""

    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Logistic",
    ) -> None:
        self.loc, self.scale = broadcast(loc, scale)
        super().__init__(self.loc, 0, validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> tf.Tensor:
        uniform = self._uniform(n, seed)
        return self.loc + self.scale * (tf.log(uniform) - tf.log1p(-uniform))

    def _log_prob(self, x: tf.Tensor) -> tf.Tensor:
        return self._log_cdf(x) + self._log_survival_function(x) - tf.log(self.scale)

    def _log_cdf(self, x: tf.Tensor) -> tf.Tensor:
        return tf.log_sigmoid((x - self.loc) / self.scale)

    def _log_survival_function(self, x: tf.Tensor) -> tf.Tensor:
        return tf.log_sigmoid((self.loc - x) / self.scale)

    def _entropy(self) -> tf.Tensor:
        return 2 + tf.log(self.scale)

    def _mean(self) -> tf.Tensor:
        return self.loc

    _mode = _mean

    def _stddev(self) -> tf.Tensor:
        return self.scale * math.pi / math.sqrt(3)


class RelaxedBernoulli(Shaped):
    """A differentiable coin toss, which nears 0 or 1 as the temperature falls."""

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "RelaxedBernoulli",
    ) -> None:
        self.logits, self.probs = util.get_logits_and_probs(logits, probs)
        self.temperature = tf.convert_to_tensor(temperature, self.logits.dtype)
        self._logistic = Logistic(self.logits / self.temperature, 1 / self.temperature)
        super().__init__(self._logistic.loc, 0, validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> tf.Tensor:
        return tf.sigmoid(self._logistic.sample(n, seed))

    def _log_prob(self, x: tf.Tensor) -> tf.Tensor:
        return self._logistic.log_prob(tf.log(x) - tf.log1p(-x)) - tf.log(x) - tf.log1p(-x)


class Poisson(Shaped):
    """Counts of events that come at `rate`."""

    def __init__(
        self,
        rate: Any = None,
        log_rate: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Poisson",
    ) -> None:
        if (rate is None) == (log_rate is None):
            raise ValueError("Poisson takes either rate or log_rate.")
        self.rate = tf.exp(log_rate) if rate is None else tf.convert_to_tensor(rate)
        self.log_rate = tf.log(rate) if log_rate is None else tf.convert_to_tensor(log_rate)
        super().__init__(
            self.rate, 0, validate_args, allow_nan_stats, name, is_reparameterized=False
        )

    def _sample_n(self, n: Any, seed: int | None = None) -> tf.Tensor:
        return tf.random_poisson(self.rate, [n], self.dtype, seed)

    def _log_prob(self, x: tf.Tensor) -> tf.Tensor:
        return x * self.log_rate - tf.lgamma(1 + x) - self.rate

    def _cdf(self, x: tf.Tensor) -> tf.Tensor:
        return tf.igammac(1 + x, self.rate)

    def _mean(self) -> tf.Tensor:
        return self.rate

    _variance = _mean

    def _mode(self) -> tf.Tensor:
        return tf.floor(self.rate)


def percentile(
    x: Any,
    q: Any,
    axis: int | Sequence[int] | None = None,
    interpolation: str | None = None,
    keep_dims: bool = False,
    validate_args: bool = False,
    name: str | None = None,
) -> tf.Tensor:
    """The element that `q` percent lie below: the "nearest", the "lower" or the "higher" one."""
    # Positions count down from the largest element, which decides how halves round.
    rounding = {"nearest": tf.round, "lower": tf.ceil, "higher": tf.floor}[
        interpolation or "nearest"
    ]
    with tf.name_scope(name, "percentile"):
        x = tf.convert_to_tensor(x)
        rank = x.shape.rank
        axes = list(range(rank)) if axis is None else [a % rank for a in tf.nest.flatten(axis)]
        kept = [a for a in range(rank) if a not in axes]
        shape = [tf.shape(x)[a] for a in kept]
        rows = tf.reshape(tf.transpose(x, kept + axes), [*shape, -1])
        count = tf.shape(rows)[-1]
        position = rounding(tf.cast(count - 1, tf.float64) * (1 - tf.cast(q, tf.float64) / 100))
        result = tf.nn.top_k(rows, count).values[..., tf.cast(position, tf.int32)]
        for removed in sorted(axes) if keep_dims else ():
            result = tf.expand_dims(result, removed)
        return result
