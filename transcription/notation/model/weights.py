"""The model's hparams, and finding its weights."""

from __future__ import annotations

from pathlib import Path

import estimator_trainer as et
from estimator_trainer.storage import Place

TASK_NAME = "notation"
BUNDLED = "bundled"
BUNDLED_FOLDER = Path(__file__).resolve().parents[2] / "bundled" / "notation"
#: The hparams that the weights depend on.
FIXED = ("note_units", "width", "layers", "units", "head_units")


def default_hparams() -> et.HParams:
    return et.HParams(
        note_units=56,  # Of the notes' LSTM, in each direction.
        width=176,  # Of a chord's features between the layers.
        layers=3,  # Of the chords' LSTMs.
        units=96,  # Of each of those, in each direction.
        head_units=128,  # Of the hidden layers for a note's outputs and for the tempogram.
        batch_size=20,
        passage_chords=160,
        source_weights=[1.0],  # How often each part of --data is drawn. One number is equally.
        transcribed_share=0.3,  # Of passages that get a transcriber's errors.
        learning_rate=0.005,
        weight_decay=0.08,
        dropout=0.125,
        clip_norm=2.0,
    )


def find_weights(model: Place | None) -> et.Trained:
    """The checkpoint of a run, a folder or a prefix. `None` and `bundled` are the bundled one."""
    place = BUNDLED_FOLDER if model is None or model == BUNDLED else model
    return et.Run(TASK_NAME, place).checkpoint_at(place)
