"""The older `RunConfig`, which `tf.estimator.Estimator` accepts too."""

import dataclasses
import json
import os
from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

import estimator_trainer as et

__all__ = ["Environment", "RunConfig", "TaskType"]


class TaskType:
    MASTER = "master"
    PS = "ps"
    WORKER = "worker"


class Environment:
    CLOUD = "cloud"
    GOOGLE = "google"
    LOCAL = "local"


class RunConfig(et.RunConfig):
    """A `RunConfig` that also takes the session's targets, threads and share of the GPU."""

    def __init__(
        self,
        master: str | None = None,
        num_cores: int = 0,
        log_device_placement: bool = False,
        gpu_memory_fraction: float = 1,
        tf_random_seed: int | None = None,
        save_summary_steps: int | None = 100,
        save_checkpoints_secs: float | None = 0,
        save_checkpoints_steps: int | None = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int | None = 100,
        protocol: str | None = None,
        evaluation_master: str = "",
        model_dir: Any = None,
        session_config: tf.ConfigProto | None = None,
        session_creation_timeout_secs: float = 7200,
    ) -> None:
        if save_checkpoints_secs == 0:
            save_checkpoints_secs = 600 if save_checkpoints_steps is None else None
        self.tf_config = tf.ConfigProto(
            log_device_placement=log_device_placement,
            inter_op_parallelism_threads=num_cores,
            intra_op_parallelism_threads=num_cores,
            gpu_options=tf.GPUOptions(per_process_gpu_memory_fraction=gpu_memory_fraction),
        )
        super().__init__(
            model_dir,
            tf_random_seed,
            save_summary_steps,
            save_checkpoints_steps,
            save_checkpoints_secs,
            session_config,
            keep_checkpoint_max,
            keep_checkpoint_every_n_hours,
            log_step_count_steps,
            protocol=protocol,
            session_creation_timeout_secs=session_creation_timeout_secs,
        )
        if session_config is None and (
            num_cores or log_device_placement or gpu_memory_fraction < 1
        ):
            self._session_config = tf.ConfigProto(allow_soft_placement=True)
            self._session_config.MergeFrom(self.tf_config)
        self.role = dataclasses.replace(
            self.role,
            session_master=master or self.role.session_master,
            eval_session_master=evaluation_master or self.role.eval_session_master,
        )

    @property
    def environment(self) -> str:
        """The key "environment" of TF_CONFIG."""
        settings = json.loads(os.environ.get("TF_CONFIG", "").strip() or "{}")
        return settings.get("environment", Environment.LOCAL)

    @staticmethod
    def get_task_id() -> int:
        return et.ClusterRole.from_environment().task_id

    def uid(self, whitelist: Iterable[str] | None = None) -> str:
        """Text that is equal for two configs of the same run."""
        return f"{self.model_dir}, {self.role}"
