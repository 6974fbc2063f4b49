"""`harmonic` without TensorFlow: its features, chunks and decoder."""

from __future__ import annotations

from collections.abc import Iterable

from estimator_trainer import HParams
from transcription.models.chunks import Chunking
from transcription.models.family import Family, Outputs
from transcription.models.harmonic import decoding
from transcription.models.harmonic.defaults import NETWORK_HPARAMS, PEDAL_DILATIONS, check_hparams
from transcription.models.harmonic.featurizer import HarmonicFeaturizer
from transcription.models.harmonic.waveform import FRAMES_PER_SEC, MARGIN_ROWS
from transcription.notes import Notes

__all__ = ["Harmonic"]

_CHUNK_FRAMES = 256  # Longer ones take more memory and are hardly faster.
_STEM_REACH = 1


class Harmonic(Family):
    output_names = decoding.OUTPUT_NAMES
    frames_per_second = FRAMES_PER_SEC
    fixed_hparams = NETWORK_HPARAMS

    def __init__(self, hparams: HParams) -> None:
        super().__init__(hparams)
        check_hparams(hparams)

    def featurizer(self, training: bool = False) -> HarmonicFeaturizer:
        return HarmonicFeaturizer(self.hparams)

    def chunking(self) -> Chunking:
        """The context is every row that can change a frame's outputs."""
        reach = MARGIN_ROWS + _STEM_REACH + sum(self.hparams.dilations) + sum(PEDAL_DILATIONS)
        return Chunking(_CHUNK_FRAMES, reach)

    def decode(self, blocks: Iterable[Outputs]) -> Notes:
        hp = self.hparams
        thresholds = decoding.Thresholds(
            onset=hp.predict_onset_threshold,
            frame=hp.predict_frame_threshold,
            offset=hp.predict_offset_threshold,
            pedal=hp.predict_pedal_threshold,
        )
        return decoding.decode(blocks, thresholds, hp.apply_sustain)
