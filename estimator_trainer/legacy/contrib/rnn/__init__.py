"""`tf.contrib.rnn`. The core cells are tf-keras's, and the rest are ours."""

import tensorflow.compat.v1 as tf

from .._borrow import borrow
from . import base, block, independent, normalized, sequences, variants, wrappers

_BORROWED = {
    base: "LayerRNNCell LSTMStateTuple RNNCell",
    block: """GRUBlockCell GRUBlockCellV2 LSTMBlockCell FusedRNNCell FusedRNNCellAdaptor
        LSTMBlockFusedCell TimeReversedFusedRNN""",
    variants: """Conv1DLSTMCell Conv2DLSTMCell Conv3DLSTMCell ConvLSTMCell GLSTMCell
        IntersectionRNNCell NASCell PhasedLSTMCell UGRNNCell""",
    independent: "IndRNNCell IndyGRUCell IndyLSTMCell SRUCell",
    normalized: "CoupledInputForgetGateLSTMCell LayerNormBasicLSTMCell LayerNormLSTMCell",
    sequences: """stack_bidirectional_dynamic_rnn stack_bidirectional_rnn
        best_effort_input_batch_size transpose_batch_time""",
    wrappers: """AttentionCellWrapper CompiledWrapper EmbeddingWrapper HighwayWrapper
        InputProjectionWrapper OutputProjectionWrapper""",
    tf.nn.rnn_cell: """BasicLSTMCell BasicRNNCell DeviceWrapper DropoutWrapper GRUCell LSTMCell
        MultiRNNCell ResidualWrapper""",
    tf.nn: "static_bidirectional_rnn static_rnn static_state_saving_rnn",
}
__all__ = borrow(globals(), _BORROWED)

# Programs import these by name, and `import *` leaves them out.
borrow(globals(), {base: "_Linear _linear"})
