"""`tf.contrib.estimator`, with the names that moved to `tf.estimator` before 1.15."""

import estimator_trainer
from estimator_trainer import experimental
from estimator_trainer.canned import logit_fns, v1
from estimator_trainer.export import receivers
from estimator_trainer.legacy.contrib._borrow import borrow
from estimator_trainer.legacy.contrib.estimator import exports, extenders, heads, rnn, towers

__all__: list[str] = []
for _module in exports, extenders, heads, rnn, towers:
    __all__ += borrow(globals(), _module)
__all__ += borrow(globals(), estimator_trainer, "add_metrics")
__all__ += borrow(
    globals(), logit_fns, "call_logit_fn dnn_logit_fn_builder linear_logit_fn_builder"
)
__all__ += borrow(globals(), estimator_trainer.summaries, "read_eval_metrics=read_metrics")
__all__ += borrow(globals(), receivers, "build_raw_supervised_input_receiver_fn")
__all__ += borrow(
    globals(), v1, "BaselineEstimator DNNEstimator DNNLinearCombinedEstimator LinearEstimator"
)
__all__ += borrow(
    globals(),
    experimental,
    """
    InMemoryEvaluatorHook make_early_stopping_hook make_stop_at_checkpoint_step_hook
    stop_if_higher_hook stop_if_lower_hook stop_if_no_decrease_hook stop_if_no_increase_hook
    """,
)
