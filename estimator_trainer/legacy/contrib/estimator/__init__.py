"""`tf.contrib.estimator`, with the names that moved to `tf.estimator` before 1.15."""

import estimator_trainer
from estimator_trainer import experimental
from estimator_trainer.canned import networks, v1
from estimator_trainer.export import receivers

from .._borrow import borrow, borrow_all
from . import canned, extenders

_BORROWED = {
    estimator_trainer: "add_metrics",
    networks: "call_logit_fn dnn_logit_fn_builder linear_logit_fn_builder",
    estimator_trainer.summaries: "read_eval_metrics=read_metrics",
    receivers: "build_raw_supervised_input_receiver_fn",
    v1: "BaselineEstimator DNNEstimator DNNLinearCombinedEstimator LinearEstimator",
    experimental: """InMemoryEvaluatorHook make_early_stopping_hook
        make_stop_at_checkpoint_step_hook stop_if_higher_hook stop_if_lower_hook
        stop_if_no_decrease_hook stop_if_no_increase_hook""",
}
__all__ = borrow(globals(), _BORROWED)
__all__ += borrow_all(globals(), canned, extenders)
