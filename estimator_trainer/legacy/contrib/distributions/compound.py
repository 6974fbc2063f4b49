"""Distributions that are made of others."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from .scalars import Shaped

__all__ = ["Independent", "Mixture", "MixtureSameFamily"]


class Independent(Shaped):
    """Treats the last axes of a batch of distributions as one event; by default all but one."""

    def __init__(
        self,
        distribution: Any,
        reinterpreted_batch_ndims: int | None = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        if reinterpreted_batch_ndims is None:
            reinterpreted_batch_ndims = max(distribution.batch_shape.rank - 1, 0)
        self.distribution = distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        super().__init__(
            _example_of(distribution, distribution),
            distribution.event_shape.rank + reinterpreted_batch_ndims,
            validate_args,
            distribution.allow_nan_stats,
            name or f"Independent{distribution.name}",
        )
        self._reparameterization_type = distribution.reparameterization_type

    def _summed(self, values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(values, list(range(-self.reinterpreted_batch_ndims, 0)))

    def _sample_n(self, n: Any, seed: int | None = None) -> tf.Tensor:
        return self.distribution.sample(n, seed)

    def _log_prob(self, x: tf.Tensor) -> tf.Tensor:
        return self._summed(self.distribution.log_prob(x))

    def _entropy(self) -> tf.Tensor:
        return self._summed(self.distribution.entropy())

    def _mean(self) -> tf.Tensor:
        return self.distribution.mean()

    def _variance(self) -> tf.Tensor:
        return self.distribution.variance()

    def _mode(self) -> tf.Tensor:
        return self.distribution.mode()


class _Mixture(Shaped):
    """Subclasses give values of every component, along the axis before the event's."""

    def __init__(
        self, chooser: Any, component: Any, validate_args: bool, allow_nan_stats: bool, name: str
    ) -> None:
        self._chooser = chooser
        self._event_rank = component.event_shape.rank
        self._component_axis = -1 - self._event_rank
        example = _example_of(chooser, component)
        super().__init__(
            example,
            self._event_rank,
            validate_args,
            allow_nan_stats,
            name,
            is_reparameterized=False,
        )

    def _of_components(self, statistic: Callable[[Any], tf.Tensor]) -> tf.Tensor:
        raise NotImplementedError

    def _component_log_probs(self, x: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _weighted(self, weights: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        weights = weights[(..., *[None] * self._event_rank)]
        return tf.reduce_sum(tf.cast(weights, values.dtype) * values, self._component_axis)

    def _sample_n(self, n: Any, seed: int | None = None) -> tf.Tensor:
        samples = self._of_components(
            lambda part: part.sample(n, None if seed is None else seed + 1)
        )
        # One chooser may serve a whole batch, in which each member makes its own choice.
        rank = self._component_axis
        logits = self._chooser.logits + tf.zeros(tf.shape(samples)[1 : rank + 1 or None])
        chosen = tf.distributions.Categorical(logits).sample(n, seed)
        return self._weighted(tf.one_hot(chosen, self._chooser.event_size), samples)

    def _log_prob(self, x: tf.Tensor) -> tf.Tensor:
        joint = self._component_log_probs(x) + tf.nn.log_softmax(self._chooser.logits)
        return tf.reduce_logsumexp(joint, -1)

    def _mean(self) -> tf.Tensor:
        return self._weighted(self._chooser.probs, self._of_components(lambda part: part.mean()))

    def _variance(self) -> tf.Tensor:
        squares = self._of_components(lambda part: part.variance() + tf.square(part.mean()))
        return self._weighted(self._chooser.probs, squares) - tf.square(self._mean())


class Mixture(_Mixture):
    """The categorical distribution `cat` chooses among a list of `components`."""

    def __init__(
        self,
        cat: Any,
        components: Sequence[Any],
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        use_static_graph: bool = False,
        name: str = "Mixture",
    ) -> None:
        self.cat, self.components, self.num_components = cat, list(components), len(components)
        super().__init__(cat, components[0], validate_args, allow_nan_stats, name)

    def _of_components(self, statistic: Callable[[Any], tf.Tensor]) -> tf.Tensor:
        return tf.stack([statistic(part) for part in self.components], self._component_axis)

    def _component_log_probs(self, x: tf.Tensor) -> tf.Tensor:
        return tf.stack([part.log_prob(x) for part in self.components], -1)


class MixtureSameFamily(_Mixture):
    """A categorical distribution chooses along the last batch axis of another."""

    def __init__(
        self,
        mixture_distribution: Any,
        components_distribution: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MixtureSameFamily",
    ) -> None:
        self.mixture_distribution = mixture_distribution
        self.components_distribution = components_distribution
        super().__init__(
            mixture_distribution, components_distribution, validate_args, allow_nan_stats, name
        )
        every_component = _example_of(components_distribution, components_distribution)
        self._example = tf.reduce_sum(every_component, self._component_axis)

    def _of_components(self, statistic: Callable[[Any], tf.Tensor]) -> tf.Tensor:
        return statistic(self.components_distribution)

    def _component_log_probs(self, x: tf.Tensor) -> tf.Tensor:
        return self.components_distribution.log_prob(tf.expand_dims(x, self._component_axis))


def _example_of(batch: Any, event: Any) -> tf.Tensor:
    """Zeros with the batch shape of one distribution and the events of another."""
    zeros = tf.zeros(
        tf.concat([batch.batch_shape_tensor(), event.event_shape_tensor()], 0), event.dtype
    )
    zeros.set_shape(batch.batch_shape.concatenate(event.event_shape))
    return zeros


@tf.distributions.RegisterKL(Independent, Independent)
def _divergence(a: Independent, b: Independent, name: Any = None) -> tf.Tensor:
    return a._summed(tf.distributions.kl_divergence(a.distribution, b.distribution))
