"""Every generation of Onsets and Frames without TensorFlow: its features, chunks and decoder."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from estimator_trainer import HParams
from transcription.models.chunks import Chunking
from transcription.models.family import Family, Outputs
from transcription.models.onsets_frames import generations
from transcription.models.onsets_frames.drum_maps import HIT_NAMES, hit_map, map_roll
from transcription.models.onsets_frames.featurizer import OnsetsFramesFeaturizer
from transcription.models.onsets_frames.generations import check_hparams
from transcription.models.rolls import Rolls, hits_from_rolls, notes_from_rolls, viterbi_rolls
from transcription.notes import Notes

# An LSTM can remember any distance, so pieces of up to eight minutes go through whole, as in the
# original. Longer ones are cut, with half a minute of context, to keep memory flat.
_CHUNKING = Chunking(frames=15_000, context=1_000)


class OnsetsFrames(Family):
    """A subclass says which generation it is."""

    generation: ClassVar[generations.Generation]
    is_heavy = True
    ticks_per_beat = 220  # As in the original's MIDI files.
    fixed_hparams = (
        *("sample_rate", "spec_type", "spec_hop_length", "spec_n_bins", "spec_fmin"),
        *("spec_mel_htk", "spec_log_amplitude", "cqt_bins_per_octave"),
        *("num_filters", "temporal_sizes", "freq_sizes", "pool_sizes", "fc_size"),
        *(f"{role}_lstm_units" for role in ("onset", "offset", "velocity", "frame", "combined")),
        *("acoustic_rnn_stack_size", "combined_rnn_stack_size", "lstm_forget_bias"),
        *("bidirectional", "onset_bidirectional", "frame_bidirectional"),
        *("share_conv_features", "offset_network"),
    )

    def __init__(self, hparams: HParams) -> None:
        super().__init__(hparams)
        check_hparams(hparams)
        self.is_drum = hparams.get("drums_only", False)
        self.sample_rate = hparams.sample_rate
        self.is_float32 = hparams.precision in ("auto", "float32")
        self.has_offsets: bool = hparams.get("offset_network", self.generation.has_offsets)
        # Some generations have one switch for every LSTM, and others one for each head.
        self.onsets_two_way: bool = hparams.get("bidirectional", hparams.get("onset_bidirectional"))
        self.frames_two_way: bool = hparams.get("bidirectional", hparams.get("frame_bidirectional"))
        self.output_names = ("onset_probs", "velocity_values")
        if not self.is_drum:
            self.output_names += ("frame_probs",)
            if self.has_offsets:
                self.output_names += ("offset_probs",)
        self.frames_per_second = self.featurizer().frames_per_second
        if hparams.get("drum_prediction_map"):
            hit_map(hparams.drum_prediction_map)  # Refuses an unknown name.

    def featurizer(self, training: bool = False) -> OnsetsFramesFeaturizer:
        return OnsetsFramesFeaturizer(
            self.hparams.values(), self.generation.features, training=training
        )

    def chunking(self) -> Chunking:
        return _CHUNKING

    def decode(self, blocks: Iterable[Outputs]) -> Notes:
        hp = self.hparams
        if drum_map := hp.get("drum_prediction_map"):
            blocks = ({name: map_roll(b[name], drum_map) for name in b} for b in blocks)
        if hp.viterbi_decoding:
            probs = ((b["onset_probs"], b["frame_probs"], self._velocities(b)) for b in blocks)
            rolls = viterbi_rolls(probs, hp.viterbi_alpha)
        else:
            rolls = map(self._threshold, blocks)
        if self.is_drum:
            return hits_from_rolls(rolls, self.frames_per_second)
        notes = notes_from_rolls(rolls, self.frames_per_second)
        return notes.select((notes.offset_secs - notes.onset_secs) * 1000 >= hp.min_duration_ms)

    def piece_metrics(
        self, reference: Notes, estimate: Notes, labels: Mapping[str, NDArray[np.float32]]
    ) -> dict[str, float]:
        """What the generation's infer command reports, under its tags."""
        from transcription.metrics import scores  # Kept off the start-up of transcription.

        frames, rate = labels["frames"], self.frames_per_second
        if self.generation.trainer == "estimator":
            drum_names = HIT_NAMES if self.is_drum else None
            return scores.metrics_2022(reference, estimate, frames, rate, drum_names)
        figures = scores.infer_metrics_2018(reference, estimate, frames, rate)
        return {f"metrics/{name}": value for name, value in figures.items()}

    def _threshold(self, block: Outputs) -> Rolls:
        """A threshold of 0 for onsets or offsets means that they are ignored."""
        hp = self.hparams
        onsets = block["onset_probs"] > hp.predict_onset_threshold
        if self.is_drum:
            return Rolls(onsets, onsets, self._velocities(block))
        active = block["frame_probs"] > hp.predict_frame_threshold
        if hp.predict_onset_threshold:
            active |= onsets
        if hp.get("predict_offset_threshold") and "offset_probs" in block:
            active &= block["offset_probs"] <= hp.predict_offset_threshold
        return Rolls(onsets, active, self._velocities(block))

    def _velocities(self, block: Outputs) -> NDArray[np.int64]:
        values = np.nan_to_num(block["velocity_values"]).clip(0, 1).astype(np.float64)
        scaled = values * self.hparams.velocity_scale + self.hparams.velocity_bias
        return scaled.clip(0, 127).astype(np.int64)


class Paper(OnsetsFrames):
    generation = generations.PAPER


class November2018(OnsetsFrames):
    generation = generations.NOVEMBER_2018


class January2019(OnsetsFrames):
    generation = generations.JANUARY_2019


class Magenta2(OnsetsFrames):
    generation = generations.MAGENTA_2


class Drums(OnsetsFrames):
    generation = generations.DRUMS
