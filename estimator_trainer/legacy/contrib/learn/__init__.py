"""`tf.contrib.learn`: the estimators that came before `tf.estimator`, on our `Estimator`."""

from .._borrow import borrow_all
from . import (
    canned,
    datasets,
    estimator,
    experiment,
    exporting,
    learn_runner,
    model_fn,
    monitors,
    preprocessing,
    readers,
    run_config,
)

io = readers
utils = exporting

__all__ = ["datasets", "io", "learn_runner", "monitors", "preprocessing", "utils"]
__all__ += borrow_all(
    globals(), estimator, experiment, exporting, model_fn, readers, canned, run_config
)
