"""Checkpoints as files: which there are, which is the newest, and whether it is whole.

A checkpoint is known by its prefix, such as `run/model.ckpt-100`. Paths go through `tf.io.gfile`,
so a folder may be a URL.
"""

import contextlib
import functools
import os
import re
from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError
from estimator_trainer.logs import logger

__all__ = [
    "BASENAME",
    "checkpoint_files",
    "checkpoint_shapes",
    "checkpoint_step",
    "find_checkpoint",
    "is_whole",
    "last_kept_time",
    "latest_checkpoint",
    "list_checkpoints",
    "list_folder",
    "remove_drafts",
    "rotating_checkpoints",
]

BASENAME = "model.ckpt"

_SUFFIX = re.compile(r"\.(index|meta|data-\d{5}-of-\d{5})$")
_EVENTS = re.compile(r"events\.out\.tfevents\.(\d+)")
_DRAFT = re.compile(r"(model\.ckpt-\d+(_temp.*|\..*\.te?mp\w+)|(checkpoint|graph\.pbtxt)\.tmp\w+)")


def find_checkpoint(path: str | os.PathLike[str]) -> str:
    """The prefix of the whole checkpoint that a user means by `path`.

    That may be a prefix, any file of a checkpoint, a SavedModel, or a folder of checkpoints or
    its `checkpoint` file, which stand for the newest.
    """
    path = os.path.expanduser(os.fsdecode(path))
    if os.path.basename(path) == "checkpoint" and not _exists(path + ".index"):
        path = path if tf.io.gfile.isdir(path) else os.path.dirname(path) or "."
    if tf.io.gfile.isdir(path) and not _exists(path + ".index"):
        found = (
            latest_checkpoint(path)
            or _first_whole(path, _newest_first(_indexed(path)))
            or _first_whole(path, _indexed(os.path.join(path, "variables")))
        )
        if not found:
            raise UserError(f"There is no checkpoint in {path}. Train first, or name another.")
        return found
    _check_readable(path)
    prefix = _SUFFIX.sub("", path)
    if not checkpoint_files(prefix):
        raise UserError(f"There is no checkpoint at {path}. Name a checkpoint or its folder.")
    if not is_whole(prefix, report=False):
        raise UserError(f"The checkpoint {prefix} is incomplete or corrupt. Use an earlier one.")
    return prefix


def latest_checkpoint(folder: str | os.PathLike[str]) -> str | None:
    """The newest whole checkpoint of the run in `folder`, or None if it has saved none.

    Raises:
        UserError: It has saved some, and none is whole.
    """
    folder = os.fsdecode(folder)
    while True:
        prefixes = list_checkpoints(folder)
        if found := next(filter(is_whole, prefixes), None):
            return found
        # A trainer may have replaced all of them since they were listed.
        if prefixes == list_checkpoints(folder):
            return _first_whole(folder, prefixes)


def list_checkpoints(folder: str) -> list[str]:
    """The checkpoints of the run in `folder`, whole or not, the newest first.

    The `checkpoint` file is a guide only: it may be missing, hold the paths of a folder that has
    moved, or be one save behind because the trainer was killed.
    """
    _check_readable(folder)
    found = [p for p in _indexed(folder) if os.path.basename(p).startswith(BASENAME + "-")]
    named, listed = _stated(folder)
    if not named:
        return _newest_first(found)
    others = _newest_first({*found, *(p for p in listed if _exists(p + ".index"))} - {named})
    # A higher step that is older than the file was passed over on purpose, to roll the run back.
    stated_at = _fingerprint(os.path.join(folder, "checkpoint"))[0]
    unstated = [
        p
        for p in others
        if _number(p) > _number(named) and _fingerprint(p + ".index")[0] >= stated_at
    ]
    return [*unstated, named, *(p for p in others if p not in unstated)]


def rotating_checkpoints(newest: str) -> list[str]:
    """The checkpoints up to `newest` that later saves may delete, the oldest first.

    Those that the `checkpoint` file has stopped listing are the ones kept for good.
    """
    folder = os.path.dirname(newest)
    _, listed = _stated(folder)
    own = [p for p in listed if os.path.dirname(p) == folder and _number(p) < _number(newest)]
    return [*own, newest]


def last_kept_time(folder: str, rotating: Iterable[str], started: float) -> float:
    """When the last checkpoint that is kept for good was saved; with none, when the run began.

    Only the names of its event files tell that a run began before this trainer `started`.
    """
    oldest = min(map(_number, rotating), default=0)
    if kept := [prefix for prefix in _indexed(folder) if 0 <= _number(prefix) < oldest]:
        return max(_fingerprint(prefix + ".index")[0] for prefix in kept) / 1e9
    events = filter(None, map(_EVENTS.match, list_folder(folder)))
    return min([started, *(float(match[1]) for match in events)])


def is_whole(prefix: str, *, report: bool = True) -> bool:
    """Whether every tensor can be read and has the right checksum. Damage is logged once."""
    files = tuple((file, _fingerprint(file)) for file in checkpoint_files(prefix))
    whole = bool(files) and _reads_back(prefix, files)
    if not whole and report:
        _report(prefix, files)
    return whole


def checkpoint_files(prefix: str) -> list[str]:
    """The files of a checkpoint, its index last."""
    folder, base = os.path.split(prefix)
    names = [
        name
        for name in list_folder(folder or ".")
        if name.startswith(base) and _SUFFIX.fullmatch(name, len(base))
    ]
    return [os.path.join(folder, n) for n in sorted(names, key=lambda n: n.endswith(".index"))]


def checkpoint_shapes(prefix: str) -> dict[str, tuple[int, ...]]:
    """The shape of each variable in a checkpoint."""
    shapes = tf.train.NewCheckpointReader(prefix).get_variable_to_shape_map()
    return {name: tuple(shape) for name, shape in shapes.items()}


def checkpoint_step(prefix: str) -> int:
    """The global step stored in a checkpoint, or 0 if it has none."""
    reader = tf.train.NewCheckpointReader(prefix)
    return int(reader.get_tensor("global_step")) if reader.has_tensor("global_step") else 0


def remove_drafts(folder: str) -> None:
    """Deletes what an interrupted save left behind."""
    for name in list_folder(folder):
        if _DRAFT.fullmatch(name):
            path = os.path.join(folder, name)
            with contextlib.suppress(tf.errors.OpError):
                (tf.io.gfile.rmtree if tf.io.gfile.isdir(path) else tf.io.gfile.remove)(path)


def list_folder(folder: str) -> list[str]:
    """The names in `folder`; none if it is missing."""
    try:
        return sorted(name.rstrip("/") for name in tf.io.gfile.listdir(folder))
    except tf.errors.NotFoundError:
        return []


def _check_readable(path: str) -> None:
    if re.search(r"\[.+\]", path):
        raise UserError(
            f"TensorFlow takes the brackets in {path} for a pattern, and cannot read checkpoints "
            "there. Rename the folder, or use a symbolic link to it."
        )


def _first_whole(folder: str, prefixes: list[str]) -> str | None:
    found = next(filter(is_whole, prefixes), None)
    if prefixes and not found:
        raise UserError(
            f"Every checkpoint in {folder} is missing, incomplete or corrupt. Restore one from a "
            "backup, or empty the folder to start again."
        )
    return found


@functools.lru_cache(maxsize=64)
def _reads_back(prefix: str, files: Any) -> bool:
    del files  # Only a key for the cache.
    try:
        reader = tf.train.NewCheckpointReader(prefix)
        for name, dtype in reader.get_variable_to_dtype_map().items():
            if dtype != tf.variant:
                reader.get_tensor(name)
    except (tf.errors.OpError, IndexError, RuntimeError, ValueError):
        return False
    return True


@functools.lru_cache(maxsize=64)
def _report(prefix: str, files: Any) -> None:
    problem = "incomplete or corrupt" if files else "gone"
    logger().warning("The checkpoint %s is %s, so it is skipped.", prefix, problem)


def _fingerprint(path: str) -> tuple[int, int]:
    """Modification time and size. gfile rounds the time of a local file to whole seconds."""
    try:
        if "://" in path:
            remote = tf.io.gfile.stat(path)
            return remote.mtime_nsec, remote.length
        local = os.stat(path)
        return local.st_mtime_ns, local.st_size
    except (OSError, tf.errors.NotFoundError):
        return 0, 0


def _indexed(folder: str) -> list[str]:
    names = [name for name in list_folder(folder) if name.endswith(".index")]
    return [os.path.join(folder, name.removesuffix(".index")) for name in names]


def _stated(folder: str) -> tuple[str | None, list[str]]:
    """The current checkpoint and all of them, according to the `checkpoint` file."""
    try:
        state = tf.train.get_checkpoint_state(folder)
    except ValueError:
        state = None
    if not state:
        return None, []
    listed = [_beside(folder, path) for path in state.all_model_checkpoint_paths]
    return _beside(folder, state.model_checkpoint_path), listed


def _beside(folder: str, prefix: str) -> str:
    local = os.path.join(folder, re.split(r"[/\\]", prefix)[-1])
    return prefix if _exists(prefix + ".index") and not _exists(local + ".index") else local


def _newest_first(prefixes: Iterable[str]) -> list[str]:
    return sorted(prefixes, key=lambda prefix: (_number(prefix), prefix), reverse=True)


def _number(prefix: str) -> int:
    digits = prefix.rpartition("-")[2]
    return int(digits) if digits.isdecimal() else -1


def _exists(path: str) -> bool:
    return tf.io.gfile.exists(path)
