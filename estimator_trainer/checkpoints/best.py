"""A copy of a checkpoint that the trainer's clean-up cannot reach."""

import os

import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.files import checkpoint_files, list_folder

__all__ = ["copy_checkpoint", "keep_only"]


def copy_checkpoint(prefix: str, folder: str) -> str:
    """Copies a checkpoint and the JSON files beside it into `folder`, and returns the copy.

    Each file appears whole, and the index last, so a copy cut short is no checkpoint.
    """
    source = os.path.dirname(prefix) or "."
    side_files = [os.path.join(source, n) for n in list_folder(source) if n.endswith(".json")]
    tf.io.gfile.makedirs(folder)
    draft = os.path.join(folder, "copy.tmp")
    for path in [*side_files, *checkpoint_files(prefix)]:
        tf.io.gfile.copy(path, draft, overwrite=True)
        tf.io.gfile.rename(draft, os.path.join(folder, os.path.basename(path)), overwrite=True)
    return os.path.join(folder, os.path.basename(prefix))


def keep_only(prefix: str) -> None:
    """Makes `prefix` the current checkpoint of its folder, and deletes the one before."""
    folder, name = os.path.split(prefix)
    state = tf.train.get_checkpoint_state(folder)
    text = f'model_checkpoint_path: "{name}"\nall_model_checkpoint_paths: "{name}"\n'
    draft = os.path.join(folder, "copy.tmp")
    with tf.io.gfile.GFile(draft, "w") as file:
        file.write(text)
    tf.io.gfile.rename(draft, os.path.join(folder, "checkpoint"), overwrite=True)
    earlier = os.path.basename(state.model_checkpoint_path) if state else name
    if earlier != name:
        for path in reversed(checkpoint_files(os.path.join(folder, earlier))):
            tf.io.gfile.remove(path)
