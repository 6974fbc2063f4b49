"""The layers that TensorFlow dropped, with their old variable names.

Each computes in the type of its input. Variables are float32, except that those of `dense` have
the input's type outside `mixed_precision`.
"""

from estimator_trainer.layers.cells import Cell, GRUCell, LSTMCell, State
from estimator_trainer.layers.dropout import dropout
from estimator_trainer.layers.linear import dense, matmul_last_axis
from estimator_trainer.layers.normalization import batch_norm
from estimator_trainer.layers.recurrent import (
    bidirectional_lstm,
    bidirectional_rnn,
    lstm,
    masked,
    rnn,
)
from estimator_trainer.layers.seeds import step_seed

__all__ = [
    "Cell",
    "GRUCell",
    "LSTMCell",
    "State",
    "batch_norm",
    "bidirectional_lstm",
    "bidirectional_rnn",
    "dense",
    "dropout",
    "lstm",
    "masked",
    "matmul_last_axis",
    "rnn",
    "step_seed",
]
