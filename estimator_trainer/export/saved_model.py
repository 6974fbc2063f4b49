"""The export flow: from a checkpoint to a SavedModel in a folder named by the time."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.files import find_checkpoint, latest_checkpoint
from estimator_trainer.errors import UserError
from estimator_trainer.graph.model import Model
from estimator_trainer.graph.sessions import SessionOpener
from estimator_trainer.graph.tensorflow_errors import plain_errors
from estimator_trainer.logs import logger
from estimator_trainer.spec import ModeKeys
from estimator_trainer.storage import list_folder

__all__ = ["draft_of", "export", "list_exports", "write_saved_model"]


def export(
    model: Model,
    base_dir: str,
    receiver_fn: Callable[[], Any] | None,
    assets_extra: Mapping[str, str],
    as_text: bool,
    checkpoint_path: str | os.PathLike[str] | None,
) -> bytes:
    """Exports the PREDICT graph, and returns its folder as bytes, as tf.estimator did."""
    if receiver_fn is None:
        raise ValueError(
            "serving_input_receiver_fn is None. Pass a function that returns a "
            "ServingInputReceiver."
        )
    model_dir = model.config.model_dir
    checkpoint = (
        find_checkpoint(checkpoint_path) if checkpoint_path else latest_checkpoint(model_dir)
    )
    if not checkpoint and not model.warm_start:
        raise UserError(
            f"model_dir {model_dir} has no checkpoint to export. Train first, or pass "
            "checkpoint_path."
        )
    # Serving takes the highest number as the newest, even after two exports in one second.
    folder = os.path.join(
        base_dir, str(max([int(time.time()), *(n + 1 for n in _numbers(base_dir))]))
    )
    with plain_errors(base_dir), model.new_graph(), draft_of(folder) as draft:
        receiver = receiver_fn()
        spec = model.spec(receiver.features, None, ModeKeys.PREDICT)
        signatures = _signatures(receiver, spec.export_outputs)
        with SessionOpener(model, spec.scaffold, lambda: checkpoint).create_session() as session:
            write_saved_model(session, spec.scaffold, signatures, draft, as_text)
        for name, source in assets_extra.items():
            target = os.path.join(draft, "assets.extra", os.fsdecode(name))
            tf.io.gfile.makedirs(os.path.dirname(target))
            tf.io.gfile.copy(source, target)
    logger().info("Exported %s to %s.", checkpoint, folder)
    return os.fsencode(folder)


def write_saved_model(
    session: tf.Session,
    scaffold: tf.train.Scaffold,
    signatures: Mapping[str, Any],
    folder: str,
    as_text: bool = False,
) -> None:
    """Writes the default graph and its weights in `session`."""
    # A Scaffold freezes the graph, and the builder must add to it.
    session.graph._unsafe_unfinalize()
    for key in tf.GraphKeys.SAVERS, tf.saved_model.MAIN_OP_KEY:
        session.graph.clear_collection(key)
    start = (
        scaffold.default_local_init_op()
        if scaffold.local_init_op is None
        else scaffold.local_init_op
    )
    builder = tf.saved_model.Builder(folder)
    builder.add_meta_graph_and_variables(
        session,
        [tf.saved_model.SERVING],
        signatures,
        assets_collection=tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS),
        clear_devices=True,
        main_op=start if isinstance(start, tf.Operation) else tf.group(start),
        strip_default_attrs=True,
        saver=scaffold.saver,
    )
    builder.save(as_text)


def list_exports(base_dir: str) -> list[str]:
    """The finished exports in `base_dir`, the oldest first."""
    return [os.path.join(base_dir, str(number)) for number in sorted(_numbers(base_dir))]


@contextlib.contextmanager
def draft_of(path: str) -> Iterator[str]:
    """A name to write under, which becomes `path` if the block ends well."""
    parent, name = os.path.split(path.rstrip("/"))
    draft = os.path.join(parent, f"temp-{name}")
    tf.io.gfile.makedirs(parent or ".")
    _remove(draft)
    try:
        yield draft
        tf.io.gfile.rename(draft, path, overwrite=True)
    finally:
        _remove(draft)


def _remove(path: str) -> None:
    if tf.io.gfile.exists(path):
        (tf.io.gfile.rmtree if tf.io.gfile.isdir(path) else tf.io.gfile.remove)(path)


def _numbers(base_dir: str) -> list[int]:
    return [int(name) for name in list_folder(base_dir) if len(name) == 10 and name.isdecimal()]


def _signatures(receiver: Any, outputs: Mapping[str, Any]) -> dict[str, Any]:
    """A signature for each pair of receiver and output that suit each other."""
    alternatives = receiver.receiver_tensors_alternatives or {}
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
