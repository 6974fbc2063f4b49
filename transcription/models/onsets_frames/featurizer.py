"""The featurizer of every generation of Onsets and Frames, drums included.

The cache holds a piece's spectrogram, or its samples where each excerpt's audio is changed. Labels
are drawn for each example from the notes, which costs less than reading them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.decode import AudioSource, audio_info, stream_audio
from estimator_trainer.errors import UserError
from transcription.data.featurizer import LabelledFrames, Shapes
from transcription.data.rows import Blocks, Rows
from transcription.data.stored import Stored, decode_notes, encode_notes
from transcription.models.onsets_frames import drum_maps
from transcription.models.onsets_frames.labels import LABEL_NAMES, UNLABELLED, LabelDrawer
from transcription.models.onsets_frames.spectra import (
    FULL_SCALE,
    Floats,
    SpecSettings,
    normalized,
    requantized,
    wav_samples,
)
from transcription.notes import NUM_KEYS, Notes
from transcription.sources.piece import Piece, Preprocessed

_VERSION = 2


class _Rules(NamedTuple):
    """What a generation hard-coded."""

    sustain_of_2018: bool
    min_label_frames: int
    training_requantizes: bool
    transcribe_normalizes: bool
    #: How the transcribe command read a file.
    read: Callable[[AudioSource, int], Iterator[Floats]]


_RULES = {
    "paper": _Rules(True, 0, True, True, stream_audio),
    "2018": _Rules(True, 0, True, False, stream_audio),
    "2019": _Rules(True, 0, True, False, stream_audio),
    "2022": _Rules(False, 1, False, True, wav_samples),
}
# Hparams that not every generation has, at the values that turn them off.
_HPARAMS_WHEN_ABSENT = {
    "apply_sustain": True,
    "backward_shift_amount_ms": 0,
    "crop_training_sequence_to_notes": False,
    "drum_data_map": "",
    "excerpt_secs": 0.0,
    "jitter_amount_ms": 0,
    "jitter_wav_and_label_separately": False,
    "max_expected_train_example_len": 0,
    "normalize_audio": False,
    "onset_overlap": True,
    "splice_n_examples": 0,
    "transform_audio": False,
    "truncated_length": 0,
    "truncated_length_secs": 0.0,
}


class OnsetsFramesFeaturizer:
    """`generation` is `paper`, `2018`, `2019` or `2022`. Only one for `training` makes excerpts."""

    def __init__(self, hparams: Mapping[str, Any], generation: str, *, training: bool = False):
        self._hparams = hparams = {**_HPARAMS_WHEN_ABSENT, **hparams}
        for name in [*_HPARAMS_WHEN_ABSENT, "onset_length", "offset_length"]:
            if not isinstance(hparams[name], str) and not 0 <= hparams[name] <= 1e9:
                raise UserError(f"{name}={hparams[name]} must be 0 to a billion.")
        if hparams["drum_data_map"]:
            drum_maps.hit_map(hparams["drum_data_map"])
        self._generation, self._rules, self._training = generation, _RULES[generation], training
        self.spec = SpecSettings.from_hparams(hparams)
        self.frames_per_second = fps = self.spec.frames_per_second
        self.sustain = bool(hparams["apply_sustain"])
        self.drums = bool(hparams.get("drums_only") or hparams["drum_data_map"])
        self._labels = LabelDrawer(
            fps,
            hparams["onset_mode"],
            hparams["onset_length"],
            hparams["onset_delay"],
            hparams["offset_length"],
            hparams["min_frame_occupancy_for_label"],
            hparams["onset_overlap"],
            self._rules.min_label_frames,
        )
        self._transform = None
        if training and hparams["transform_audio"]:
            from transcription.models.onsets_frames.audio_transform import (
                AudioTransform,  # Imports SciPy.
            )

            self._transform = AudioTransform(hparams)
        self._changes_audio = training and bool(self._transform or hparams["jitter_amount_ms"])

        #: How many frames of a piece count for the losses and `metrics/*`; 0 for all.
        self.truncated_frames = hparams["truncated_length"] or int(
            hparams["truncated_length_secs"] * fps
        )
        self._padded_frames = hparams["max_expected_train_example_len"]
        excerpt_secs = hparams["excerpt_secs"]
        excerpt_frames = max(1, int(excerpt_secs * fps)) if excerpt_secs else 0
        limits = self.truncated_frames, excerpt_frames, self._padded_frames
        self._excerpt_frames = min(filter(None, limits), default=0)
        self.excerpt_secs = self._excerpt_frames / fps
        #: Whether `spectrogram` first scales a recording to a peak of 1.
        self.normalizes_recordings = self._rules.transcribe_normalizes or hparams["normalize_audio"]
        self._stores_two_specs = self._rules.transcribe_normalizes and not training
        self.shapes = Shapes(
            (self.spec.frame_size,),
            dict.fromkeys([*LABEL_NAMES, UNLABELLED], (NUM_KEYS,)),
            transcribe_spec=self._stores_two_specs or self.truncated_frames > 0,
        )

    @property
    def cache_key(self) -> dict[str, object]:
        return {
            "onsets_frames": _VERSION,
            "generation": self._generation,
            "training": self._training,
            "changes_audio": self._changes_audio,
            "normalize_audio": self._hparams["normalize_audio"],
            **dataclasses.asdict(self.spec),
        }

    def prepare(self, piece: Piece) -> dict[str, Blocks]:
        if audio_info(piece.audio).secs * self.frames_per_second < 1:
            raise UserError(f"{piece.id} is shorter than one frame.")
        performance = piece.performance
        if self.sustain:
            performance = performance.sustained(rules_of_2018=self._rules.sustain_of_2018)
        arrays: dict[str, Blocks] = {
            "label_notes": np.frombuffer(encode_notes(performance.notes(sustain=False)), np.uint8),
            "label_scale": np.array([performance.total_secs, piece.max_velocity]),
        }
        rate = self.spec.sample_rate
        if isinstance(piece.audio, bytes):
            blocks = wav_samples(piece.audio, rate)
        else:  # What a record made from the file would hold.
            blocks = requantized(stream_audio(piece.audio, rate))
        if self._training and self._rules.training_requantizes:
            # In float64, as the original's was: in float32 this pass would change nothing.
            blocks = requantized(block.astype(np.float64) for block in blocks)
        blocks = self._normalized_if_asked(blocks)
        if self._changes_audio:
            steps = (np.rint(block * FULL_SCALE).clip(-32768, 32767) for block in blocks)
            return arrays | {"samples": (block.astype(np.int16) for block in steps)}
        arrays["spec"] = self.spec.of_recording(blocks).blocks()
        if self._stores_two_specs:
            arrays["transcribe_spec"] = self.spectrogram(piece.audio).blocks()
        return arrays

    def adopt(self, piece: Preprocessed) -> dict[str, Blocks]:
        rows, rest = divmod(len(piece.spec), self.spec.frame_size)
        missing = piece.length - rows  # Frames that aren't centred end a window early.
        if rest or not -2 <= missing <= 2048 // self.spec.spec_hop_length or piece.length < 1:
            raise UserError(
                f"{piece.id} was preprocessed with other hparams: {len(piece.spec)} values aren't "
                f"{piece.length} frames of {self.spec.frame_size}. Use the same spec_* hparams."
            )
        arrays = {"spec": piece.spec.reshape(rows, self.spec.frame_size), **piece.labels}
        return {name: _fit(array, piece.length) for name, array in arrays.items()}

    def spectrogram(self, source: AudioSource) -> Rows:
        blocks = self._rules.read(source, self.spec.sample_rate)
        if self._rules.transcribe_normalizes:
            blocks = normalized(blocks)
        return self.spec.of_recording(self._normalized_if_asked(requantized(blocks)))

    def whole(self, stored: Stored) -> LabelledFrames:
        total = len(stored["spec"])
        count = min(total, self.truncated_frames or total)
        notes = stored.notes()
        if name := self._hparams["drum_data_map"]:
            notes = dataclasses.replace(notes, pitches=drum_maps.map_pitches(notes.pitches, name))
        example = self._example(stored, stored["spec"][:count], 0)._replace(notes=notes)
        if count < total:
            start = _until(notes, count / self.frames_per_second)
            example = example._replace(notes=start, transcribe_notes=notes)
        if "transcribe_spec" in stored:
            return example._replace(transcribe_spec=stored["transcribe_spec"][:])
        return example._replace(transcribe_spec=stored["spec"][:] if count < total else None)

    def excerpt(
        self, stored: Stored, rng: np.random.Generator, draw_another: Callable[[], Stored]
    ) -> LabelledFrames:
        if not self._training:
            raise ValueError("Excerpts need a featurizer that was made with training=True.")
        parts = [self._part(stored, rng)]
        for _ in range(1, self._hparams["splice_n_examples"]):
            parts.append(self._part(draw_another(), rng))
        length = sum(len(part.spec) for part in parts)
        rows = self._padded_frames * len(parts) or length

        def spliced(arrays: Sequence[Floats]) -> Floats:
            return _fit(np.concatenate(arrays), rows)

        labels = {name: spliced([part.labels[name] for part in parts]) for name in parts[0].labels}
        return LabelledFrames(spliced([part.spec for part in parts]), labels, length)

    def _part(self, stored: Stored, rng: np.random.Generator) -> LabelledFrames:
        if "samples" not in stored:
            first, count = self._choose_frames(stored, len(stored["spec"]), rng)
            return self._example(stored, stored["spec"][first : first + count], first)

        audio_delay_ms, label_delay_ms = rng.integers(
            self._hparams["jitter_amount_ms"] or 1, size=2
        )
        if not self._hparams["jitter_wav_and_label_separately"]:
            label_delay_ms = audio_delay_ms
        delay = round(audio_delay_ms * self.spec.sample_rate / 1000)
        stretch = self._transform.draw_stretch(rng) if self._transform else 1.0
        source, hop = stored["samples"], self.spec.spec_hop_length
        total = max(1, self.spec.num_frames(int((len(source) + delay) * stretch)))
        first, count = self._choose_frames(stored, total, rng, stretch)
        start = round(first * hop / stretch) - delay
        stop = start + round((count + 1) * hop / stretch)
        samples = np.pad(source[max(start, 0) : max(stop, 0)], (min(stop, 0) - min(start, 0), 0))
        samples = samples / FULL_SCALE
        if self._transform:
            samples = self._transform(samples, stretch, rng)
        spec = _fit(self.spec.of_excerpt(samples), count)
        return self._example(stored, spec, first, label_delay_ms / 1000, stretch)

    def _choose_frames(
        self, stored: Stored, total: int, rng: np.random.Generator, stretch: float = 1.0
    ) -> tuple[int, int]:
        """The first frame of a random excerpt, and its length."""
        first, stop = 0, total
        if self._hparams["crop_training_sequence_to_notes"] and len(notes := stored.notes()):
            frames_per_sec = self.frames_per_second * stretch
            first = min(int(notes.onset_secs[0] * frames_per_sec), total - 1)
            stop = min(int(notes.offset_secs.max() * frames_per_sec) + 1, total)
        count = min(stop - first, self._excerpt_frames or total)
        return int(rng.integers(first, stop - count + 1)), count

    def _example(
        self, stored: Stored, spec: Floats, first: int, delay_secs: float = 0, stretch: float = 1
    ) -> LabelledFrames:
        """`spec`, which starts at frame `first`, with its labels."""
        if "label_notes" in stored:
            notes = decode_notes(stored["label_notes"][:].tobytes())
            total_secs, max_velocity = stored["label_scale"][:]
            delay_secs += self._hparams["backward_shift_amount_ms"] / 1000
            notes = dataclasses.replace(
                notes,
                onset_secs=(notes.onset_secs + delay_secs) * stretch,
                offset_secs=(notes.offset_secs + delay_secs) * stretch,
                unlabelled=notes.shifted(delay_secs).unlabelled * [stretch, stretch, 1, 1],
            )
            total_secs = (total_secs + delay_secs) * stretch
            labels = self._labels.draw(notes, total_secs, max_velocity, first, len(spec))
        else:
            labels = {name: stored[name][first : first + len(spec)] for name in LABEL_NAMES}
            notes = stored.notes()
        unlabelled = notes.unlabelled_roll(self.frames_per_second, first, len(spec))
        labels[UNLABELLED] = unlabelled.astype(np.float32)
        if drum_map := self._hparams["drum_data_map"]:
            labels = {name: drum_maps.map_roll(roll, drum_map) for name, roll in labels.items()}
        return LabelledFrames(spec, labels)

    def _normalized_if_asked(self, blocks: Iterator[Floats]) -> Iterator[Floats]:
        return requantized(normalized(blocks)) if self._hparams["normalize_audio"] else blocks


def _fit(array: NDArray[np.float32], rows: int) -> NDArray[np.float32]:
    """`array` cut or padded with zeros."""
    return array[:rows] if len(array) >= rows else np.pad(array, [(0, rows - len(array)), (0, 0)])


def _until(notes: Notes, end_secs: float) -> Notes:
    notes = notes.select(notes.onset_secs < end_secs)
    return dataclasses.replace(
        notes,
        offset_secs=np.minimum(notes.offset_secs, end_secs),
        pedal_secs=np.minimum(notes.pedal_secs[notes.pedal_secs[:, 0] < end_secs], end_secs),
    )
