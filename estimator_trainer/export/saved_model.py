"""From a checkpoint to a SavedModel, in a folder named by the time, and on to TFLite."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer import storage
from estimator_trainer.checkpoints.files import find_checkpoint, latest_checkpoint
from estimator_trainer.errors import UserError, plain_errors
from estimator_trainer.graph.model import ModelDefinition, RestoringSessionCreator
from estimator_trainer.graph.spec import (
    EstimatorSpec,
    EvalOutput,
    ExportOutput,
    ModeKeys,
    TrainOutput,
)
from estimator_trainer.interrupts import termination_as_exit
from estimator_trainer.logs import logger
from estimator_trainer.writing import atomic_write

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
    model = dataclasses.replace(model, checkpoint=checkpoint)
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


def add_graph(
    builder: tf.saved_model.Builder,
    session: tf.Session,
    scaffold: tf.train.Scaffold,
    signatures: Mapping[str, Any],
    *,
    tag: str = tf.saved_model.SERVING,
    with_variables: bool = True,
    strip_default_attrs: bool = True,
) -> None:
    """Adds the default graph. The first graph of a SavedModel brings the weights in `session`."""
    # A Scaffold freezes the graph, and the builder must add to it.
    session.graph._unsafe_unfinalize()
    for key in tf.GraphKeys.SAVERS, tf.saved_model.MAIN_OP_KEY:
        session.graph.clear_collection(key)
    start = scaffold.local_init_op
    if start is None:
        start = scaffold.default_local_init_op()
    graph = {
        "tags": [tag],
        "signature_def_map": signatures,
        "assets_collection": tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS),
        "clear_devices": True,
        "main_op": start if isinstance(start, tf.Operation) else tf.group(start),
        "strip_default_attrs": strip_default_attrs,
        "saver": scaffold.saver,
    }
    if with_variables:
        builder.add_meta_graph_and_variables(session, **graph)
    else:
        builder.add_meta_graph(**graph)


def next_export(base_dir: str) -> str:
    """The folder for a new export in `base_dir`."""
    # Serving takes the highest number as the newest, even after two exports in one second.
    number = max(int(time.time()), max(_numbers(base_dir), default=0) + 1)
    return os.path.join(base_dir, str(number))


def list_exports(base_dir: str) -> list[str]:
    """The finished exports in `base_dir`, the oldest first."""
    return [os.path.join(base_dir, str(number)) for number in sorted(_numbers(base_dir))]


@contextlib.contextmanager
def draft_of(path: str) -> Iterator[str]:
    """A name to write under, which replaces the folder `path` if the block ends well."""
    if local := storage.local_path(path):
        path = os.path.realpath(local)  # A symbolic link stays, and is written through.
    parent, name = os.path.split(path.rstrip("/"))
    draft = os.path.join(parent, f"temp-{name}")
    tf.io.gfile.makedirs(parent)
    storage.remove(draft)
    with termination_as_exit():
        try:
            yield draft
            if storage.list_folder(path):
                logger().warning("Replacing %s.", path)
                storage.remove(path)
            tf.io.gfile.rename(draft, path, overwrite=True)
        finally:
            storage.remove(draft)


def _numbers(base_dir: str) -> list[int]:
    return [
        int(name) for name in storage.list_folder(base_dir) if len(name) == 10 and name.isdecimal()
    ]


def convert_to_tflite(saved_model_dir: str, file: str, quantize: bool = False) -> None:
    """Keeps the signatures and their free dimensions, and uses built-in ops only."""
    converter = tf.compat.v2.lite.TFLiteConverter.from_saved_model(saved_model_dir)
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantize else []
    model = converter.convert()
    with atomic_write(file) as output:
        output.write(model)
