"""Cells that add something before, after or around another cell."""

import math
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from .base import (
    Activation,
    Initializer,
    RNNCell,
    _Linear,
    _linear,
    last_size,
    no_autograph,
)


class _Wrapper(RNNCell):
    """Has the state and the output size of the cell that it wraps."""

    def __init__(self, cell: RNNCell, reuse: bool | None = None) -> None:
        super().__init__(_reuse=reuse)
        self._cell = cell

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._cell.output_size

    def zero_state(self, batch_size: int | tf.Tensor, dtype: tf.DType) -> Any:
        return self._cell.zero_state(batch_size, dtype)


class InputProjectionWrapper(_Wrapper):
    """Puts a dense layer of `num_proj` units before the cell."""

    def __init__(
        self,
        cell: RNNCell,
        num_proj: int,
        activation: Activation | None = None,
        input_size: int | None = None,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(cell, reuse)
        self._num_proj = num_proj
        self._activation = activation
        self._linear: _Linear | None = None

    @no_autograph
    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        self._linear = self._linear or _Linear(inputs, self._num_proj, build_bias=True)
        projected = self._linear(inputs)
        return self._cell(self._activation(projected) if self._activation else projected, state)


class OutputProjectionWrapper(_Wrapper):
    """Puts a dense layer of `output_size` units after the cell."""

    def __init__(
        self,
        cell: RNNCell,
        output_size: int,
        activation: Activation | None = None,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(cell, reuse)
        self._output_size = output_size
        self._activation = activation
        self._linear: _Linear | None = None

    @property
    def output_size(self) -> int:
        return self._output_size

    @no_autograph
    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        output, state = self._cell(inputs, state)
        self._linear = self._linear or _Linear(output, self._output_size, build_bias=True)
        projected = self._linear(output)
        return self._activation(projected) if self._activation else projected, state


class EmbeddingWrapper(_Wrapper):
    """Takes ids, and gives the cell their embeddings."""

    def __init__(
        self,
        cell: RNNCell,
        embedding_classes: int,
        embedding_size: int,
        initializer: Initializer | None = None,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(cell, reuse)
        self._embedding_classes = embedding_classes
        self._embedding_size = embedding_size
        self._initializer = initializer

    @no_autograph
    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        unit_variance = tf.random_uniform_initializer(-math.sqrt(3), math.sqrt(3))
        embedding = tf.get_variable(
            "embedding",
            [self._embedding_classes, self._embedding_size],
            tf.nest.flatten(state)[0].dtype,
            self._initializer or tf.get_variable_scope().initializer or unit_variance,
        )
        return self._cell(tf.nn.embedding_lookup(embedding, tf.reshape(inputs, [-1])), state)


class HighwayWrapper(_Wrapper):
    """Gates between the cell's input and output. Its variables are in the caller's scope."""

    def __init__(
        self, cell: RNNCell, couple_carry_transform_gates: bool = True, carry_bias_init: float = 1.0
    ) -> None:
        super().__init__(cell)
        self._couple_carry_transform_gates = couple_carry_transform_gates
        self._carry_bias_init = carry_bias_init

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> tuple[Any, Any]:
        outputs, state = self._cell(inputs, state, scope=scope)
        return tf.nest.map_structure(self._highway, inputs, outputs), state

    def _highway(self, inputs: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        depth = last_size(inputs.shape)

        def gate(name: str, initial_bias: float) -> tf.Tensor:
            kernel = tf.get_variable(f"{name}_w", [depth, depth])
            initializer = tf.constant_initializer(initial_bias)
            bias = tf.get_variable(f"{name}_b", [depth], initializer=initializer)
            return tf.sigmoid(tf.nn.xw_plus_b(inputs, kernel, bias))

        carry = gate("carry", self._carry_bias_init)
        if self._couple_carry_transform_gates:
            transform = 1 - carry
        else:
            transform = gate("transform", -self._carry_bias_init)
        return inputs * carry + outputs * transform


class CompiledWrapper(_Wrapper):
    """Asked for XLA. Here the cell runs uncompiled, with the same results."""

    def __init__(self, cell: RNNCell, compile_stateful: bool = False) -> None:
        super().__init__(cell)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> tuple[Any, Any]:
        return self._cell(inputs, state, scope=scope)


class AttentionCellWrapper(RNNCell):
    """Attends to the cell's own last `attn_length` outputs (Cheng et al., 2016).

    The state is the cell's, the last context, and those outputs laid end to end.
    """

    def __init__(
        self,
        cell: RNNCell,
        attn_length: int,
        attn_size: int | None = None,
        attn_vec_size: int | None = None,
        input_size: int | None = None,
        state_is_tuple: bool = True,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        if attn_length < 1:
            raise UserError(f"attn_length is {attn_length}, but must be 1 or more.")
        if tf.nest.is_nested(cell.state_size) and not state_is_tuple:
            raise UserError(
                "The cell's state is a tuple, so the wrapper needs state_is_tuple=True."
            )
        self._cell = cell
        self._attn_length = attn_length
        self._attn_size = attn_size or cell.output_size
        self._attn_vec_size = attn_vec_size or self._attn_size
        self._input_size = input_size
        self._state_is_tuple = state_is_tuple

    @property
    def state_size(self) -> Any:
        return self._part_sizes() if self._state_is_tuple else sum(self._part_sizes())

    @property
    def output_size(self) -> int:
        return self._attn_size

    def _part_sizes(self) -> tuple[Any, int, int]:
        return self._cell.state_size, self._attn_size, self._attn_size * self._attn_length

    @no_autograph
    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        if not self._state_is_tuple:
            state = tf.split(state, list(self._part_sizes()), 1)
        cell_state, context, window = state
        input_size = self._input_size or last_size(inputs.shape)
        output, cell_state = self._cell(_linear([inputs, context], input_size, True), cell_state)
        with tf.variable_scope("attention"):
            context = self._context(cell_state, window)
        with tf.variable_scope("attn_output_projection"):
            output = _linear([output, context], self._attn_size, True)
        state = cell_state, context, tf.concat([window[:, self._attn_size :], output], 1)
        return output, state if self._state_is_tuple else tf.concat(state, 1)

    def _context(self, cell_state: Any, window: tf.Tensor) -> tf.Tensor:
        length, size, hidden = self._attn_length, self._attn_size, self._attn_vec_size
        kernel = tf.get_variable("attn_w", [1, 1, size, hidden])
        vector = tf.get_variable("attn_v", [hidden])
        keys = tf.matmul(tf.reshape(window, [-1, size]), tf.reshape(kernel, [size, hidden]))
        query = tf.expand_dims(_linear(cell_state, hidden, True), 1)
        scores = tf.reduce_sum(vector * tf.tanh(tf.reshape(keys, [-1, length, hidden]) + query), 2)
        weights = tf.expand_dims(tf.nn.softmax(scores), 2)
        return tf.reduce_sum(weights * tf.reshape(window, [-1, length, size]), 1)
