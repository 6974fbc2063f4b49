"""A trained network with other blocks or parts, which keeps its training.

    python -m transcription.models.harmonic.resizing SOURCE FOLDER [HPARAMS]

A larger network starts by computing what the source did. One of `early_blocks` blocks is the
source's early exit. With the same size, the weights are copied without the optimizer's state.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from estimator_trainer import CheckpointArrays
from estimator_trainer.errors import UserError
from transcription.models.harmonic.checkpoints import migrate_variables
from transcription.models.harmonic.graph import store_layout
from transcription.models.harmonic.network import EARLY, network
from transcription.models.harmonic.waveform import ROW_SIZE
from transcription.models.runs import Model, load_model

__all__ = ["resize"]

_KEPT = ("channels", "stem_channels", "stem_layers", "gated", "causal")


def resize(source: Model, folder: Path, changes: str = "") -> None:
    """Writes `source` to `folder` as a checkpoint and its record, with `changes` to its hparams."""
    resized = Model(source.config, source.config.hparams())
    resized.hparams.override_from_dict(source.hparams.values()).parse(changes)
    resized.family()  # Checks the hparams.
    if any(resized.hparams.get(name) != source.hparams.get(name) for name in _KEPT):
        raise UserError(f"A trained network keeps its {', '.join(_KEPT)}.")
    takes_exit = len(resized.hparams.dilations) == source.hparams.early_blocks
    trained = migrate_variables(CheckpointArrays(str(source.checkpoint)))
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        with tf.variable_scope("harmonic", use_resource=True):
            network(tf.placeholder(tf.float32, [None, None, ROW_SIZE]), resized.hparams, True)
        tf.train.create_global_step()
        store_layout(resized.hparams)
        session.run(tf.global_variables_initializer())
        changed = []
        for variable in tf.trainable_variables():
            name = variable.op.name
            final = name.replace(f"/{EARLY}/", "/")
            early = final.replace("/", f"/{EARLY}/", 1)
            found = next((x for x in (early if takes_exit else name, final) if x in trained), None)
            if "/parts/" in name and resized.hparams.parts != source.hparams.parts:
                continue
            if found:
                value = _with_rows(trained[found], variable.shape[0], source.hparams.channels)
                changed.append(variable.assign(value))
            elif name.endswith("/output/weights"):  # A new block adds nothing at first.
                changed.append(variable.assign(tf.zeros_like(variable)))
        session.run(changed)
        folder.mkdir(parents=True, exist_ok=True)
        tf.train.Saver().save(
            session, str(folder / "model.ckpt"), 0, write_meta_graph=False, write_state=False
        )
    resized.record().write(str(folder))


def _with_rows(weights: NDArray[Any], rows: int, channels: int) -> NDArray[Any]:
    """The pedal's first layer has rows for each block's summary, then `channels` for the last."""
    if len(weights) == rows:
        return weights
    summaries = np.pad(weights[:-channels], ((0, rows), (0, 0)))[: rows - channels]
    return np.concatenate([summaries, weights[-channels:]])


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    try:
        resize(load_model(checkpoint_path=sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
    except UserError as error:
        sys.exit(f"error: {error}")
