"""Runs the schedule of an `Experiment` that suits this task."""

from collections.abc import Callable
from typing import Any

import estimator_trainer as et

from .experiment import Experiment

__all__ = ["run"]

_SCHEDULE_OF_TASK = {
    "chief": "train",
    "evaluator": "continuous_eval",
    "master": "train_and_evaluate",
    "ps": "run_std_server",
    "worker": "train",
}


def run(
    experiment_fn: Callable[..., Experiment],
    output_dir: str | None = None,
    schedule: str | None = None,
    run_config: et.RunConfig | None = None,
    hparams: Any = None,
) -> Any:
    """Calls `experiment_fn(output_dir)` or `experiment_fn(run_config, hparams)`, then a schedule.

    `schedule` names a method of the experiment. Outside a cluster it is `train_and_evaluate`.
    """
    if bool(output_dir) == (run_config is not None):
        raise et.UserError("learn_runner.run takes either output_dir or run_config.")
    if run_config is None:
        experiment = experiment_fn(output_dir)
    elif not run_config.model_dir:
        raise et.UserError("learn_runner.run needs a run_config with a model_dir.")
    else:
        experiment = experiment_fn(run_config, hparams)
    config = run_config or experiment.estimator.config
    if not schedule:
        schedule = _SCHEDULE_OF_TASK[config.task_type if config.role.cluster else "master"]
    if not callable(getattr(experiment, schedule, None)):
        hint = et.did_you_mean(schedule, dir(experiment))
        raise et.UserError(f"The experiment has no schedule {schedule!r}.{hint}")
    return getattr(experiment, schedule)()
