"""A graph-mode trainer for current TensorFlow, with the API of `tf.estimator`.

Names are imported on first use, so that `HParams`, `UserError` and the other plain-Python parts
cost no TensorFlow import.
"""

import importlib
from typing import Any

from estimator_trainer.unsupported import refuse_name

_SUBMODULES = ("experimental", "export", "inputs", "layers", "optimizers", "summaries")

_NAMES_BY_MODULE = {
    "budget": ("training_progress",),
    "checkpoints.errors": ("CheckpointMismatchError",),
    "checkpoints.files": (
        "checkpoint_shapes",
        "checkpoint_step",
        "find_checkpoint",
        "latest_checkpoint",
    ),
    "checkpoints.restore": ("OPTIONAL_VARIABLES",),
    "checkpoints.warm_start": ("VocabInfo", "WarmStartSettings"),
    "claim": ("claim_run",),
    "data.messages": ("MessageError", "decode_batch", "encode_batch"),
    "data.queues": ("QueueInput", "QueueTimeout", "RedisQueue"),
    "distributed.roles": ("ClusterRole",),
    "distributed.towers": ("TowerOptimizer", "replicate_model_fn"),
    "errors": ("UserError", "did_you_mean"),
    "estimator": ("Estimator",),
    "evaluation": ("LOSS_OVERRIDE", "scalar_metrics"),
    "evaluator": ("evaluate_repeatedly", "wait_for_checkpoint"),
    "export.exporters": ("BestExporter", "Exporter", "FinalExporter", "LatestExporter"),
    "extenders": ("add_metrics",),
    "hooks.periodic": ("EvaluateEvery", "ReportEvery"),
    "hooks.step": ("name_batch",),
    "hooks.stock": (
        "CheckpointSaverHook",
        "CheckpointSaverListener",
        "FeedFnHook",
        "FinalOpsHook",
        "GlobalStepWaiterHook",
        "LoggingTensorHook",
        "NanLossDuringTrainingError",
        "NanTensorHook",
        "ProfilerHook",
        "SecondOrStepTimer",
        "SessionRunArgs",
        "SessionRunContext",
        "SessionRunHook",
        "SessionRunValues",
        "StepCounterHook",
        "StopAtStepHook",
        "SummarySaverHook",
    ),
    "hparams": ("HParams",),
    "model": ("InputContext",),
    "optimization": ("create_train_op",),
    "precision": ("FP32_MASTER_COPIES", "mixed_precision"),
    "prediction": ("Predictor",),
    "run_config": ("RunConfig",),
    "run_record": ("RunRecord", "holds_checkpoint"),
    "schedules": ("budget_decay", "exponential_decay", "polynomial_decay", "warmup_decay"),
    "spec": ("EstimatorSpec", "ModeKeys"),
    "jobs": ("EvalSpec", "TrainSpec", "train_and_evaluate"),
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

__all__ = [*_SUBMODULES, *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _MODULE_OF:
        refuse_name(__name__, name, __all__)
    value = getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
