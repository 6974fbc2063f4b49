"""The names of `tf.estimator.experimental`."""

from typing import NoReturn

from estimator_trainer.export.receivers import build_raw_supervised_input_receiver_fn
from estimator_trainer.hooks.early_stopping import (
    make_early_stopping_hook,
    make_stop_at_checkpoint_step_hook,
    stop_if_higher_hook,
    stop_if_lower_hook,
    stop_if_no_decrease_hook,
    stop_if_no_increase_hook,
)
from estimator_trainer.hooks.periodic import InMemoryEvaluatorHook
from estimator_trainer.unsupported import refuse_name

__all__ = [
    "InMemoryEvaluatorHook",
    "build_raw_supervised_input_receiver_fn",
    "make_early_stopping_hook",
    "make_stop_at_checkpoint_step_hook",
    "stop_if_higher_hook",
    "stop_if_lower_hook",
    "stop_if_no_decrease_hook",
    "stop_if_no_increase_hook",
]


def __getattr__(name: str) -> NoReturn:
    refuse_name(__name__, name, __all__)
