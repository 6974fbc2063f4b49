"""`tf.contrib.learn`: the estimators that came before `tf.estimator`, on our `Estimator`."""

from estimator_trainer.legacy.contrib._borrow import borrow
from estimator_trainer.legacy.contrib.learn import (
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
for _module in (estimator, experiment, exporting, model_fn, readers, canned, run_config):
    __all__ += borrow(globals(), _module)
