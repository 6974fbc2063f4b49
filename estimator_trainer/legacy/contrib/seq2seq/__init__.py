"""`tf.contrib.seq2seq`: decoders, helpers, attention, beam search and the loss.

The private names are those that programs import to write mechanisms and decoders of their own.
"""

from .._borrow import borrow
from . import attention_wrapper, beam_search, decoding, helper, losses, mechanisms, monotonic

__all__ = borrow(globals(), attention_wrapper, "AttentionWrapper AttentionWrapperState")
__all__ += borrow(
    globals(),
    beam_search,
    """
    BeamSearchDecoder BeamSearchDecoderOutput BeamSearchDecoderState FinalBeamSearchDecoderOutput
    gather_tree tile_batch
    """,
)
__all__ += borrow(globals(), decoding, "BasicDecoder BasicDecoderOutput Decoder dynamic_decode")
__all__ += borrow(
    globals(),
    helper,
    """
    CustomHelper GreedyEmbeddingHelper Helper InferenceHelper SampleEmbeddingHelper
    ScheduledEmbeddingTrainingHelper ScheduledOutputTrainingHelper TrainingHelper
    """,
)
__all__ += borrow(globals(), losses, "sequence_loss")
__all__ += borrow(
    globals(), mechanisms, "AttentionMechanism BahdanauAttention LuongAttention hardmax"
)
__all__ += borrow(
    globals(),
    monotonic,
    """
    BahdanauMonotonicAttention LuongMonotonicAttention monotonic_attention safe_cumprod
    """,
)

# Programs import these by name, and `import *` leaves them out.
borrow(globals(), attention_wrapper, "_compute_attention")
borrow(globals(), beam_search, "gather_tree_from_array")
borrow(globals(), decoding, "_create_zero_outputs _zero_state_tensors")
borrow(globals(), helper, "bernoulli_sample categorical_sample _transpose_batch_time _unstack_ta")
borrow(
    globals(),
    mechanisms,
    """
    _bahdanau_score _BaseAttentionMechanism _luong_score _maybe_mask_score _prepare_memory
    """,
)
borrow(globals(), monotonic, "_BaseMonotonicAttentionMechanism _monotonic_probability_fn")
