"""`tf.contrib.training`: `HParams`, training and evaluation without an estimator, and bucketing."""

from estimator_trainer.legacy.contrib._borrow import borrow
from estimator_trainer.legacy.contrib._tf_slim import tf_slim
from estimator_trainer.legacy.contrib.training import batching, hparam, placement

__all__ = ["hparam"]
__all__ += borrow(
    globals(),
    tf_slim.training,
    """
    add_gradients_summaries clip_gradient_norms clip_gradient_norms_fn create_train_op
    multiply_gradients train
    """,
)
__all__ += borrow(
    globals(),
    tf_slim.train_eval,
    """
    StopAfterNEvalsHook SummaryAtEndHook checkpoints_iterator evaluate_once evaluate_repeatedly
    get_or_create_eval_step wait_for_new_checkpoint
    """,
)
for _module in (batching, hparam, placement):
    __all__ += borrow(globals(), _module)
