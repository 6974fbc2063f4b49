"""The settings of a `TPUEstimator`. Those about the TPU are kept for programs to read back."""

from typing import Any, NamedTuple, Self

import estimator_trainer as et

__all__ = ["InputPipelineConfig", "RunConfig", "TPUConfig"]


class InputPipelineConfig:
    """The ways of feeding a TPU's cores."""

    PER_SHARD_V1 = 1
    PER_HOST_V1 = 2
    PER_HOST_V2 = 3
    BROADCAST = 4
    SLICED = 5


class _TPUSettings(NamedTuple):
    iterations_per_loop: int | str = 2
    num_shards: int | None = None
    num_cores_per_replica: int | None = None
    per_host_input_for_training: int = True
    tpu_job_name: str | None = None
    initial_infeed_sleep_secs: float | None = None
    input_partition_dims: Any = None
    eval_training_input_configuration: int = InputPipelineConfig.PER_HOST_V1
    experimental_host_call_every_n_steps: int = 1
    experimental_allow_per_host_v2_parallel_get_next: bool = False
    experimental_feed_hook: Any = None


class TPUConfig(_TPUSettings):
    """How a TPU would be used. Nothing here changes a run on a CPU or GPU."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        settings = _TPUSettings(*args, **kwargs)
        feeding = settings.per_host_input_for_training
        if isinstance(feeding, bool):
            modes = InputPipelineConfig
            feeding = modes.PER_HOST_V1 if feeding else modes.PER_SHARD_V1
        return super().__new__(cls, *settings._replace(per_host_input_for_training=feeding))


class RunConfig(et.RunConfig):
    """`estimator_trainer.RunConfig` with a `tpu_config`.

    Args:
        tpu_config: By default, `TPUConfig()`.
        evaluation_master: The address of the session's server for evaluation; by default `master`.
        master: The address of the session's server; by default this process, or TF_CONFIG's.
        cluster: A cluster resolver, whose master is used if `master` is not given.
    """

    def __init__(
        self,
        tpu_config: TPUConfig | None = None,
        evaluation_master: str | None = None,
        master: str | None = None,
        cluster: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._tpu_config = tpu_config or TPUConfig()
        self._cluster = cluster
        if cluster is not None and not master:
            master = cluster.master()
        if master:
            self._master = master
        if evaluation_master or master:
            self._evaluation_master = evaluation_master or master or ""

    @property
    def tpu_config(self) -> TPUConfig:
        return self._tpu_config

    @property
    def cluster(self) -> Any:
        return self._cluster

    def replace(self, **kwargs: Any) -> Self:
        """A copy with other settings, `tpu_config` among them."""
        tpu_config = kwargs.pop("tpu_config", self._tpu_config)
        changed = super().replace(**kwargs)
        changed._tpu_config = tpu_config
        return changed
