"""`tf.contrib.legacy_seq2seq`: unrolled models, whose sequences are lists of [batch, ...] steps."""

from .._borrow import borrow
from . import decoders, losses, models

__all__ = borrow(
    globals(),
    decoders,
    """
    attention_decoder embedding_attention_decoder embedding_rnn_decoder rnn_decoder
    """,
)
__all__ += borrow(globals(), losses, "model_with_buckets sequence_loss sequence_loss_by_example")
__all__ += borrow(
    globals(),
    models,
    """
    basic_rnn_seq2seq embedding_attention_seq2seq embedding_rnn_seq2seq embedding_tied_rnn_seq2seq
    one2many_rnn_seq2seq tied_rnn_seq2seq
    """,
)

# Programs import these by name, and `import *` leaves them out.
borrow(globals(), decoders, "_extract_argmax_and_embed")
