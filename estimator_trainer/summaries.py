"""TensorBoard summaries.

Unlike those of `tf.compat.v1.summary`, a tag here is written exactly as given, whatever the name
scope, so that it is the same in a tower and in an old run.
"""

import contextlib
import errno
import html
import os
import re
import shutil
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf.message import DecodeError

from estimator_trainer import storage
from estimator_trainer.errors import UserError, plain_errors

__all__ = [
    "describe_job",
    "forget_deleted_writers",
    "histogram",
    "image",
    "last_batch_images",
    "markdown_table",
    "plain_text",
    "read_metrics",
    "scalar",
    "tag_of",
    "write_metrics",
    "write_summary",
    "write_text",
    "writer_for",
]

_SPARE_BYTES = 2**16
_MARKUP = re.compile(r"[\\`*\[\]|!#]|(?<![^\W_])_|_(?![^\W_])")


def scalar(tag: str, value: Any) -> tf.Tensor:
    """Adds a scalar summary to the default graph."""
    return _collected(tf.raw_ops.ScalarSummary(tags=tag, values=tf.cast(value, tf.float32)))


def histogram(tag: str, values: tf.Tensor) -> tf.Tensor:
    """Adds a histogram of the finite `values`. The others would abort the step."""
    values = tf.cast(values, tf.float32)
    finite = tf.where_v2(tf.is_finite(values), values, 0.0)
    return _collected(tf.raw_ops.HistogramSummary(tag=tag, values=finite))


def image(tag: str, images: tf.Tensor, max_outputs: int = 3) -> tf.Tensor:
    """Adds the first of a batch of [height, width, channels] images, as `tag/image/<i>`."""
    return _collected(tf.raw_ops.ImageSummary(tag=tag, tensor=images, max_images=max_outputs))


def last_batch_images(images: tf.Tensor, max_outputs: int = 3) -> tuple[tf.Tensor, tf.Operation]:
    """An entry for `eval_metric_ops` that shows the last batch's images as `<key>/<i>`."""
    kept = tf.Variable(
        tf.zeros([1, 1, 1, 1], images.dtype),
        trainable=False,
        collections=[tf.GraphKeys.LOCAL_VARIABLES],
        shape=tf.TensorShape(None),
        use_resource=True,
        name="last_images",
    )
    # Only the last batch pays for encoding.
    summary = tf.raw_ops.ImageSummary(tag="images", tensor=kept, max_images=max_outputs)
    return summary, tf.group(kept.assign(images[:max_outputs], read_value=False))


def tag_of(summary: tf.Tensor) -> str | None:
    """The tag of a scalar summary op; None for other kinds."""
    if summary.op.type != "ScalarSummary":
        return None
    tag = np.asarray(tf.get_static_value(summary.op.inputs[0]))
    return tf.compat.as_str_any(tag.item()) if tag.size == 1 else None


def plain_text(text: object) -> str:
    """Markdown that shows `text` as it is."""
    escaped = _MARKUP.sub(r"\\\g<0>", html.escape(str(text), quote=False))
    return " ".join(escaped.splitlines())


def markdown_table(values: Mapping[str, Any]) -> str:
    """A Markdown table of names and values, sorted by name."""
    rows = [f"| {plain_text(key)} | {plain_text(values[key])} |" for key in sorted(values)]
    return "\n".join(["| Key | Value |", "| :--- | :--- |", *rows])


def write_text(folder: str | os.PathLike[str], texts: Mapping[str, str], step: int = 0) -> None:
    """Writes Markdown `texts`, by tag, to the event file in `folder`."""
    metadata = tf.SummaryMetadata(plugin_data=tf.SummaryMetadata.PluginData(plugin_name="text"))
    values = [
        tf.Summary.Value(
            tag=tag, metadata=metadata, tensor=tf.make_tensor_proto(text.encode(errors="replace"))
        )
        for tag, text in texts.items()
    ]
    write_summary(folder, tf.Summary(value=values), step)


def describe_job(
    folder: str | os.PathLike[str],
    hparams: Mapping[str, Any],
    facts: Mapping[str, object],
    *,
    suffix: str = "",
) -> None:
    """Writes `hparams` as a table, and the command line and each of `facts` as plain text."""
    plain = {**facts, "command_line_args": " ".join(sys.argv)}
    texts = {"hparams": markdown_table(hparams), **{k: plain_text(v) for k, v in plain.items()}}
    write_text(folder, {f"{tag}{suffix}": text for tag, text in texts.items()})


def write_metrics(folder: str | os.PathLike[str], metrics: Mapping[str, Any], step: int) -> None:
    """Writes an evaluation's numbers, arrays and serialised summaries."""
    values = []
    for key, value in metrics.items():
        if isinstance(value, bytes):
            values += _retagged(key, value)
        elif isinstance(value, np.ndarray) and value.ndim and value.size:
            values.append(tf.Summary.Value(tag=key, tensor=tf.make_tensor_proto(value)))
        elif isinstance(value, int | float | np.integer | np.floating) and key != "global_step":
            values.append(tf.Summary.Value(tag=key, simple_value=float(value)))
    write_summary(folder, tf.Summary(value=values), step)


def write_summary(folder: str | os.PathLike[str], summary: tf.Summary, step: int) -> None:
    """Writes `summary` at once, so that TensorBoard shows it and a kill cannot lose it."""
    with plain_errors(os.fspath(folder)):
        # The writer's thread would meet a full disk with a traceback.
        if (local := storage.local_path(folder)) and local.is_dir():
            disk = shutil.disk_usage(local)
            if disk.total and disk.free < summary.ByteSize() + _SPARE_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        writer = writer_for(folder)
        writer.add_summary(summary, step)
        writer.flush()


def read_metrics(folder: str, pattern: str = "*.tfevents.*") -> dict[int, dict[str, float]]:
    """The scalars in the event files under `folder`, by step and tag, in the order of the steps."""
    metrics: dict[int, dict[str, float]] = {}
    files: list[str] = []
    with contextlib.suppress(tf.errors.NotFoundError):
        files = tf.io.gfile.glob(os.path.join(folder, pattern))
    for file in sorted(files):
        # A file that is being written may end in half a record.
        with contextlib.suppress(tf.errors.DataLossError):
            for event in tf.train.summary_iterator(file):
                for value in event.summary.value:
                    if value.HasField("simple_value"):
                        metrics.setdefault(event.step, {})[value.tag] = value.simple_value
    return dict(sorted(metrics.items()))


def writer_for(folder: str | os.PathLike[str]) -> tf.summary.FileWriter:
    """The writer for `folder` that TensorFlow's hooks use too. TensorBoard follows only one."""
    _forget_if_deleted(os.fspath(folder))
    # The cache stores the default graph in each new file, which takes seconds for a large one.
    with tf.Graph().as_default():
        try:
            return tf.summary.FileWriterCache.get(os.fspath(folder))
        except tf.errors.OpError as error:
            reason = error.message.splitlines()[0]
            raise UserError(f"Cannot write summaries to {folder}: {reason}") from None


def forget_deleted_writers() -> None:
    """Makes TensorFlow's hooks start a new event file wherever this process's has been deleted."""
    for folder in list(tf.summary.FileWriterCache._cache):
        _forget_if_deleted(folder)


def _forget_if_deleted(folder: str) -> None:
    # TensorFlow has no public way to drop one writer from its cache, or to ask for its file.
    cache = tf.summary.FileWriterCache
    with cache._lock:
        writer = cache._cache.get(folder)
        events = getattr(getattr(writer, "event_writer", None), "_ev_writer", None)
        if events and not storage.exists(events.FileName()):
            del cache._cache[folder]
            with contextlib.suppress(tf.errors.OpError):
                writer.close()


def _retagged(key: str, serialised: bytes) -> list[tf.Summary.Value]:
    try:
        values = list(tf.Summary.FromString(serialised).value)
    except DecodeError:
        return []
    for index, value in enumerate(values):
        value.tag = f"{key}/{index}"
    return values


def _collected(summary: tf.Tensor) -> tf.Tensor:
    """Of a strategy's replicas, only the first reports, as with TensorFlow's own summaries."""
    replica = tf.distribute.get_replica_context()
    if not (replica and tf.get_static_value(replica.replica_id_in_sync_group)):
        tf.add_to_collection(tf.GraphKeys.SUMMARIES, summary)
    return summary
