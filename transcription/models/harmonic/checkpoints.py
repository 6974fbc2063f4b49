"""Reading a `harmonic` checkpoint's sizes from its variables."""

from __future__ import annotations

from typing import Any

from estimator_trainer import CheckpointArrays
from transcription.models.harmonic.family import Harmonic
from transcription.models.harmonic.layout import HEADS

__all__ = ["STORED_DILATIONS", "recognise"]

STORED_DILATIONS = "harmonic/dilations"


def recognise(family: Harmonic, checkpoint: str, preferred: bool) -> dict[str, Any] | None:
    """`FamilyGraph.recognise`, without TensorFlow."""
    arrays = CheckpointArrays(checkpoint)
    shapes = arrays.shapes
    if "harmonic/stem/weights" not in shapes:
        return None
    found: dict[str, Any] = {
        "network_version": 1 if shapes["harmonic/heads/biases"][0] == len(HEADS[1]) else 2,
        "stem_channels": shapes["harmonic/stem/weights"][1],
        "channels": shapes["harmonic/harmonics/weights"][1],
    }
    if STORED_DILATIONS in shapes:
        found["dilations"] = arrays.read(STORED_DILATIONS).tolist()
    return found
