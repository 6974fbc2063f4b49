"""`harmonic` without TensorFlow: its features, chunks and decoder."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from estimator_trainer import HParams
from transcription.models.chunks import Chunking
from transcription.models.family import Family, Outputs
from transcription.models.harmonic import decoding, layout
from transcription.models.harmonic.checkpoints import migrate_outputs
from transcription.models.harmonic.defaults import (
    NETWORK_HPARAMS,
    PEDAL_DILATIONS,
    check_hparams,
    part_names,
)
from transcription.models.harmonic.featurizer import HarmonicFeaturizer
from transcription.models.harmonic.live import HarmonicLiveInput
from transcription.models.harmonic.magnitudes import magnitudes
from transcription.models.harmonic.touch import even_touch
from transcription.models.harmonic.waveform import FRAMES_PER_SEC, HOP_SAMPLES, MARGIN_ROWS
from transcription.notes import Notes

__all__ = ["Harmonic"]

_CHUNK_FRAMES = 448  # Longer ones outgrow the cache, and are slower.
_CHUNK_REACHES = 10  # But the context must not be much of the work.
_STEM_REACH = 1


class Harmonic(Family):
    frames_per_second = FRAMES_PER_SEC
    finds_key_releases = True
    fixed_hparams = NETWORK_HPARAMS

    def __init__(self, hparams: HParams) -> None:
        super().__init__(hparams)
        check_hparams(hparams)
        self.parts = part_names(hparams)
        part_outputs = (f"{head}_probs" for head in layout.part_heads(len(self.parts)))
        self.output_names = (*decoding.OUTPUT_NAMES, *part_outputs)

    def featurizer(self, training: bool = False) -> HarmonicFeaturizer:
        return HarmonicFeaturizer(self.hparams, training)

    def chunking(self) -> Chunking:
        """The context is every row that can change a frame's outputs."""
        hp = self.hparams
        spread = sum([*layout.stem_dilations(hp.stem_layers), *hp.dilations, *PEDAL_DILATIONS])
        reach = _STEM_REACH + (
            layout.LOOK_BACK_ROWS + 2 * spread if hp.causal else MARGIN_ROWS + spread
        )
        return Chunking(max(_CHUNK_FRAMES, _CHUNK_REACHES * reach), reach)

    def onnx_inputs(self, spec: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        cents = np.array(spec[0, HOP_SAMPLES])
        return {"cents": cents, **magnitudes(spec, self.hparams.causal)}

    def live_input(self, tuning_hz: float | None) -> HarmonicLiveInput:
        return HarmonicLiveInput(tuning_hz or self.hparams.tuning_hz)

    def decode(self, blocks: Iterable[Outputs]) -> Notes:
        hp = self.hparams
        thresholds = decoding.Thresholds(
            onset=hp.predict_onset_threshold,
            frame=hp.predict_frame_threshold,
            offset=hp.predict_offset_threshold,
            pedal=hp.predict_pedal_threshold,
            key=hp.predict_key_threshold,
            release=hp.predict_release_threshold,
            lift=hp.predict_lift_threshold,
        )
        parts = self.parts if hp.predict_parts else ()
        blocks = map(migrate_outputs, blocks)
        notes = decoding.decode(blocks, thresholds, hp.predict_end_delay_ms / 1000, parts)
        notes = even_touch(notes, hp.predict_velocity_smoothing)
        return notes if hp.apply_sustain else notes.at_key_releases()
