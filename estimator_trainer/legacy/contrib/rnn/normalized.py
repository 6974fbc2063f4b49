"""LSTMs with layer normalisation (Ba, Kiros and Hinton, 2016)."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from .base import (
    Activation,
    Initializer,
    LSTMSizes,
    LSTMStateTuple,
    RNNCell,
    _linear,
    interpolate,
    last_size,
    no_autograph,
)

GATE_NAMES = ("input", "transform", "forget", "output")


class _NormalizingLSTM(LSTMSizes, RNNCell):
    def __init__(
        self,
        num_units: int,
        forget_bias: float,
        activation: Activation,
        layer_norm: bool,
        norm_gain: float,
        norm_shift: float,
        reuse: bool | None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units = num_units
        self._forget_bias = forget_bias
        self._activation = activation
        self._layer_norm = layer_norm
        self._norm_gain = norm_gain
        self._norm_shift = norm_shift

    def _norm(self, inp: tf.Tensor, scope: str, dtype: tf.DType | None = None) -> tf.Tensor:
        shape, dtype = [last_size(inp.shape)], dtype or inp.dtype
        with tf.variable_scope(scope):
            gain = tf.get_variable("gamma", shape, dtype, tf.constant_initializer(self._norm_gain))
            shift = tf.get_variable("beta", shape, dtype, tf.constant_initializer(self._norm_shift))
        centered = inp - tf.reduce_mean(inp, 1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centered), 1, keepdims=True)
        return centered * tf.rsqrt(variance + 1e-12) * gain + shift

    def _split_gates(self, gates: tf.Tensor, names: Sequence[str]) -> list[tf.Tensor]:
        parts = tf.split(gates, len(names), 1)
        if not self._layer_norm:
            return parts
        return [self._norm(part, name) for part, name in zip(parts, names, strict=True)]

    def _peephole(self, name: str, memory: tf.Tensor) -> tf.Tensor:
        return memory * tf.get_variable(name, [self._num_units], memory.dtype)


class LayerNormBasicLSTMCell(_NormalizingLSTM):
    """With dropout on the candidate alone, which loses no memory (Semeniuta et al., 2016)."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: int | None = None,
        activation: Activation = tf.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: float | tf.Tensor = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(
            num_units, forget_bias, activation, layer_norm, norm_gain, norm_shift, reuse
        )
        self._keep_prob = dropout_keep_prob
        self._seed = dropout_prob_seed

    def _linear(self, args: tf.Tensor) -> tf.Tensor:
        width = 4 * self._num_units
        kernel = tf.get_variable("kernel", [last_size(args.shape), width], args.dtype)
        gates = tf.matmul(args, kernel)
        if self._layer_norm:
            return gates
        return tf.nn.bias_add(gates, tf.get_variable("bias", [width], args.dtype))

    @no_autograph
    def call(self, inputs: tf.Tensor, state: LSTMStateTuple) -> tuple[tf.Tensor, LSTMStateTuple]:
        memory, output = state
        gates = self._linear(tf.concat([inputs, output], 1))
        enter, candidate, forget, leave = self._split_gates(gates, GATE_NAMES)
        candidate = self._activation(candidate)
        if tf.is_tensor(self._keep_prob) or self._keep_prob < 1:
            candidate = tf.nn.dropout(candidate, rate=1 - self._keep_prob, seed=self._seed)
        memory = memory * tf.sigmoid(forget + self._forget_bias) + tf.sigmoid(enter) * candidate
        if self._layer_norm:
            memory = self._norm(memory, "state")
        output = self._activation(memory) * tf.sigmoid(leave)
        return output, LSTMStateTuple(memory, output)


class LayerNormLSTMCell(_NormalizingLSTM):
    """With `LSTMCell`'s peepholes, clipping and projection."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: float | None = None,
        initializer: Initializer | None = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        forget_bias: float = 1.0,
        activation: Activation | None = None,
        layer_norm: bool = False,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(
            num_units, forget_bias, activation or tf.tanh, layer_norm, norm_gain, norm_shift, reuse
        )
        self._use_peepholes = use_peepholes
        self._cell_clip = cell_clip
        self._initializer = initializer
        self._num_proj = num_proj
        self._proj_clip = proj_clip

    @no_autograph
    def call(self, inputs: tf.Tensor, state: LSTMStateTuple) -> tuple[tf.Tensor, LSTMStateTuple]:
        memory, output = state
        with tf.variable_scope(tf.get_variable_scope(), initializer=self._initializer):
            width = 4 * self._num_units
            gates = _linear([inputs, output], width, bias=False)
            # Checkpoints hold the bias even where normalisation leaves it unused.
            bias = tf.get_variable("bias", [width], gates.dtype, tf.zeros_initializer())
            if not self._layer_norm:
                gates = tf.nn.bias_add(gates, bias)
            enter, candidate, forget, leave = self._split_gates(gates, GATE_NAMES)
            if self._use_peepholes:
                forget += self._peephole("w_f_diag", memory)
                enter += self._peephole("w_i_diag", memory)
            memory *= tf.sigmoid(forget + self._forget_bias)
            memory += tf.sigmoid(enter) * self._activation(candidate)
            if self._layer_norm:
                memory = self._norm(memory, "state")
            memory = _clipped(memory, self._cell_clip)
            if self._use_peepholes:
                leave += self._peephole("w_o_diag", memory)
            output = tf.sigmoid(leave) * self._activation(memory)
            if self._num_proj:
                with tf.variable_scope("projection"):
                    output = _clipped(_linear(output, self._num_proj, bias=False), self._proj_clip)
        return output, LSTMStateTuple(memory, output)


class CoupledInputForgetGateLSTMCell(_NormalizingLSTM):
    """An LSTM that takes in as much as it forgets (Greff et al., 2015)."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        initializer: Initializer | None = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        num_unit_shards: int = 1,
        num_proj_shards: int = 1,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Activation = tf.tanh,
        reuse: bool | None = None,
        layer_norm: bool = False,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
    ) -> None:
        super().__init__(
            num_units, forget_bias, activation, layer_norm, norm_gain, norm_shift, reuse
        )
        self._use_peepholes = use_peepholes
        self._initializer = initializer  # Unused, as it was: the scope's initializer applies.
        self._num_proj = num_proj
        self._proj_clip = proj_clip
        self._num_unit_shards = num_unit_shards
        self._num_proj_shards = num_proj_shards
        self._state_is_tuple = state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = super().state_size
        return sizes if self._state_is_tuple else sum(sizes)

    @no_autograph
    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        if not self._state_is_tuple:
            state = tf.split(state, [self._num_units, self.output_size], 1)
        memory, output = state
        width = 3 * self._num_units
        gates = _sharded_product("W", tf.concat([inputs, output], 1), width, self._num_unit_shards)
        bias = tf.get_variable("B", [width], gates.dtype, tf.zeros_initializer())
        if not self._layer_norm:
            gates = tf.nn.bias_add(gates, bias)
        candidate, forget, leave = self._split_gates(gates, GATE_NAMES[1:])
        if self._use_peepholes:
            forget += self._peephole("W_F_diag", memory)
        kept = tf.sigmoid(forget + self._forget_bias)
        memory = interpolate(kept, memory, self._activation(candidate))
        if self._layer_norm:
            memory = self._norm(memory, "state")
        if self._use_peepholes:
            leave += self._peephole("W_O_diag", memory)
        output = tf.sigmoid(leave) * self._activation(memory)
        if self._num_proj:
            output = _sharded_product("W_P", output, self._num_proj, self._num_proj_shards)
            output = _clipped(output, self._proj_clip)
        state = LSTMStateTuple(memory, output)
        return output, state if self._state_is_tuple else tf.concat(state, 1)


def _clipped(values: tf.Tensor, limit: float | None) -> tf.Tensor:
    return values if limit is None else tf.clip_by_value(values, -limit, limit)


def _sharded_product(name: str, inputs: tf.Tensor, width: int, shards: int) -> tf.Tensor:
    """`inputs` times a matrix whose rows are stored in `name_0`, `name_1` and so on."""
    rows, extra = divmod(last_size(inputs.shape), shards)
    parts = [
        tf.get_variable(f"{name}_{shard}", [rows + (shard < extra), width], inputs.dtype)
        for shard in range(shards)
    ]
    return tf.matmul(inputs, tf.concat(parts, 0))
