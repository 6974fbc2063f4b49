"""The layers that TensorFlow dropped, with their old variable names.

Variables are float32. Each layer computes in the type of its input.
"""

from estimator_trainer.layers.dropout import dropout
from estimator_trainer.layers.normalization import batch_norm
from estimator_trainer.layers.recurrent import bidirectional_lstm, lstm

__all__ = ["batch_norm", "bidirectional_lstm", "dropout", "lstm"]
