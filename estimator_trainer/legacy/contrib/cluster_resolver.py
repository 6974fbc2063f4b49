"""`tf.contrib.cluster_resolver`, which became `tf.distribute.cluster_resolver`."""

import tensorflow.compat.v1 as tf

from estimator_trainer.legacy.contrib._borrow import borrow

__all__ = borrow(
    globals(),
    tf.distribute.cluster_resolver,
    """
    ClusterResolver GCEClusterResolver GceClusterResolver=GCEClusterResolver
    KubernetesClusterResolver SimpleClusterResolver SlurmClusterResolver TFConfigClusterResolver
    TPUClusterResolver UnionClusterResolver=UnionResolver
    """,
)
