"""`tf.contrib.training`: `HParams`, training and evaluation without an estimator, and bucketing."""

from .._borrow import borrow, borrow_all
from .._tf_slim import tf_slim
from . import batching, hparam, placement

__all__ = ["hparam"]
_BORROWED = {
    tf_slim.training: """add_gradients_summaries clip_gradient_norms clip_gradient_norms_fn
        create_train_op multiply_gradients train""",
    tf_slim.train_eval: """StopAfterNEvalsHook SummaryAtEndHook checkpoints_iterator evaluate_once
        evaluate_repeatedly get_or_create_eval_step wait_for_new_checkpoint""",
}
__all__ += borrow(globals(), _BORROWED)
__all__ += borrow_all(globals(), batching, hparam, placement)
