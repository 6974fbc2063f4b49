"""Attention mechanisms, which weigh a memory of [batch, time, depth] for a query.

The monotonic ones only move forward through the memory (Raffel et al., 2017).
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError
from estimator_trainer.layers import matmul_last_axis

from ..rnn.base import Activation, last_size
from .decoding import _zero_state_tensors


class AttentionMechanism:
    """A call with a query and a state returns the alignments, [batch, time], and the next state."""

    @property
    def alignments_size(self) -> int | tf.Tensor:
        raise NotImplementedError

    @property
    def state_size(self) -> Any:
        raise NotImplementedError


class _BaseAttentionMechanism(AttentionMechanism):
    """Holds the masked memory as `values`, and its projection as `keys`."""

    def __init__(
        self,
        query_layer: Any,
        memory: tf.Tensor,
        probability_fn: Callable[[tf.Tensor, Any], tf.Tensor],
        memory_sequence_length: tf.Tensor | None = None,
        memory_layer: Any = None,
        check_inner_dims_defined: bool = True,
        score_mask_value: float | None = None,
        custom_key_value_fn: Callable[..., tuple[tf.Tensor, tf.Tensor]] | None = None,
        name: str | None = None,
    ) -> None:
        self._query_layer = query_layer
        self._memory_layer = memory_layer
        with tf.name_scope(name, "BaseAttentionMechanismInit"):
            self._values = _prepare_memory(memory, memory_sequence_length)
            self._keys = self._values if memory_layer is None else memory_layer(self._values)
            if custom_key_value_fn is not None:
                self._keys, self._values = custom_key_value_fn(self._keys, self._values)
            self.dtype = self._keys.dtype
            self._batch_size = _size(self._keys, 0)
            self._alignments_size = _size(self._keys, 1)
            mask = None
            if memory_sequence_length is not None:
                mask = _score_mask(memory_sequence_length, self._alignments_size)

        def masked_probabilities(score: tf.Tensor, previous: Any) -> tf.Tensor:
            fill = -math.inf if score_mask_value is None else score_mask_value
            return probability_fn(_maybe_mask_score(score, None, mask, fill), previous)

        self._probability_fn = masked_probabilities

    @property
    def memory_layer(self) -> Any:
        return self._memory_layer

    @property
    def query_layer(self) -> Any:
        return self._query_layer

    @property
    def values(self) -> tf.Tensor:
        return self._values

    @property
    def keys(self) -> tf.Tensor:
        return self._keys

    @property
    def batch_size(self) -> int | tf.Tensor:
        return self._batch_size

    @property
    def alignments_size(self) -> int | tf.Tensor:
        return self._alignments_size

    @property
    def state_size(self) -> Any:
        return self._alignments_size

    def initial_alignments(self, batch_size: int | tf.Tensor, dtype: tf.DType) -> tf.Tensor:
        return _zero_state_tensors(self._alignments_size, batch_size, dtype)

    def initial_state(self, batch_size: int | tf.Tensor, dtype: tf.DType) -> Any:
        return self.initial_alignments(batch_size, dtype)


class LuongAttention(_BaseAttentionMechanism):
    """Scores by the product of query and key, times a learned factor if `scale` (Luong, 2015)."""

    def __init__(
        self,
        num_units: int,
        memory: tf.Tensor,
        memory_sequence_length: tf.Tensor | None = None,
        scale: bool = False,
        probability_fn: Activation | None = None,
        score_mask_value: float | None = None,
        dtype: tf.DType | None = None,
        custom_key_value_fn: Callable[..., tuple[tf.Tensor, tf.Tensor]] | None = None,
        name: str = "LuongAttention",
    ) -> None:
        super().__init__(
            query_layer=None,
            memory=memory,
            probability_fn=lambda score, _: (probability_fn or tf.nn.softmax)(score),
            memory_sequence_length=memory_sequence_length,
            memory_layer=projection("memory_layer", num_units, dtype),
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
            name=name,
        )
        self._num_units = num_units
        self._scale = scale
        self._name = name

    def __call__(self, query: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        with tf.variable_scope(None, "luong_attention"):
            score = _luong_score(query, self._keys, bool(self._scale))
        alignments = self._probability_fn(score, state)
        return alignments, alignments


class BahdanauAttention(_BaseAttentionMechanism):
    """Scores by a hidden layer over query and key, weight-normalised if asked (Bahdanau, 2014)."""

    def __init__(
        self,
        num_units: int,
        memory: tf.Tensor,
        memory_sequence_length: tf.Tensor | None = None,
        normalize: bool = False,
        probability_fn: Activation | None = None,
        score_mask_value: float | None = None,
        dtype: tf.DType | None = None,
        custom_key_value_fn: Callable[..., tuple[tf.Tensor, tf.Tensor]] | None = None,
        name: str = "BahdanauAttention",
    ) -> None:
        super().__init__(
            query_layer=projection("query_layer", num_units, dtype),
            memory=memory,
            probability_fn=lambda score, _: (probability_fn or tf.nn.softmax)(score),
            memory_sequence_length=memory_sequence_length,
            memory_layer=projection("memory_layer", num_units, dtype),
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
            name=name,
        )
        self._num_units = num_units
        self._normalize = normalize
        self._name = name

    def __call__(self, query: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        with tf.variable_scope(None, "bahdanau_attention"):
            score = _bahdanau_score(self.query_layer(query), self._keys, bool(self._normalize))
        alignments = self._probability_fn(score, state)
        return alignments, alignments


def hardmax(logits: tf.Tensor, name: str | None = None) -> tf.Tensor:
    """One at the largest logit of the last axis, and zero elsewhere."""
    logits = tf.convert_to_tensor(logits)
    return tf.one_hot(tf.argmax(logits, -1), _size(logits, -1), dtype=logits.dtype, name=name)


def projection(name: str, units: int, dtype: tf.DType | None) -> Any:
    """A dense layer with no bias. Its variable goes in the scope of its first call."""
    return tf.layers.Dense(units, name=name, use_bias=False, dtype=dtype)


def _luong_score(query: tf.Tensor, keys: tf.Tensor, scale: Any) -> tf.Tensor:
    """`scale` is the factor or None; or, as until TensorFlow 1.13, whether to make a variable."""
    if not query.shape[-1:].is_compatible_with(keys.shape[-1:]):
        raise UserError(
            f"Luong attention compares a query of depth {query.shape[-1]} with keys of depth "
            f"{keys.shape[-1]}: set its num_units to the cell's output size."
        )
    score = tf.squeeze(tf.matmul(tf.expand_dims(query, 1), keys, transpose_b=True), [1])
    if scale is True:
        scale = tf.get_variable("attention_g", (), query.dtype, tf.ones_initializer())
    return score if scale is None or scale is False else scale * score


def _bahdanau_score(
    processed_query: tf.Tensor,
    keys: tf.Tensor,
    attention_v: Any = None,
    attention_g: tf.Tensor | None = None,
    attention_b: tf.Tensor | None = None,
    normalize: bool = False,
) -> tf.Tensor:
    """Takes the variables; or, as until TensorFlow 1.13, makes them and takes `normalize`."""
    if attention_v is None or isinstance(attention_v, bool):
        normalize = normalize or bool(attention_v)
        units, dtype = last_size(keys.shape), processed_query.dtype
        attention_v = tf.get_variable("attention_v", [units], dtype)
        if normalize:
            gain = tf.constant_initializer(math.sqrt(1 / units))
            attention_g = tf.get_variable("attention_g", (), dtype, gain)
            attention_b = tf.get_variable("attention_b", [units], dtype, tf.zeros_initializer())
    if attention_g is not None and attention_b is not None:
        attention_v = attention_g * attention_v * tf.rsqrt(tf.reduce_sum(tf.square(attention_v)))
        processed_query += attention_b
    hidden = tf.tanh(keys + tf.expand_dims(processed_query, 1))
    return tf.squeeze(matmul_last_axis(hidden, tf.expand_dims(attention_v, 1)), [2])


def _prepare_memory(
    memory: Any,
    memory_sequence_length: tf.Tensor | None = None,
    memory_mask: Any = None,
    check_inner_dims_defined: bool = True,
) -> Any:
    """The memory with zeros past its lengths, or outside its mask."""

    def masked(part: tf.Tensor) -> tf.Tensor:
        part = tf.convert_to_tensor(part)
        if memory_sequence_length is not None:
            mask = tf.sequence_mask(memory_sequence_length, tf.shape(part)[1])
        elif tf.is_tensor(memory_mask):
            mask = memory_mask
        else:
            return part
        new_axes = [None] * (part.shape.rank - 2)
        return part * tf.cast(mask, part.dtype)[:, :, *new_axes]

    return tf.nest.map_structure(masked, memory)


def _maybe_mask_score(
    score: tf.Tensor,
    memory_sequence_length: tf.Tensor | None = None,
    memory_mask: Any = None,
    score_mask_value: Any = None,
) -> tf.Tensor:
    """The scores with `score_mask_value` past the memory's lengths, or outside its mask."""
    if score_mask_value is None:  # Until TensorFlow 1.13 it was the third argument.
        memory_mask, score_mask_value = None, memory_mask
    if memory_sequence_length is not None:
        memory_mask = _score_mask(memory_sequence_length, tf.shape(score)[1])
    if memory_mask is None:
        return score
    masked = tf.where_v2(memory_mask, score, tf.cast(score_mask_value, score.dtype))
    masked.set_shape(score.shape)
    return masked


def _score_mask(lengths: tf.Tensor, time: int | tf.Tensor) -> tf.Tensor:
    message = "Attention over an empty sequence is undefined: memory_sequence_length holds a 0."
    with tf.control_dependencies([tf.assert_positive(lengths, message=message)]):
        return tf.identity(tf.sequence_mask(lengths, time))


def _size(tensor: tf.Tensor, axis: int) -> int | tf.Tensor:
    return tf.dimension_value(tensor.shape[axis]) or tf.shape(tensor)[axis]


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
