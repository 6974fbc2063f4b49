"""`tf.contrib.cudnn_rnn`.

The original's layers run only on a GPU. So their answers are recorded from the compatible cells,
which it documents as equal, under the names that the layers' own savers write.
"""

import functools

import tensorflow as tf
from tensorflow.contrib import cudnn_rnn, rnn

RECORDING = cudnn_rnn.CudnnLSTM.__module__.startswith("tensorflow")
UNITS = 2
COMPATIBLE = {
    "CudnnLSTM": cudnn_rnn.CudnnCompatibleLSTMCell,
    "CudnnGRU": cudnn_rnn.CudnnCompatibleGRUCell,
    "CudnnRNNTanh": rnn.BasicRNNCell,
    "CudnnRNNRelu": functools.partial(rnn.BasicRNNCell, activation=tf.nn.relu),
}


def with_cells(kind, layers, ways, inputs, state, lengths):
    """What a layer returns for time-major inputs."""
    cells = [COMPATIBLE[kind](UNITS) for _ in range(layers * ways)]
    for cell in cells:
        cell._bias_initializer = tf.zeros_initializer()  # As in the layers.
    starts = [
        rnn.LSTMStateTuple(state[1][index], state[0][index]) if len(state) == 2 else state[0][index]
        for index in range(len(cells))
    ]
    options = {"sequence_length": lengths, "time_major": True}
    if ways == 1:
        cell = rnn.MultiRNNCell(cells)
        outputs, ends = tf.nn.dynamic_rnn(cell, inputs, initial_state=tuple(starts), **options)
    else:
        outputs, *both = rnn.stack_bidirectional_dynamic_rnn(
            cells[::2], cells[1::2], inputs, starts[::2], starts[1::2], **options
        )
        ends = [end for pair in zip(*both) for end in pair]
    parts = zip(*(tf.nest.flatten(end)[::-1] for end in ends))
    return outputs, tuple(tf.stack(part) for part in parts)


def layer(given, kind, layers, ways, lengths=None, time_major=True):
    inputs = given.floats(3, 2, 3)
    state = tuple(given.floats(layers * ways, 2, UNITS) for _ in range(1 + (kind == "CudnnLSTM")))
    if RECORDING:
        with tf.variable_scope("stack"):
            return with_cells(kind, layers, ways, inputs, state, lengths)

    def arranged(nest):
        return nest if time_major else tf.nest.map_structure(rnn.transpose_batch_time, nest)

    direction = "bidirectional" if ways == 2 else "unidirectional"
    stack = getattr(cudnn_rnn, kind)(layers, UNITS, direction=direction, dropout=0.5, name="stack")
    return arranged(stack(*arranged((inputs, state)), lengths, time_major, training=False))


def names_in_checkpoint(given, kind):
    with tf.variable_scope("outer"):
        for direction in "unidirectional", "bidirectional":
            getattr(cudnn_rnn, kind)(2, UNITS, direction=direction)(given.floats(3, 2, 3))
    tf.train.Saver()
    names = tf.get_default_graph().get_tensor_by_name("save/SaveV2/tensor_names:0")
    return " ".join(
        sorted(name.decode() for name in tf.get_static_value(names) if b"opaque" not in name)
    )


def converter(given, kind, gates):
    convert = getattr(cudnn_rnn, f"CudnnParamsFormatConverter{kind}")(1, UNITS, 3)
    matrices = [given.floats(UNITS, depth) for depth in [3] * gates + [UNITS] * gates]
    kernels = convert._cudnn_to_tf_weights(*matrices)
    biases = convert._cudnn_to_tf_biases(*(given.floats(UNITS) for _ in matrices))
    back = convert._tf_to_cudnn_weights(0, *kernels), convert._tf_to_cudnn_biases(*biases)
    return kernels, biases, back


CASES = {
    "lstm": functools.partial(layer, kind="CudnnLSTM", layers=2, ways=1),
    "lstm_both_ways": functools.partial(
        layer, kind="CudnnLSTM", layers=2, ways=2, lengths=[2, 1], time_major=False
    ),
    "gru": functools.partial(layer, kind="CudnnGRU", layers=2, ways=1, lengths=[1, 3]),
    "gru_both_ways": functools.partial(layer, kind="CudnnGRU", layers=1, ways=2),
    "tanh": functools.partial(layer, kind="CudnnRNNTanh", layers=1, ways=1),
    "relu": functools.partial(layer, kind="CudnnRNNRelu", layers=1, ways=1),
    "convert_lstm": functools.partial(converter, kind="LSTM", gates=4),
    "convert_gru": functools.partial(converter, kind="GRU", gates=3),
    **{f"names_{kind}": functools.partial(names_in_checkpoint, kind=kind) for kind in COMPATIBLE},
}


def case_compatible_cells(given):
    cell = rnn.MultiRNNCell([COMPATIBLE["CudnnLSTM"](UNITS), COMPATIBLE["CudnnGRU"](UNITS)])
    return tf.nn.dynamic_rnn(cell, given.floats(2, 3, 3), dtype=tf.float32)


class ForgetBiasConverter(cudnn_rnn.CudnnParamsFormatConverterLSTM):
    """Stores the biases as `LSTMCell` does, which adds 1 to the forget gate's."""

    SHIFT = [0.0] * 2 * UNITS + [1.0] * UNITS + [0.0] * UNITS

    def _cudnn_to_tf_biases(self, *biases):
        return (super()._cudnn_to_tf_biases(*biases)[0] - self.SHIFT,)

    def _tf_to_cudnn_biases(self, bias):
        return super()._tf_to_cudnn_biases(bias + self.SHIFT)


class LSTMCellSaveable(cudnn_rnn.CudnnLSTMSaveable):
    _format_converter_cls = ForgetBiasConverter

    def _tf_canonical_name_prefix(self, layer, is_fwd=True):
        return "lstm_cell"


def case_a_programs_own_saveable(given):
    inputs = given.floats(3, 2, 3)
    if RECORDING:
        start = tf.constant_initializer([-shift + 0.0 for shift in ForgetBiasConverter.SHIFT])

        def with_shifted_bias(getter, name, **options):
            if name.endswith("bias"):
                options["initializer"] = start
            return getter(name, **options)

        with tf.variable_scope("rnn", custom_getter=with_shifted_bias) as scope:
            cell = rnn.LSTMBlockCell(UNITS)
            return tf.nn.dynamic_rnn(cell, inputs, dtype=tf.float32, time_major=True, scope=scope)[
                0
            ]
    stack = cudnn_rnn.CudnnLSTM(1, UNITS, name="rnn")
    stack._saveable_cls = LSTMCellSaveable
    return stack(inputs)[0]
