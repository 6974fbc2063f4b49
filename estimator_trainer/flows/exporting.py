"""The export flow: from a checkpoint to a SavedModel in a folder named by the time."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.files import find_checkpoint, latest_checkpoint
from estimator_trainer.errors import UserError
from estimator_trainer.export.outputs import EvalOutput, ExportOutput, TrainOutput
from estimator_trainer.export.saved_model import add_graph, draft_of, next_export
from estimator_trainer.graph.model import ModelDefinition
from estimator_trainer.graph.sessions import RestoringSessionCreator
from estimator_trainer.logs import logger
from estimator_trainer.spec import EstimatorSpec, ModeKeys
from estimator_trainer.tensorflow_errors import plain_errors

__all__ = ["ReceiverFn", "export"]

ReceiverFn = Callable[[], Any]

# The first graph to be exported gives the variables, and training has the most.
_TAGS = {ModeKeys.TRAIN: "train", ModeKeys.EVAL: "eval", ModeKeys.PREDICT: "serve"}
_TRAIN_OP = "saved_model_train_op"


def export(
    model: ModelDefinition,
    base_dir: str,
    receiver_fns: Mapping[str, ReceiverFn | None],
    checkpoint_path: str | os.PathLike[str] | None,
    *,
    assets_extra: Mapping[str, str],
    as_text: bool,
    strip_default_attrs: bool,
) -> bytes:
    """Exports a graph for each mode, and returns the folder as bytes, as tf.estimator did."""
    wanted = {mode: fn for mode in _TAGS if (fn := receiver_fns.get(mode)) is not None}
    if not wanted:
        raise ValueError(
            f"There is nothing to export: serving_input_receiver_fn is None for each of the modes "
            f"{list(_TAGS)}. Pass a function that returns a ServingInputReceiver."
        )
    checkpoint = _checkpoint_to_export(model, checkpoint_path)
    folder = next_export(base_dir)
    with plain_errors(base_dir), draft_of(folder) as draft:
        builder = tf.saved_model.Builder(draft)
        for index, (mode, receiver_fn) in enumerate(wanted.items()):
            with model.new_graph():
                receiver = receiver_fn()
                spec = model.spec(receiver.features, getattr(receiver, "labels", None), mode)
                signatures = _signatures(receiver, _outputs(spec, mode))
                if mode == ModeKeys.TRAIN:
                    tf.add_to_collection(_TRAIN_OP, spec.train_op)
                creator = RestoringSessionCreator(model, spec.scaffold, lambda: checkpoint)
                with creator.create_session() as session:
                    add_graph(
                        builder,
                        session,
                        spec.scaffold,
                        signatures,
                        tag=_TAGS[mode],
                        with_variables=index == 0,
                        strip_default_attrs=strip_default_attrs,
                    )
        builder.save(as_text)
        for name, source in assets_extra.items():
            target = os.path.join(draft, "assets.extra", os.fsdecode(name))
            tf.io.gfile.makedirs(os.path.dirname(target))
            tf.io.gfile.copy(source, target)
    logger().info("Exported %s to %s.", checkpoint, folder)
    return os.fsencode(folder)


def _checkpoint_to_export(
    model: ModelDefinition, path: str | os.PathLike[str] | None
) -> str | None:
    """None stands for the weights of a warm start."""
    model_dir = model.config.model_dir
    checkpoint = find_checkpoint(path) if path else latest_checkpoint(model_dir)
    if not checkpoint and not model.warm_start:
        raise UserError(
            f"model_dir {model_dir} has no checkpoint to export. Train first, or pass "
            "checkpoint_path."
        )
    return checkpoint


def _outputs(spec: EstimatorSpec, mode: str) -> Mapping[str, ExportOutput]:
    if mode == ModeKeys.PREDICT:
        return spec.export_outputs
    kind = TrainOutput if mode == ModeKeys.TRAIN else EvalOutput
    return {mode: kind(spec.loss, spec.predictions, spec.eval_metric_ops)}


def _signatures(receiver: Any, outputs: Mapping[str, ExportOutput]) -> dict[str, Any]:
    """A signature for each pair of receiver and output that suit each other."""
    alternatives = getattr(receiver, "receiver_tensors_alternatives", None) or {}
    inputs = {"": receiver.receiver_tensors, **{f"{k}:": v for k, v in alternatives.items()}}
    signatures = {}
    for prefix, tensors in inputs.items():
        named = tensors if isinstance(tensors, dict) else {"input": tensors}
        for key, output in outputs.items():
            try:
                signatures[f"{prefix}{key}"] = output.as_signature_def(named)
            except ValueError as error:
                logger().warning("The signature %s%s is left out: %s", prefix, key, error)
    return signatures
