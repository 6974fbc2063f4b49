"""How a checkpoint stores one layer of a cuDNN network in one direction.

cuDNN's form has a [units, depth] matrix and a bias for each gate: first all the gates' for the
inputs, then all those for the state. A checkpoint's "canonical" form is that of the compatible
cell. Programs override the private methods here to read older checkpoints, so they keep their
old names.
"""

from typing import ClassVar

import tensorflow.compat.v1 as tf

CUDNN_RNN_UNIDIRECTION = "unidirectional"
CUDNN_RNN_BIDIRECTION = "bidirectional"

Tensors = tuple[tf.Tensor, ...]


class _Converter:
    """Between the two forms, for a cell with one kernel and one bias."""

    _gate_order: ClassVar[tuple[int, ...]]  # For each of the cell's gates, its place in cuDNN.

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        input_size: int,
        num_proj: int | None = None,
        input_mode: str = "linear_input",
        direction: str = CUDNN_RNN_UNIDIRECTION,
    ) -> None:
        self._num_layers = num_layers
        self._num_units = num_units
        self._input_size = input_size
        self._direction = direction

    def _cudnn_to_tf_weights(self, *cu_weights: tf.Tensor) -> Tensors:
        gates = len(cu_weights) // 2
        rows = [tf.concat(cu_weights[gate::gates], 1) for gate in self._gate_order]
        return (tf.transpose(tf.concat(rows, 0)),)

    def _tf_to_cudnn_weights(self, layer: int, *tf_weights: tf.Tensor) -> Tensors:
        sides = tf.split(tf.transpose(tf_weights[0]), [-1, self._num_units], 1)
        return (*self._by_gate(sides[0]), *self._by_gate(sides[1]))

    def _cudnn_to_tf_biases(self, *cu_biases: tf.Tensor) -> Tensors:
        gates = len(cu_biases) // 2
        return (tf.concat([tf.add(*cu_biases[gate::gates]) for gate in self._gate_order], 0),)

    def _tf_to_cudnn_biases(self, *tf_biases: tf.Tensor) -> Tensors:
        return self._by_gate(tf_biases[0] / 2) * 2

    def _by_gate(self, joined: tf.Tensor) -> Tensors:
        parts = tf.split(joined, len(self._gate_order))
        return tuple(parts[self._gate_order.index(gate)] for gate in range(len(parts)))


class CudnnParamsFormatConverterLSTM(_Converter):
    _gate_order = (0, 2, 1, 3)  # cuDNN has the forget gate before the candidate.


class CudnnParamsFormatConverterTanh(_Converter):
    _gate_order = (0,)


class CudnnParamsFormatConverterRelu(_Converter):
    _gate_order = (0,)


class CudnnParamsFormatConverterGRU(_Converter):
    """The reset and update gates are joined as above. The candidate's two sides stay apart."""

    _gate_order = (0, 1)

    def _cudnn_to_tf_weights(self, *cu_weights: tf.Tensor) -> Tensors:
        (gates,) = super()._cudnn_to_tf_weights(*cu_weights[:2], *cu_weights[3:5])
        return gates, tf.transpose(cu_weights[2]), tf.transpose(cu_weights[5])

    def _tf_to_cudnn_weights(self, layer: int, *tf_weights: tf.Tensor) -> Tensors:
        gates = super()._tf_to_cudnn_weights(layer, tf_weights[0])
        return (*gates[:2], tf.transpose(tf_weights[1]), *gates[2:], tf.transpose(tf_weights[2]))

    def _cudnn_to_tf_biases(self, *cu_biases: tf.Tensor) -> Tensors:
        (gates,) = super()._cudnn_to_tf_biases(*cu_biases[:2], *cu_biases[3:5])
        return gates, cu_biases[2], cu_biases[5]

    def _tf_to_cudnn_biases(self, *tf_biases: tf.Tensor) -> Tensors:
        gates = super()._tf_to_cudnn_biases(tf_biases[0])
        return (*gates[:2], tf_biases[1], *gates[2:], tf_biases[2])


class _Saveable:
    """Names a network's variables and chooses their converter. It has nothing to save itself."""

    _format_converter_cls: ClassVar[type[_Converter]]
    _rnn_cell_name: ClassVar[str]
    _part_prefixes: ClassVar[tuple[str, ...]] = ("",)  # Each part has a kernel and a bias.

    def __init__(self, *, num_layers: int, num_units: int, input_size: int, direction: str) -> None:
        self._direction = direction
        self.format_converter = self._format_converter_cls(
            num_layers, num_units, input_size, direction=direction
        )

    def _tf_canonical_name_prefix(self, layer: int, is_fwd: bool = True) -> str:
        if self._direction == CUDNN_RNN_UNIDIRECTION:
            return f"rnn/multi_rnn_cell/cell_{layer}/{self._rnn_cell_name}"
        way = "fw" if is_fwd else "bw"
        return f"stack_bidirectional_rnn/cell_{layer}/bidirectional_rnn/{way}/{self._rnn_cell_name}"


class CudnnLSTMSaveable(_Saveable):
    _format_converter_cls = CudnnParamsFormatConverterLSTM
    _rnn_cell_name = "cudnn_compatible_lstm_cell"


class CudnnGRUSaveable(_Saveable):
    _format_converter_cls = CudnnParamsFormatConverterGRU
    _rnn_cell_name = "cudnn_compatible_gru_cell"
    _part_prefixes = ("gates/", "candidate/input_projection/", "candidate/hidden_projection/")


class CudnnRNNTanhSaveable(_Saveable):
    _format_converter_cls = CudnnParamsFormatConverterTanh
    _rnn_cell_name = "basic_rnn_cell"


class CudnnRNNReluSaveable(_Saveable):
    _format_converter_cls = CudnnParamsFormatConverterRelu
    _rnn_cell_name = "basic_rnn_cell"
