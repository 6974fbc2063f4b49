"""Copies of a checkpoint, which the trainer's clean-up cannot reach."""

import os
import shutil

from estimator_trainer import storage
from estimator_trainer.checkpoints.files import (
    checkpoint_files,
    read_state,
    remove_checkpoint,
    write_state,
)
from estimator_trainer.writing import atomic_write

__all__ = ["copy_checkpoint", "keep_only"]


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
