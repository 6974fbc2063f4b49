"""`tf.contrib.rnn`."""

import tensorflow as tf
from tensorflow.contrib import rnn
from tensorflow.contrib.rnn.python.ops import core_rnn_cell, rnn_cell

nest = tf.nest
LENGTHS = [3, 1]


def two_steps(make_cell, depth=3):
    """A case that calls a cell twice, which also shows that it reuses its variables."""

    def case(given):
        cell = make_cell()
        zeros = cell.zero_state(2, tf.float32)
        state = nest.map_structure(lambda zero: given.floats(*zero.shape.as_list()), zeros)
        shape = depth if isinstance(depth, list) else [depth]
        _, state = cell(given.floats(2, *shape), state)
        output, state = cell(given.floats(2, *shape), state)
        return output, state, [tf.TensorShape(cell.output_size).as_list()]

    return case


CELLS = {
    "basic_lstm": lambda: rnn.BasicLSTMCell(2),
    "lstm": lambda: rnn.LSTMCell(3, use_peepholes=True, num_proj=2),
    "stack": lambda: rnn.MultiRNNCell(
        [rnn.DropoutWrapper(rnn.GRUCell(2)), rnn.ResidualWrapper(rnn.BasicRNNCell(2))]
    ),
    "lstm_block": lambda: rnn.LSTMBlockCell(2),
    "lstm_block_peephole": lambda: rnn.LSTMBlockCell(2, 0.5, cell_clip=0.4, use_peephole=True),
    "gru_block": lambda: rnn.GRUBlockCell(2),
    "gru_block_v2": lambda: rnn.GRUBlockCellV2(cell_size=2, name="named"),
    "layer_norm_basic": lambda: rnn.LayerNormBasicLSTMCell(3, norm_gain=2.0, norm_shift=0.5),
    "layer_norm_basic_off": lambda: rnn.LayerNormBasicLSTMCell(2, 0.5, layer_norm=False),
    "layer_norm": lambda: rnn_cell.LayerNormLSTMCell(
        3, use_peepholes=True, cell_clip=0.8, num_proj=2, proj_clip=0.3, layer_norm=True
    ),
    "layer_norm_off": lambda: rnn_cell.LayerNormLSTMCell(2),
    "coupled": lambda: rnn.CoupledInputForgetGateLSTMCell(2, state_is_tuple=False),
    "coupled_with_all": lambda: rnn.CoupledInputForgetGateLSTMCell(
        3, True, None, 2, 0.3, num_unit_shards=2, num_proj_shards=2, layer_norm=True
    ),
    "nas": lambda: rnn.NASCell(2),
    "nas_projected": lambda: rnn.NASCell(2, num_proj=1, use_bias=True),
    "ugrnn": lambda: rnn.UGRNNCell(2),
    "intersection": lambda: rnn.IntersectionRNNCell(2, num_in_proj=2),
    "sru": lambda: rnn.SRUCell(2),
    "ind_rnn": lambda: rnn.IndRNNCell(2),
    "indy_gru": lambda: rnn.IndyGRUCell(2),
    "indy_lstm": lambda: rnn.IndyLSTMCell(2),
    "input_projection": lambda: rnn.InputProjectionWrapper(rnn.GRUCell(2), 2, tf.nn.relu),
    "output_projection": lambda: rnn.OutputProjectionWrapper(rnn.GRUCell(2), 4, tf.tanh),
    "attention": lambda: rnn.AttentionCellWrapper(rnn.BasicLSTMCell(2), 3),
    "attention_flat": lambda: rnn.AttentionCellWrapper(rnn.GRUCell(2), 2, 3, 1, 2, False),
}
CASES = {name: two_steps(make_cell) for name, make_cell in CELLS.items()}
CASES.update(
    glstm=two_steps(lambda: rnn.GLSTMCell(4, num_proj=2, number_of_groups=2), depth=4),
    conv_1d=two_steps(
        lambda: rnn.Conv1DLSTMCell(input_shape=[3, 1], output_channels=2, kernel_shape=[2]), [3, 1]
    ),
    conv_2d=two_steps(lambda: rnn.ConvLSTMCell(2, [3, 2, 1], 1, [2, 2], False), [3, 2, 1]),
    conv_3d=two_steps(
        lambda: rnn.Conv3DLSTMCell(
            input_shape=[2, 2, 1, 1], output_channels=1, kernel_shape=[2, 1, 1]
        ),
        [2, 2, 1, 1],
    ),
)


def case_conv_with_skip_connection(given):
    cell = rnn.Conv2DLSTMCell(
        input_shape=[2, 2, 1], output_channels=1, kernel_shape=[2, 2], skip_connection=True
    )
    state = rnn.LSTMStateTuple(given.floats(1, 2, 2, 1), given.floats(1, 2, 2, 2))
    sizes = [size.as_list() for size in (cell.output_size, *cell.state_size)]
    return cell(given.floats(1, 2, 2, 1), state), sizes


def case_phased(given):
    cell = rnn.PhasedLSTMCell(4, use_peepholes=True)
    inputs = given.floats(2, 3, 1, low=0, high=5), given.floats(2, 3, 2)
    return tf.nn.dynamic_rnn(cell, inputs, dtype=tf.float32)


def case_highway(given):
    coupled = rnn.HighwayWrapper(rnn.BasicRNNCell(2))
    cell = rnn.MultiRNNCell([coupled, rnn.HighwayWrapper(rnn.BasicRNNCell(2), False, 2.0)])
    return tf.nn.dynamic_rnn(cell, given.floats(2, 2, 2), dtype=tf.float32)


def case_compiled(given):
    cell = rnn.CompiledWrapper(rnn.GRUCell(2))
    return cell(given.floats(2, 3), cell.zero_state(2, tf.float32))


def case_embedding(given):
    cell = rnn.EmbeddingWrapper(rnn.GRUCell(2), 5, 3)
    return rnn.static_rnn(cell, [given.ints(2, below=5) for _ in range(2)], dtype=tf.float32)


def case_linear(given):
    inputs = [given.floats(2, 3), given.floats(2, 1)]
    with tf.variable_scope("function"):
        first = core_rnn_cell._linear(inputs, 2, True, tf.ones_initializer())
    with tf.variable_scope("class"):
        return first, core_rnn_cell._Linear(inputs[0], 2, False)(inputs[0])


def case_scopes_initializer_and_reuse(given):
    outputs = []
    for reuse in False, True:
        with tf.variable_scope("model", initializer=tf.constant_initializer(0.25), reuse=reuse):
            cell = rnn.MultiRNNCell(
                [
                    rnn.LSTMBlockCell(1),
                    rnn.LayerNormBasicLSTMCell(1, layer_norm=False),
                    rnn.GRUBlockCellV2(1),
                    rnn.OutputProjectionWrapper(rnn.SRUCell(1), 1),
                ]
            )
            hidden, _ = tf.nn.dynamic_rnn(cell, given.floats(2, 3, 2), LENGTHS, dtype=tf.float32)
            outputs.append(rnn.LSTMBlockFusedCell(1)(hidden, dtype=tf.float32))
    return outputs


def case_fused(given):
    inputs = tf.placeholder_with_default(given.floats(3, 2, 3), [None, None, 3])
    outputs, state = rnn.LSTMBlockFusedCell(2)(inputs, dtype=tf.float32)
    return outputs, state, outputs.shape.as_list()[-1], state.c.shape.as_list()[-1]


def case_fused_with_all(given):
    cell = rnn.LSTMBlockFusedCell(2, 0.5, cell_clip=0.4, use_peephole=True)
    state = given.floats(3, 2), given.floats(3, 2)
    return cell(given.floats(4, 3, 3), state, sequence_length=tf.constant([3, 0, 1]))


def case_fused_when_large(given):
    """Large cells take another path. Their weights are frozen, to keep the answer small."""

    def seeded(shape, **_):
        return given.array(*shape) / 10

    def frozen(getter, name, **options):
        return getter(name, **{**options, "trainable": False})

    cell = rnn.LSTMBlockFusedCell(256, 0.5, cell_clip=0.05, use_peephole=True)
    with tf.variable_scope("large", initializer=seeded, custom_getter=frozen):
        inputs = given.floats(4, 3, 2)
        outputs, state = cell(inputs, dtype=tf.float32, sequence_length=tf.constant([3, 0, 1]))
    return outputs[..., :3], state.c[:, :3], state.h[:, :3]


def case_fused_in_both_directions(given):
    inputs, lengths = given.floats(3, 2, 3), tf.constant(LENGTHS)
    cells = rnn.LSTMBlockFusedCell(2), rnn.TimeReversedFusedRNN(rnn.LSTMBlockFusedCell(2))
    outputs = [cell(inputs, dtype=tf.float32, sequence_length=lengths) for cell in cells]
    return outputs, cells[1](inputs, dtype=tf.float32)


def case_fused_adaptor(given):
    inputs = given.floats(3, 2, 3)
    static = rnn.FusedRNNCellAdaptor(rnn.GRUCell(2))
    dynamic = rnn.FusedRNNCellAdaptor(rnn.GRUCell(2), use_dynamic_rnn=True)
    return (
        static(inputs, dtype=tf.float32),
        dynamic(tf.unstack(inputs), dtype=tf.float32, sequence_length=LENGTHS, scope="other"),
    )


def case_stack_bidirectional_dynamic(given):
    forward, backward = ([rnn.LSTMBlockCell(1), rnn.GRUCell(2)] for _ in range(2))
    return rnn.stack_bidirectional_dynamic_rnn(
        forward, backward, given.floats(2, 3, 2), dtype=tf.float32, sequence_length=LENGTHS
    )


def case_stack_bidirectional_static(given):
    forward, backward = ([rnn.BasicRNNCell(2), rnn.BasicRNNCell(2)] for _ in range(2))
    states = [given.floats(2, 2), given.floats(2, 2)]
    inputs = tf.unstack(given.floats(3, 2, 2))
    return rnn.stack_bidirectional_rnn(
        forward, backward, inputs, states, dtype=tf.float32, scope="encoder"
    )
