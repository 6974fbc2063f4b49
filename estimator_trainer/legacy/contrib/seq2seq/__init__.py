"""`tf.contrib.seq2seq`: decoders, helpers, attention, beam search and the loss.

The private names are those that programs import to write mechanisms and decoders of their own.
"""

from .._borrow import borrow
from . import attention_wrapper, beam_search, decoding, helper, mechanisms

_BORROWED = {
    attention_wrapper: "AttentionWrapper AttentionWrapperState",
    beam_search: """BeamSearchDecoder BeamSearchDecoderOutput BeamSearchDecoderState
        FinalBeamSearchDecoderOutput gather_tree tile_batch""",
    decoding: "BasicDecoder BasicDecoderOutput Decoder dynamic_decode sequence_loss",
    helper: """CustomHelper GreedyEmbeddingHelper Helper InferenceHelper SampleEmbeddingHelper
        ScheduledEmbeddingTrainingHelper ScheduledOutputTrainingHelper TrainingHelper""",
    mechanisms: """AttentionMechanism BahdanauAttention LuongAttention hardmax
        BahdanauMonotonicAttention LuongMonotonicAttention monotonic_attention safe_cumprod""",
}
__all__ = borrow(globals(), _BORROWED)

# Programs import these by name, and `import *` leaves them out.
_UNLISTED = {
    attention_wrapper: "_compute_attention",
    beam_search: "gather_tree_from_array",
    decoding: "_create_zero_outputs _zero_state_tensors",
    helper: "bernoulli_sample categorical_sample _transpose_batch_time _unstack_ta",
    mechanisms: """_bahdanau_score _BaseAttentionMechanism _luong_score _maybe_mask_score
        _prepare_memory _BaseMonotonicAttentionMechanism _monotonic_probability_fn""",
}
borrow(globals(), _UNLISTED)
