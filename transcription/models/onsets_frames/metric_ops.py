"""Which of the originals' `metrics/*` each generation reports."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from transcription.data.input_fn import Features
from transcription.data.stored import decode_notes
from transcription.metrics import streaming
from transcription.models.graph import Tensors
from transcription.models.onsets_frames.family import OnsetsFrames
from transcription.notes import MIN_PITCH, NUM_KEYS


def metric_ops(
    family: OnsetsFrames, outputs: Tensors, features: Features, labels: Tensors
) -> streaming.MetricOps:
    """What the generation's evaluation reports."""
    if family.generation.trainer == "slim":
        # 2018 took column numbers for pitches, and then dropped the "pitches" below the keyboard.
        skipped_keys = 0 if family.generation.has_offsets else MIN_PITCH
        return streaming.roll_metric_ops(
            labels["frames"],
            outputs["frame_probs"],
            features.length,
            frames_per_sec=family.frames_per_second,
            lowest_pitch=MIN_PITCH + skipped_keys,
            min_duration_ms=family.hparams.min_duration_ms,
            onset_labels=labels["onsets"],
            onset_probs=outputs["onset_probs"],
        )

    def measure(notes: bytes, frame_labels: NDArray[np.float32], *arrays: Any) -> dict[str, float]:
        estimate = family.decode([dict(zip(family.output_names, arrays, strict=True))])
        return family.piece_metrics(decode_notes(notes), estimate, {"frames": frame_labels})

    nothing = family.decode([])
    silence = {"frames": np.zeros((1, NUM_KEYS), np.float32)}
    names = list(family.piece_metrics(nothing, nothing, silence))
    tensors = [features.notes, labels["frames"], *(outputs[name] for name in family.output_names)]
    return streaming.mean_ops(measure, tensors, names)
