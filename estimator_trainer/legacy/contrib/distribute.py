"""`tf.contrib.distribute`: today's strategies, with the arguments that they took in contrib."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from ._borrow import borrow

__all__ = [
    "AllReduceCrossDeviceOps",
    "AllReduceCrossTowerOps",
    "CollectiveAllReduceStrategy",
    "DistributeConfig",
    "MirroredStrategy",
    "ParameterServerStrategy",
]
_BORROWED = {
    tf.distribute: """CrossDeviceOps CrossTowerOps=CrossDeviceOps DistributionStrategy=Strategy
        OneDeviceStrategy ReplicaContext ReductionToOneDeviceCrossDeviceOps=ReductionToOneDevice
        get_loss_reduction get_distribution_strategy=get_strategy get_replica_context get_strategy
        get_tower_context=get_replica_context has_distribution_strategy=has_strategy has_strategy
        in_cross_replica_context""",
}
__all__ += borrow(globals(), _BORROWED)

_Communication = tf.distribute.experimental.CollectiveCommunication


class DistributeConfig(NamedTuple):
    """A `RunConfig`'s `experimental_distribute`."""

    train_distribute: Any = None
    eval_distribute: Any = None
    remote_cluster: Any = None


class MirroredStrategy(tf.distribute.MirroredStrategy):
    """One replica on each of `devices`, or of the first `num_gpus` GPUs. With 0, on the CPU."""

    def __init__(
        self,
        devices: Sequence[str] | None = None,
        num_gpus: int | None = None,
        num_gpus_per_worker: int | None = None,
        cross_device_ops: Any = None,
        auto_shard_dataset: bool = False,
        cross_tower_ops: Any = None,
        prefetch_on_device: bool | None = None,
    ) -> None:
        count = num_gpus_per_worker if num_gpus is None else num_gpus
        if devices is None and count is not None:
            devices = [f"/device:GPU:{index}" for index in range(count)] or ["/device:CPU:0"]
        super().__init__(devices, cross_device_ops or cross_tower_ops)


class CollectiveAllReduceStrategy(tf.distribute.experimental.MultiWorkerMirroredStrategy):
    """Synchronous workers. With no GPUs, each computes on its CPU."""

    def __init__(
        self, num_gpus_per_worker: int = 0, communication: Any = _Communication.AUTO
    ) -> None:
        super().__init__(communication, _cluster_with_gpus(num_gpus_per_worker))


class ParameterServerStrategy(tf.distribute.experimental.ParameterServerStrategy):
    """Asynchronous workers. With no GPUs, each computes on its CPU."""

    def __init__(self, num_gpus_per_worker: int = 0) -> None:
        super().__init__(_cluster_with_gpus(num_gpus_per_worker))


def _cluster_with_gpus(count: int) -> Any:
    """The cluster of TF_CONFIG, whose own resolver would give a worker every GPU that it sees."""
    resolvers = tf.distribute.cluster_resolver
    found = resolvers.TFConfigClusterResolver()
    return resolvers.SimpleClusterResolver(
        found.cluster_spec(),
        task_type=found.task_type,
        task_id=found.task_id,
        num_accelerators={"GPU": count},
        rpc_layer=found.rpc_layer,
    )


class AllReduceCrossDeviceOps(tf.distribute.ReductionToOneDevice):
    """Every algorithm gives the same sum, so the arguments that chose one have no effect."""

    def __init__(
        self,
        all_reduce_alg: str = "nccl",
        num_packs: int = 1,
        agg_small_grads_max_bytes: int = 0,
        agg_small_grads_max_group: int = 10,
    ) -> None:
        super().__init__()


AllReduceCrossTowerOps = AllReduceCrossDeviceOps
