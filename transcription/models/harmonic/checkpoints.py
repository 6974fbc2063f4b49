"""Stored `harmonic` weights: their sizes, and the migration of the first network to today's.

The first network had no phase features, no outputs for key releases or pedal lifts, and a smaller
pedal branch. Its migration computes the same notes, and can then learn the rest.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_trainer import CheckpointArrays
from transcription.models.family import Family, Outputs
from transcription.models.harmonic import layout
from transcription.models.harmonic.defaults import migrate_hparams

Variables = Mapping[str, NDArray[Any]]

STORED_DILATIONS, STORED_CAUSAL = "harmonic/dilations", "harmonic/causal"

_FIRST_HEADS = ("onset", "frame", "offset", "velocity")
# Where the first network's migration takes its new outputs from.
_COPIED_HEADS = {"key": "frame", "release": "offset"}
_FIRST_OUTPUTS = {"frame_probs", "offset_probs", "pedal_probs"}
_STEM_TAPS, _PHASE_FEATURES = 9, 2 * layout.BANDS_PER_SEMITONE
_ALIVE = 0.1  # A ReLU whose input is exactly 0 would never learn.


def recognise(family: Family, checkpoint: str, preferred: bool) -> dict[str, Any] | None:
    """`FamilyGraph.recognise`, without TensorFlow."""
    arrays = CheckpointArrays(checkpoint)
    if "harmonic/stem/weights" not in arrays:
        return None
    found: dict[str, Any] = {
        "network_version": 1 if _is_first_network(arrays) else 2,
        "stem_channels": arrays.shapes["harmonic/stem/weights"][1],
        "channels": arrays.shapes["harmonic/harmonics/weights"][1],
        "stem_layers": sum(bool(re.fullmatch(r"harmonic/stem\d+/biases", name)) for name in arrays),
        "gated": "harmonic/block0/gate/weights" in arrays,
        "causal": STORED_CAUSAL in arrays,
    }
    if "harmonic/parts/biases" in arrays:  # Their names are only in run.json.
        count = arrays.shapes["harmonic/parts/biases"][0] // len(layout.PART_HEADS)
        found["parts"] = "+".join(f"part{number + 1}" for number in range(count))
    if STORED_DILATIONS in arrays:
        found["dilations"] = arrays[STORED_DILATIONS].tolist()
    return migrate_hparams(found)


def migrate_variables(stored: Variables) -> Variables:
    """Today's variables for a checkpoint's. Those of today's network are returned as they are."""
    if not _is_first_network(stored):
        return stored
    changed: dict[str, NDArray[Any]] = {}
    for name in stored:
        # Beside the network's own there may be an early exit's, and the frozen starting model's.
        if name.endswith("/heads/biases"):
            changed |= _migrated_outputs(stored, name.removesuffix("heads/biases"))
        elif name.endswith("/stem/weights"):
            taps = stored[name].reshape(_STEM_TAPS, -1, stored[name].shape[1])
            taps = np.pad(taps, ((0, 0), (0, _PHASE_FEATURES), (0, 0)))
            changed[name] = taps.reshape(-1, taps.shape[2])
    # The optimizer starts afresh on the variables that change: their slots are named after them.
    kept = {name: stored[name] for name in stored if name.rpartition("/")[0] not in changed}
    return kept | changed


def migrate_outputs(outputs: Outputs) -> Outputs:
    """Today's outputs for those of an export of the first network, in any format."""
    if "release_probs" in outputs or not outputs.keys() >= _FIRST_OUTPUTS:
        return outputs
    copies = {f"{new}_probs": outputs[f"{old}_probs"] for new, old in _COPIED_HEADS.items()}
    return {**outputs, **copies, "lift_probs": np.zeros_like(outputs["pedal_probs"])}


def _is_first_network(stored: Variables) -> bool:
    return len(stored.get("harmonic/heads/biases", ())) == len(_FIRST_HEADS)


def _migrated_outputs(stored: Variables, scope: str) -> dict[str, NDArray[np.float32]]:
    columns = [_FIRST_HEADS.index(_COPIED_HEADS.get(name, name)) for name in layout.HEADS]
    heads, head = stored[f"{scope}heads/weights"], stored[f"{scope}pedal/head/weights"]
    pedal_bias = stored[f"{scope}pedal/head/biases"][0] - _ALIVE * head.sum()
    migrated = {
        "heads/weights": heads[:, columns],
        "heads/biases": stored[f"{scope}heads/biases"][columns],
        "pedal/input/weights": np.pad(
            stored[f"{scope}pedal/input/weights"], ((0, len(heads)), (0, 0))
        ),
        "pedal/hidden2/weights": np.zeros((3 * len(head), len(head))),
        "pedal/hidden2/biases": np.full(len(head), _ALIVE),
        "pedal/head/weights": np.pad(head, ((0, 0), (0, 1))),
        "pedal/head/biases": np.array([pedal_bias, layout.PEDAL_HEADS["lift"]]),
    }
    return {scope + name: value.astype(np.float32) for name, value in migrated.items()}
