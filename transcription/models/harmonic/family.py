"""`harmonic` without TensorFlow: its featurizer, chunks and decoder.

The cache holds waveforms, so that augmentation can work on real sound.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from estimator_trainer import HParams
from estimator_trainer.audio.sources import AudioSource
from transcription.data.featurizer import LabelledFrames, Shapes
from transcription.data.rows import Blocks, Rows
from transcription.data.stored import Stored
from transcription.models.chunks import Chunking, Streaming
from transcription.models.family import Family, Outputs
from transcription.models.harmonic import decoding, layout
from transcription.models.harmonic.checkpoints import migrate_outputs
from transcription.models.harmonic.decoding import smooth_velocities
from transcription.models.harmonic.defaults import (
    NETWORK_HPARAMS,
    PEDAL_DILATIONS,
    check_hparams,
    part_names,
)
from transcription.models.harmonic.labels import draw_labels, label_shapes, playing_of
from transcription.models.harmonic.layout import magnitudes
from transcription.models.harmonic.waveform import (
    FRAMES_PER_SEC,
    HOP_SAMPLES,
    MARGIN_ROWS,
    ROW_SIZE,
    HarmonicLiveInput,
    cents_of,
    estimate_cents,
    hertz_of,
    levelled_rows,
    rounded_to_float16,
    stored_cents,
    with_tuning,
)
from transcription.notes import Notes
from transcription.sources.piece import Piece

_CHUNK_FRAMES = 448  # Longer ones outgrow the cache, and are slower.
_CHUNK_REACHES = 10  # But the context must not be much of the work.
# A chunk, where states make context needless. With the frame before, it fills whole SIMD vectors.
_STREAMED_FRAMES = 191
_LAG_PER_STEP = 16
_STEM_REACH = 1

_log = logging.getLogger(__name__)


class Harmonic(Family):
    frames_per_second = FRAMES_PER_SEC
    finds_key_releases = True
    onnx_setting = "cents"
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
        spread = self._spread()
        reach = _STEM_REACH + (
            layout.LOOK_BACK_ROWS + 2 * spread if self.hparams.causal else MARGIN_ROWS + spread
        )
        return Chunking(max(_CHUNK_FRAMES, _CHUNK_REACHES * reach), reach)

    def look_ahead_frames(self) -> int:
        return _STEM_REACH if self.hparams.causal else super().look_ahead_frames()

    def streaming(self, has_states: bool) -> Streaming:
        if not has_states:
            return super().streaming(has_states)
        rows_ahead = layout.rows_ahead(max(layout.WINDOW_SAMPLES), self.hparams.causal) - 1
        lag = _STEM_REACH + (0 if self.hparams.causal else self._spread())
        chunking = Chunking(max(_STREAMED_FRAMES, lag + 1), layout.LOOK_BACK_ROWS)
        # A few frames more are nothing beside a long lag, and save much of the work.
        return Streaming(chunking, rows_ahead, lag, fewest_frames=1 + lag // _LAG_PER_STEP)

    def _spread(self) -> int:
        hp = self.hparams
        return sum([*layout.stem_dilations(hp.stem_layers), *hp.dilations, *PEDAL_DILATIONS])

    def onnx_inputs(
        self, spec: NDArray[np.float32], frames: slice = slice(None)
    ) -> dict[str, NDArray[np.float32]]:
        cents = np.array(spec[0, HOP_SAMPLES])
        return {"cents": cents, **magnitudes(spec, self.hparams.causal, frames)}

    def migrate_outputs(self, outputs: Outputs) -> Outputs:
        return migrate_outputs(outputs)

    def live_input(self, tuning_hz: float | None) -> HarmonicLiveInput:
        return HarmonicLiveInput(tuning_hz or self.hparams.tuning_hz)

    def live_decoder(self) -> decoding.HarmonicLiveDecoder:
        hp = self.hparams
        return decoding.HarmonicLiveDecoder(
            self._thresholds(), hp.predict_end_delay_ms / 1000, hp.predict_velocity_smoothing
        )

    def decode(self, blocks: Iterable[Outputs]) -> Notes:
        hp = self.hparams
        parts = self.parts if hp.predict_parts else ()
        blocks = map(migrate_outputs, blocks)  # A caller may have run a TFLite export.
        notes = decoding.decode(blocks, self._thresholds(), hp.predict_end_delay_ms / 1000, parts)
        notes = smooth_velocities(notes, hp.predict_velocity_smoothing)
        return notes if hp.apply_sustain else notes.at_key_releases()

    def _thresholds(self) -> decoding.Thresholds:
        hp = self.hparams
        return decoding.Thresholds(
            onset=hp.predict_onset_threshold,
            frame=hp.predict_frame_threshold,
            offset=hp.predict_offset_threshold,
            pedal=hp.predict_pedal_threshold,
            key=hp.predict_key_threshold,
            release=hp.predict_release_threshold,
            lift=hp.predict_lift_threshold,
        )


class HarmonicFeaturizer:
    """What only training needs is imported when it does: transcribing does without SciPy."""

    def __init__(self, hparams: HParams, training: bool = False) -> None:
        self._hparams, self._parts = hparams, part_names(hparams)
        self.shapes = Shapes((ROW_SIZE,), label_shapes(len(self._parts)))
        self.cache_key = {"featurizer": "harmonic", "version": 2}
        self.sustain: bool = hparams.apply_sustain
        self.excerpt_secs: float = hparams.excerpt_frames / FRAMES_PER_SEC
        if training and hparams.transform_audio:
            from transcription.models.harmonic.surroundings import load_surroundings

            # A wrong folder is named before any slow work.
            load_surroundings(hparams.rooms_path, hparams.noise_path)

    def prepare(self, piece: Piece) -> Mapping[str, Blocks]:
        rows = levelled_rows(piece.audio)
        return {
            "rows": (block[:, :HOP_SAMPLES].astype(np.float16) for block in rows.blocks()),
            "cents": np.array([estimate_cents(rows)]),
        }

    def spectrogram(self, path: AudioSource) -> Rows:
        rows = levelled_rows(path)
        if self._hparams.tuning_hz:
            cents = cents_of(self._hparams.tuning_hz)
        elif cents := estimate_cents(rows):
            _log.info("Following a tuning of A4 = %.0f Hz (%+d cents).", hertz_of(cents), cents)
        # Rounded as in the cache, so that evaluation scores the very notes that get written.
        return rows.changed(lambda block: with_tuning(rounded_to_float16(block), cents))

    def whole(self, stored: Stored) -> LabelledFrames:
        rows = with_tuning(stored["rows"][:], stored_cents(stored, self._hparams.tuning_hz))
        player = playing_of(stored.notes())
        return LabelledFrames(rows, draw_labels([player], len(rows), self._parts))

    def excerpt(
        self, stored: Stored, rng: np.random.Generator, draw_another: Callable[[], Stored]
    ) -> LabelledFrames:
        from transcription.models.harmonic.augmentation import draw_excerpt

        return draw_excerpt(self._hparams, stored, rng, draw_another)
