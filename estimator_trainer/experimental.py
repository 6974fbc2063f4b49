"""The names of `tf.estimator.experimental`."""

import importlib
from typing import Any

from estimator_trainer.errors import refuse_name
from estimator_trainer.export.receivers import build_raw_supervised_input_receiver_fn
from estimator_trainer.jobs.early_stopping import (
    make_early_stopping_hook,
    make_stop_at_checkpoint_step_hook,
    stop_if_higher_hook,
    stop_if_lower_hook,
    stop_if_no_decrease_hook,
    stop_if_no_increase_hook,
)
from estimator_trainer.jobs.periodic import InMemoryEvaluatorHook

# Imported on first use, because they bring in tf-keras.
_CANNED = {
    "LinearSDCA": "sdca",
    "RNNClassifier": "recurrent",
    "RNNEstimator": "recurrent",
    "call_logit_fn": "networks",
}

__all__ = [
    *_CANNED,
    "InMemoryEvaluatorHook",
    "build_raw_supervised_input_receiver_fn",
    "make_early_stopping_hook",
    "make_stop_at_checkpoint_step_hook",
    "stop_if_higher_hook",
    "stop_if_lower_hook",
    "stop_if_no_decrease_hook",
    "stop_if_no_increase_hook",
]


def __getattr__(name: str) -> Any:
    if name in _CANNED:
        return getattr(importlib.import_module(f"estimator_trainer.canned.{_CANNED[name]}"), name)
    refuse_name(__name__, name, __all__)
