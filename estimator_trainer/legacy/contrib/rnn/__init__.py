"""`tf.contrib.rnn`. The core cells are tf-keras's, and the rest are ours."""

import tensorflow.compat.v1 as tf

from .._borrow import borrow
from . import (
    base,
    block,
    convolutional,
    fused,
    independent,
    normalized,
    stacks,
    time_axis,
    variants,
    wrappers,
)

__all__ = borrow(globals(), base, "LayerRNNCell LSTMStateTuple RNNCell")
__all__ += borrow(globals(), block, "GRUBlockCell GRUBlockCellV2 LSTMBlockCell")
__all__ += borrow(
    globals(), convolutional, "Conv1DLSTMCell Conv2DLSTMCell Conv3DLSTMCell ConvLSTMCell"
)
__all__ += borrow(
    globals(), fused, "FusedRNNCell FusedRNNCellAdaptor LSTMBlockFusedCell TimeReversedFusedRNN"
)
__all__ += borrow(globals(), independent, "IndRNNCell IndyGRUCell IndyLSTMCell SRUCell")
__all__ += borrow(
    globals(), normalized, "CoupledInputForgetGateLSTMCell LayerNormBasicLSTMCell LayerNormLSTMCell"
)
__all__ += borrow(globals(), stacks, "stack_bidirectional_dynamic_rnn stack_bidirectional_rnn")
__all__ += borrow(globals(), time_axis, "best_effort_input_batch_size transpose_batch_time")
__all__ += borrow(
    globals(), variants, "GLSTMCell IntersectionRNNCell NASCell PhasedLSTMCell UGRNNCell"
)
__all__ += borrow(
    globals(),
    wrappers,
    """
    AttentionCellWrapper CompiledWrapper EmbeddingWrapper HighwayWrapper InputProjectionWrapper
    OutputProjectionWrapper
    """,
)
__all__ += borrow(
    globals(),
    tf.nn.rnn_cell,
    """
    BasicLSTMCell BasicRNNCell DeviceWrapper DropoutWrapper GRUCell LSTMCell MultiRNNCell
    ResidualWrapper
    """,
)
__all__ += borrow(globals(), tf.nn, "static_bidirectional_rnn static_rnn static_state_saving_rnn")

# Programs import these by name, and `import *` leaves them out.
borrow(globals(), base, "_Linear _linear")
