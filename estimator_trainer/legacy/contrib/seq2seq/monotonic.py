"""Attention that only moves forward through the memory (Raffel et al., 2017)."""

import functools
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from .mechanisms import _bahdanau_score, _BaseAttentionMechanism, _luong_score, projection


def safe_cumprod(x: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
    """`tf.cumprod` of values from 0 to 1, whose gradient is finite at 0."""
    x = tf.convert_to_tensor(x)
    tiny = np.finfo(x.dtype.as_numpy_dtype).tiny
    return tf.exp(tf.cumsum(tf.log(tf.clip_by_value(x, tiny, 1)), *args, **kwargs))


def monotonic_attention(
    p_choose_i: tf.Tensor, previous_attention: tf.Tensor, mode: str
) -> tf.Tensor:
    """Where attention stops, if it starts where it was and stops at each place by `p_choose_i`.

    Both are [batch, time]. The mode "recursive" is exact, "parallel" is faster, and "hard" is for
    probabilities that are all 0 or 1.
    """
    stop, previous = tf.convert_to_tensor(p_choose_i), tf.convert_to_tensor(previous_attention)
    if mode == "hard":
        stop *= tf.cumsum(previous, axis=1)
        return stop * tf.cumprod(1 - stop, axis=1, exclusive=True)
    if mode == "parallel":
        passed = safe_cumprod(1 - stop, axis=1, exclusive=True)
        return stop * passed * tf.cumsum(previous / tf.clip_by_value(passed, 1e-10, 1), axis=1)
    if mode == "recursive":
        passes = tf.concat([tf.ones_like(stop[:, :1]), 1 - stop[:, :-1]], 1)
        reached = tf.scan(
            lambda before, place: before * place[0] + place[1],
            (tf.transpose(passes), tf.transpose(previous)),
            tf.zeros_like(stop[:, 0] + previous[:, 0]),
        )
        return stop * tf.transpose(reached)
    raise UserError(f"Monotonic attention has no mode {mode!r}: use parallel, recursive or hard.")


def _monotonic_probability_fn(
    score: tf.Tensor,
    previous_alignments: tf.Tensor,
    sigmoid_noise: float,
    mode: str,
    seed: int | None = None,
) -> tf.Tensor:
    if sigmoid_noise > 0:
        score += sigmoid_noise * tf.random_normal(tf.shape(score), dtype=score.dtype, seed=seed)
    stop = tf.cast(score > 0, score.dtype) if mode == "hard" else tf.sigmoid(score)
    return monotonic_attention(stop, previous_alignments, mode)


class _BaseMonotonicAttentionMechanism(_BaseAttentionMechanism):
    """Starts with all of its attention on the memory's first step."""

    _score_bias_init: float

    def initial_alignments(self, batch_size: int | tf.Tensor, dtype: tf.DType) -> tf.Tensor:
        return tf.one_hot(tf.zeros([batch_size], tf.int32), self._alignments_size, dtype=dtype)

    def _align(self, score: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        initializer = tf.constant_initializer(self._score_bias_init)
        score += tf.get_variable("attention_score_bias", (), score.dtype, initializer)
        alignments = self._probability_fn(score, state)
        return alignments, alignments


class BahdanauMonotonicAttention(_BaseMonotonicAttentionMechanism):
    """Monotonic attention with the scores of `BahdanauAttention`, plus a learned bias."""

    def __init__(
        self,
        num_units: int,
        memory: tf.Tensor,
        memory_sequence_length: tf.Tensor | None = None,
        normalize: bool = False,
        score_mask_value: float | None = None,
        sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: int | None = None,
        score_bias_init: float = 0.0,
        mode: str = "parallel",
        dtype: tf.DType | None = None,
        name: str = "BahdanauMonotonicAttention",
    ) -> None:
        super().__init__(
            query_layer=projection("query_layer", num_units, dtype),
            memory=memory,
            probability_fn=functools.partial(
                _monotonic_probability_fn,
                sigmoid_noise=sigmoid_noise,
                mode=mode,
                seed=sigmoid_noise_seed,
            ),
            memory_sequence_length=memory_sequence_length,
            memory_layer=projection("memory_layer", num_units, dtype),
            score_mask_value=score_mask_value,
            name=name,
        )
        self._num_units = num_units
        self._normalize = normalize
        self._score_bias_init = score_bias_init
        self._name = name

    def __call__(self, query: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.variable_scope(None, "bahdanau_monotonic_attention"):
            score = _bahdanau_score(self.query_layer(query), self._keys, bool(self._normalize))
            return self._align(score, state)


class LuongMonotonicAttention(_BaseMonotonicAttentionMechanism):
    """Monotonic attention with the scores of `LuongAttention`, plus a learned bias."""

    def __init__(
        self,
        num_units: int,
        memory: tf.Tensor,
        memory_sequence_length: tf.Tensor | None = None,
        scale: bool = False,
        score_mask_value: float | None = None,
        sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: int | None = None,
        score_bias_init: float = 0.0,
        mode: str = "parallel",
        dtype: tf.DType | None = None,
        name: str = "LuongMonotonicAttention",
    ) -> None:
        super().__init__(
            query_layer=None,
            memory=memory,
            probability_fn=functools.partial(
                _monotonic_probability_fn,
                sigmoid_noise=sigmoid_noise,
                mode=mode,
                seed=sigmoid_noise_seed,
            ),
            memory_sequence_length=memory_sequence_length,
            memory_layer=projection("memory_layer", num_units, dtype),
            score_mask_value=score_mask_value,
            name=name,
        )
        self._num_units = num_units
        self._scale = scale
        self._score_bias_init = score_bias_init
        self._name = name

    def __call__(self, query: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.variable_scope(None, "luong_monotonic_attention"):
            return self._align(_luong_score(query, self._keys, bool(self._scale)), state)
