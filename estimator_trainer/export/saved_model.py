"""Writing a SavedModel, in a folder named by the time."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer import storage
from estimator_trainer.interrupts import termination_as_exit
from estimator_trainer.logs import logger

__all__ = ["add_graph", "draft_of", "list_exports", "next_export"]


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
