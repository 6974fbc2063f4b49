"""Which of the originals' `metrics/*` each generation reports."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from transcription import metrics
from transcription.data.stored import decode_notes
from transcription.metrics import streaming
from transcription.models.family import Tensors
from transcription.models.onsets_frames.drum_maps import HIT_NAMES
from transcription.notes import MIN_PITCH, NUM_KEYS, Notes

if TYPE_CHECKING:
    from transcription.data.input_fn import Features
    from transcription.models.onsets_frames.family import OnsetsFrames

__all__ = ["metric_ops", "piece_metrics"]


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
        return piece_metrics(family, decode_notes(notes), estimate, frame_labels)

    nothing = family.decode([])
    names = list(piece_metrics(family, nothing, nothing, np.zeros((1, NUM_KEYS), np.float32)))
    tensors = [features.notes, labels["frames"], *(outputs[name] for name in family.output_names)]
    return streaming.mean_ops(measure, tensors, names)


def piece_metrics(
    family: OnsetsFrames, reference: Notes, estimate: Notes, frame_labels: NDArray[np.float32]
) -> dict[str, float]:
    """What the generation's infer command reports of one piece, under its tags."""
    if family.is_drum:
        return metrics.drum_metrics(reference, estimate, HIT_NAMES)
    rate = family.frames_per_second
    if family.generation.trainer == "estimator":
        return metrics.metrics_2022(reference, estimate, frame_labels, rate)
    figures = metrics.infer_metrics_2018(reference, estimate, frame_labels, rate)
    return {f"metrics/{name}": value for name, value in figures.items()}
