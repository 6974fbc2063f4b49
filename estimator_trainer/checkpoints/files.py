"""Checkpoints as files: which there are, which is the newest, and whether it is whole.

A checkpoint is known by its prefix, such as `run/model.ckpt-100`. A folder may be a URL. Only
reading a checkpoint's variables imports TensorFlow.
"""

import contextlib
import functools
import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf import text_encoding

from estimator_trainer import storage
from estimator_trainer.checkpoints.reader import matches_checksums
from estimator_trainer.errors import UserError
from estimator_trainer.logs import logger
from estimator_trainer.storage import Place, exists, list_folder
from estimator_trainer.writing import atomic_write

BASENAME = "model.ckpt"

_STATE_FILE = "checkpoint"
_STATE_LINE = re.compile(r"""^\s*(all_)?model_checkpoint_paths?\s*:\s*["'](.+)["']\s*$""", re.M)
_SUFFIX = re.compile(r"\.(index|meta|data-\d{5}-of-\d{5})$")
_EVENTS = re.compile(r"events\.out\.tfevents\.(\d+)")
_DRAFT = re.compile(r"(model\.ckpt-\d+(_temp.*|\..*\.te?mp\w+)|(checkpoint|graph\.pbtxt)\.tmp\w+)")


def find_checkpoint(path: Place) -> str:
    """The prefix of the whole checkpoint that a user means.

    Args:
        path: A prefix, any file of a checkpoint, or a SavedModel. A folder of checkpoints and its
            `checkpoint` file stand for the newest.

    Raises:
        UserError: There is none, or it is damaged.
    """
    path = os.path.expanduser(os.fsdecode(path))
    is_prefix = exists(path + ".index")
    if os.path.basename(path) == _STATE_FILE and not (is_prefix or storage.is_folder(path)):
        path = os.path.dirname(path) or "."
    if storage.is_folder(path) and not is_prefix:
        found = (
            latest_checkpoint(path)
            or _first_whole(path, _newest_first(_indexed(path)))
            or _first_whole(path, _indexed(os.path.join(path, "variables")))
        )
        if not found:
            raise UserError(f"There is no checkpoint in {path}. Train first, or name another.")
        return found
    check_readable_name(path)
    prefix = _SUFFIX.sub("", path)
    if not checkpoint_files(prefix):
        raise UserError(f"There is no checkpoint at {path}. Name a checkpoint or its folder.")
    if not is_whole(prefix, report=False):
        raise UserError(f"The checkpoint {prefix} is incomplete or corrupt. Use an earlier one.")
    return prefix


def latest_checkpoint(folder: Place) -> str | None:
    """The newest whole checkpoint of the run in `folder`, or None if it has saved none.

    Raises:
        UserError: It has saved some, and none is whole, or one may not be read.
    """
    folder = os.fsdecode(folder)
    while True:
        prefixes = list_checkpoints(folder)
        if found := next(filter(is_whole, prefixes), None):
            return found
        # A trainer may have replaced all of them since they were listed.
        if prefixes == list_checkpoints(folder):
            return _first_whole(folder, prefixes)


def holds_checkpoint(folder: Place) -> bool:
    """Whether a checkpoint has been saved in `folder`, whole or not."""
    return bool(_indexed(os.fspath(folder)))


def list_checkpoints(folder: str) -> list[str]:
    """The checkpoints of the run in `folder`, whole or not, the newest first.

    The `checkpoint` file is a guide only: it may be missing, hold the paths of a folder that has
    moved, or be one save behind because the trainer was killed.
    """
    check_readable_name(folder)
    found = [p for p in _indexed(folder) if os.path.basename(p).startswith(BASENAME + "-")]
    current, listed = read_state(folder)
    if not current:
        return _newest_first(found)
    present = {*found, *(prefix for prefix in listed if exists(prefix + ".index"))}
    others = _newest_first(present - {current})
    # A higher step that is older than the file was passed over on purpose, to roll the run back.
    stated_at, _ = storage.modified_and_size(os.path.join(folder, _STATE_FILE))
    saved_since = [
        prefix
        for prefix in others
        if number_of(prefix) > number_of(current) and saved_time(prefix) >= stated_at / 1e9
    ]
    return [*saved_since, current, *(prefix for prefix in others if prefix not in saved_since)]


def rotating_checkpoints(newest: str) -> list[str]:
    """The checkpoints up to `newest` that later saves may delete, the oldest first.

    Those that the `checkpoint` file has stopped listing are the permanent ones.
    """
    folder = os.path.dirname(newest)
    _, listed = read_state(folder)
    own = [prefix for prefix in listed if os.path.dirname(prefix) == folder]
    return [*(prefix for prefix in own if number_of(prefix) < number_of(newest)), newest]


def last_kept_time(folder: str, rotating: Iterable[str], started: float) -> float:
    """When the last permanent checkpoint was saved; with none, when the run began.

    Only the names of its event files tell that a run began before this trainer `started`.
    """
    oldest = min(map(number_of, rotating), default=0)
    if kept := [prefix for prefix in _indexed(folder) if 0 <= number_of(prefix) < oldest]:
        return max(map(saved_time, kept))
    events = filter(None, map(_EVENTS.match, list_folder(folder)))
    return min([started, *(float(match[1]) for match in events)])


def read_state(folder: str) -> tuple[str | None, list[str]]:
    """The current checkpoint and all of them, according to the `checkpoint` file."""
    state_file = os.path.join(folder, _STATE_FILE)
    text = b"" if storage.is_folder(state_file) else _read(state_file) or b""
    current, listed = None, []
    for is_listed, escaped in _STATE_LINE.findall(text.decode(errors="replace")):
        with contextlib.suppress(ValueError):
            prefix = _beside(folder, os.fsdecode(text_encoding.CUnescape(escaped)))
            if is_listed:
                listed.append(prefix)
            else:
                current = prefix
    return current, listed if current else []


def write_state(prefixes: Sequence[str]) -> None:
    """Lists these checkpoints of one folder in its `checkpoint` file. The last is the current."""
    names = [text_encoding.CEscape(os.fsencode(os.path.basename(p)), False) for p in prefixes]
    lines = [f'model_checkpoint_path: "{names[-1]}"\n']
    lines += [f'all_model_checkpoint_paths: "{name}"\n' for name in names]
    state_file = os.path.join(os.path.dirname(prefixes[-1]), _STATE_FILE)
    with atomic_write(state_file, announce=False) as file:
        file.write("".join(lines).encode())


def is_whole(prefix: str, *, report: bool = True) -> bool:
    """Whether every tensor is there and has the right checksum. Damage is logged once.

    Raises:
        UserError: A file may not be read. To call it damaged would get it overwritten.
    """
    files = tuple((file, storage.modified_and_size(file)) for file in checkpoint_files(prefix))
    try:
        whole = _matches_checksums(prefix, _read(prefix + ".index") or b"", files)
    except PermissionError as error:
        raise _unreadable(error) from None
    if not whole and report:
        _report(prefix, files)
    return whole


def weights_digest(prefix: str) -> str:
    """Tells one checkpoint's contents from another's: the index has every tensor's checksum."""
    return hashlib.sha256(_read(prefix + ".index") or b"").hexdigest()


def saved_time(prefix: str) -> float:
    """When a checkpoint was saved, in the seconds of `time.time`."""
    return storage.modified_and_size(prefix + ".index")[0] / 1e9


def number_of(prefix: str) -> int:
    """The step in a checkpoint's name, or -1 if that has none."""
    digits = prefix.rpartition("-")[2]
    return int(digits) if digits.isdecimal() else -1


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
    """The shape of each variable in the checkpoint with this `prefix`."""
    shapes = _reader(prefix).get_variable_to_shape_map()
    return {name: tuple(shape) for name, shape in shapes.items()}


def checkpoint_step(prefix: str) -> int:
    """The global step stored in the checkpoint with this `prefix`, or 0 if it has none."""
    reader = _reader(prefix)
    # The second is where `model_to_estimator` keeps it.
    for key in "global_step", "estimator_global_step/.ATTRIBUTES/VARIABLE_VALUE":
        if reader.has_tensor(key):
            return int(reader.get_tensor(key))
    return 0


def remove_checkpoint(prefix: str) -> None:
    """Deletes the index first, so that what a kill leaves is no checkpoint."""
    for file in reversed(checkpoint_files(prefix)):
        storage.remove(file)


def remove_drafts(folder: str) -> None:
    """Deletes what an interrupted save left behind."""
    for name in filter(_DRAFT.fullmatch, list_folder(folder)):
        with contextlib.suppress(OSError):
            storage.remove(os.path.join(folder, name))


def check_readable_name(path: str) -> None:
    """Refuses a path in which TensorFlow cannot find a checkpoint."""
    if re.search(r"\[.+\]", path):
        culprit = "brackets"
    elif "\\" in path and os.sep != "\\":
        culprit = "backslash"
    else:
        return
    raise UserError(
        f"TensorFlow takes the {culprit} in {path} for part of a pattern, and cannot read "
        "checkpoints there. Rename the folder, or use a symbolic link to it."
    )


def _reader(prefix: str) -> Any:
    import tensorflow.compat.v1 as tf

    return tf.train.NewCheckpointReader(prefix)


def _read(file: str) -> bytes | None:
    try:
        return storage.read_bytes(file)
    except PermissionError as error:
        raise _unreadable(error) from None


def _unreadable(error: PermissionError) -> UserError:
    return UserError(f"Cannot read {error.filename}: {error.strerror}. Get the right to read it.")


def _first_whole(folder: str, prefixes: list[str]) -> str | None:
    found = next(filter(is_whole, prefixes), None)
    if prefixes and not found:
        raise UserError(
            f"Every checkpoint in {folder} is missing, incomplete or corrupt. Restore one from a "
            "backup, or empty the folder to start again."
        )
    return found


@functools.lru_cache(maxsize=16)
def _matches_checksums(prefix: str, index: bytes, files: object) -> bool:
    del files  # Only a key for the cache.
    return matches_checksums(prefix, index)


@functools.lru_cache(maxsize=64)
def _report(prefix: str, files: object) -> None:
    problem = "incomplete or corrupt" if files else "gone"
    logger().warning("The checkpoint %s is %s, so it is skipped.", prefix, problem)


def _indexed(folder: str) -> list[str]:
    names = [name for name in list_folder(folder) if name.endswith(".index")]
    return [os.path.join(folder, name.removesuffix(".index")) for name in names]


def _beside(folder: str, stated: str) -> str:
    """The checkpoint of that name in `folder`, unless only the `stated` place has one."""
    local = os.path.join(folder, re.split(r"[/\\]", stated)[-1])
    elsewhere = stated if "://" in stated else os.path.join(folder, stated)
    return elsewhere if not exists(local + ".index") and exists(elsewhere + ".index") else local


def _newest_first(prefixes: Iterable[str]) -> list[str]:
    return sorted(prefixes, key=lambda prefix: (number_of(prefix), prefix), reverse=True)


def copy_checkpoint(prefix: str, folder: str) -> str:
    """Copies a checkpoint and the JSON files beside it into `folder`, and returns the copy.

    Each file appears whole, and the index last, so a copy cut short is no checkpoint.
    """
    source = os.path.dirname(prefix) or "."
    side_names = [name for name in storage.list_folder(source) if name.endswith(".json")]
    for path in [*(os.path.join(source, name) for name in side_names), *checkpoint_files(prefix)]:
        target = os.path.join(folder, os.path.basename(path))
        with storage.opened(path) as reader, atomic_write(target, announce=False) as writer:
            shutil.copyfileobj(reader, writer, 2**20)
    return os.path.join(folder, os.path.basename(prefix))


def keep_only(prefix: str) -> None:
    """Makes `prefix` the current checkpoint of its folder, and deletes the one before."""
    folder, name = os.path.split(prefix)
    earlier, _ = read_state(folder)
    write_state([prefix])
    if earlier and os.path.basename(earlier) != name:
        remove_checkpoint(os.path.join(folder, os.path.basename(earlier)))
