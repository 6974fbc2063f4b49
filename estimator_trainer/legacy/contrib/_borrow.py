"""Serving names that still exist, under their old address."""

import functools
import importlib
import pkgutil
from collections.abc import Mapping
from types import ModuleType
from typing import Any

_TF = "tensorflow.compat.v1"
_PYTHON = "tensorflow.python"
_SLIM = "estimator_trainer.legacy.contrib._tf_slim:tf_slim"

# For each module of `tf.contrib`: a source as `pkgutil.resolve_name` takes it, and its names.
MOVED: dict[str, dict[str, str]] = {
    "autograph": {f"{_PYTHON}.autograph.impl.api": "convert do_not_convert to_code to_graph"},
    "checkpoint": {
        f"{_TF}:train": "CheckpointManager",
        f"{_PYTHON}.checkpoint.checkpoint": "list_objects object_metadata",
        f"{_PYTHON}.trackable.autotrackable": "Checkpointable=AutoTrackable",
        f"{_PYTHON}.trackable.base": "CheckpointableBase=Trackable",
        f"{_PYTHON}.trackable.data_structures": "List Mapping NoDependency",
    },
    "cluster_resolver": {
        f"{_TF}:distribute.cluster_resolver": """ClusterResolver GCEClusterResolver
            GceClusterResolver=GCEClusterResolver KubernetesClusterResolver SimpleClusterResolver
            SlurmClusterResolver TFConfigClusterResolver TPUClusterResolver
            UnionClusterResolver=UnionResolver"""
    },
    "compiler": {f"{_PYTHON}.compiler.xla": "jit xla"},
    "deprecated": {
        f"{_PYTHON}.ops.logging_ops": """audio_summary histogram_summary image_summary
            merge_all_summaries merge_summary scalar_summary"""
    },
    "keras": {
        f"{_TF}:keras": """activations applications backend callbacks constraints datasets
            initializers layers losses metrics models optimizers preprocessing regularizers utils"""
    },
    "linalg": {f"{_TF}:linalg": "LinearOperator* LinearOperatorTriL=LinearOperatorLowerTriangular"},
    "lite": {
        f"{_TF}:lite": "Interpreter OpsSet TFLiteConverter TocoConverter constants toco_convert"
    },
    "losses": {
        f"{_SLIM}.losses": """absolute_difference add_loss compute_weighted_loss cosine_distance
            get_losses get_regularization_losses get_total_loss hinge_loss log_loss
            mean_pairwise_squared_error mean_squared_error metric_learning sigmoid_cross_entropy
            softmax_cross_entropy sparse_softmax_cross_entropy"""
    },
    "metrics": {
        f"{_SLIM}.metrics": """streaming_* accuracy aggregate_metric_map aggregate_metrics
            auc_using_histogram auc_with_confidence_intervals cohen_kappa count f1_score
            precision_at_recall precision_recall_at_equal_thresholds recall_at_precision
            sparse_recall_at_top_k""",
        _TF: "confusion_matrix",
        f"{_TF}:sets": "set_difference set_intersection set_size set_union",
    },
    "nccl": {f"{_PYTHON}.ops.nccl_ops": "all_max all_min all_prod all_sum broadcast reduce_sum"},
    "signal": {
        f"{_TF}:signal": """frame hamming_window hann_window inverse_stft inverse_stft_window_fn
            linear_to_mel_weight_matrix mfccs_from_log_mel_spectrograms overlap_and_add stft"""
    },
    "staging": {f"{_PYTHON}.ops.data_flow_ops": "MapStagingArea StagingArea"},
    "stateless": {
        f"{_TF}:random": """stateless_multinomial stateless_random_normal=stateless_normal
            stateless_random_uniform=stateless_uniform stateless_truncated_normal"""
    },
    "summary": {
        f"{_PYTHON}.ops.summary_ops_v2": """SummaryWriter all_summary_ops=all_v2_summary_ops
            always_record_summaries audio create_file_writer
            create_summary_file_writer=create_file_writer eval_dir flush=legacy_raw_flush generic
            graph=graph_v1 histogram image import_event initialize never_record_summaries
            record_summaries_every_n_global_steps scalar should_record_summaries
            summary_writer_initializer_op"""
    },
    "tensorboard": {"tensorboard": "plugins", "tensorboard.plugins": "projector"},
    "tpu": {
        "estimator_trainer.legacy.tpu": """CrossShardOptimizer InputPipelineConfig RunConfig
            TPUConfig TPUEstimator TPUEstimatorSpec cross_replica_sum outside_compilation""",
        f"{_TF}:tpu": "bfloat16_scope core",
        f"{_TF}:train": "AsyncCheckpointSaverHook=CheckpointSaverHook",
        f"{_PYTHON}.tpu": "tpu_function",
    },
    "util": {
        _TF: "constant_value=get_static_value make_ndarray make_tensor_proto",
        f"{_PYTHON}.framework.meta_graph": "ops_used_by_graph_def stripped_op_list_for_graph",
    },
}


def borrow(namespace: dict[str, Any], names_by_source: Mapping[Any, str]) -> list[str]:
    """Puts attributes of the sources into a module's `namespace`, and lists them for `__all__`.

    A source's names are separated by white space. `old=new` serves the attribute `new` as `old`,
    and `prefix*` serves each that starts so.
    """
    served = []
    for source, names in names_by_source.items():
        for entry in names.split():
            if entry.endswith("*"):
                matches = [name for name in dir(source) if name.startswith(entry[:-1])]
                served += borrow(namespace, {source: " ".join(matches)})
                continue
            old, _, new = entry.partition("=")
            if not hasattr(source, new or old):
                importlib.import_module(f"{source.__name__}.{new or old}")
            namespace[old] = getattr(source, new or old)
            served.append(old)
    return served


def borrow_all(namespace: dict[str, Any], *sources: ModuleType) -> list[str]:
    """`borrow` for the whole `__all__` of each source."""
    return borrow(namespace, {source: " ".join(source.__all__) for source in sources})


@functools.cache
def moved_module(name: str) -> Any:
    """The module `tf.contrib.<name>`, made from its row in `MOVED`."""
    if name not in MOVED:
        raise AttributeError(name)
    module = ModuleType(f"{__package__}.{name}")
    sources = {pkgutil.resolve_name(source): names for source, names in MOVED[name].items()}
    vars(module)["__all__"] = borrow(vars(module), sources)
    return module
