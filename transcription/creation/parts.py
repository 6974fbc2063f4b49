"""Raw records made from files, and the parts and preprocessed records made from those."""

from __future__ import annotations

import dataclasses
import io
import itertools
import math
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.decode import audio_info, read_audio, wav_bytes
from estimator_trainer.audio.sources import named_audio, open_source
from estimator_trainer.errors import UserError
from transcription.data.cache import store
from transcription.data.stored import Stored
from transcription.midi.note_sequences import (
    NoteSequence,
    from_midi,
    from_performance,
    mark_unlabelled,
    note_seq,
    to_performance,
    unlabelled_in,
)
from transcription.midi.performance import Performance
from transcription.midi.reader import MidiFile
from transcription.models.onsets_frames.featurizer import OnsetsFramesFeaturizer
from transcription.models.onsets_frames.spectra import Floats, to_int16, wav_samples
from transcription.sources.labels import is_table
from transcription.sources.note_tables import parse_note_table
from transcription.sources.records import RawRecord, serialize_preprocessed

_MAX_PADDING_SECS = 5


def new_record(id: str, audio: bytes, sequence: NoteSequence) -> RawRecord:
    """The record of a whole work."""
    velocities = [note.velocity for note in sequence.notes] or [0]
    return RawRecord(id, audio, sequence, (min(velocities), max(velocities)))


def labels_sequence(name: str, data: bytes) -> NoteSequence:
    """The MIDI file or the table of notes that is called `name`, and whose contents are `data`."""
    if not is_table(name):
        return from_midi(MidiFile.parse(name, data))
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read()
    return from_performance(parse_note_table(Path(name), text))


def wav_contents(source: Path | bytes, name: str) -> bytes:
    """A WAV file as it is, and any other audio as 16-bit mono WAV at its own rate."""
    audio = named_audio(source, name) if isinstance(source, bytes) else source
    rate = audio_info(audio).sample_rate
    with open_source(audio) as file:
        head = file.read(12)
        if head.startswith(b"RIFF") and head.endswith(b"WAVE"):
            return head + file.read()
    return wav_bytes(to_int16(read_audio(audio, rate)), rate)


def with_sustain(record: RawRecord) -> RawRecord:
    """The record with its notes lengthened by the pedal, as Magenta 2 stored them."""
    sequence = note_seq().apply_sustain_control_changes(record.sequence)
    return dataclasses.replace(record, sequence=sequence)


def padded_samples(record: RawRecord, sample_rate: int, *, normalize: bool = True) -> Floats:
    """The record's audio, with silence added if it ends a little before the notes."""
    samples = np.concatenate([np.zeros(0, np.float32), *wav_samples(record.audio, sample_rate)])
    if normalize:
        samples /= np.abs(samples).max(initial=0) or 1
    missing = math.ceil(record.sequence.total_time * sample_rate) - len(samples)
    if missing > _MAX_PADDING_SECS * sample_rate:
        raise UserError(
            f"{record.id} ends {missing / sample_rate:.0f} s before its notes: check the pair."
        )
    return np.pad(samples, (0, max(missing, 0)))


@dataclasses.dataclass(frozen=True)
class Cutting:
    """Makes 16-bit mono records at `sample_rate`. A `max_secs` of 0 leaves pieces whole."""

    sample_rate: int
    min_secs: float = 0
    max_secs: float = 0
    normalize: bool = True

    def __post_init__(self) -> None:
        if 0 < self.max_secs < self.min_secs:
            raise UserError(f"--min_length={self.min_secs} is more than --max_length: lower it.")

    def __call__(self, record: RawRecord) -> Iterator[RawRecord]:
        """Parts that are too short or have no notes are left out."""
        rate, whole = self.sample_rate, record.sequence
        samples = padded_samples(record, rate, normalize=self.normalize)
        cuts = [0.0, whole.total_time]
        if self.max_secs > 0:
            performance = to_performance(whole, record.id)
            cuts = cut_points(performance, samples, rate, self.min_secs, self.max_secs)
        if cuts == [0, whole.total_time]:
            if whole.total_time >= self.min_secs and (whole.notes or self.max_secs <= 0):
                yield dataclasses.replace(record, audio=wav_bytes(to_int16(samples), rate))
            return
        sequences = note_seq().split_note_sequence(whole, cuts[1:])
        regions = unlabelled_in(whole, record.id)  # Splitting leaves their marks out.
        for (start, end), sequence in zip(itertools.pairwise(cuts), sequences, strict=False):
            if sequence.notes and end - start >= self.min_secs:
                mark_unlabelled(sequence, regions, start, end)
                part = samples[int(start * rate) :][: int((end - start) * rate)]
                audio = wav_bytes(to_int16(part), rate)
                yield dataclasses.replace(record, audio=audio, sequence=sequence)


@dataclasses.dataclass(frozen=True)
class Preprocessor:
    """Makes serialized preprocessed records: `copies` of each, augmented anew if `training`."""

    hparams: Mapping[str, Any]
    generation: str
    training: bool
    copies: int = 1

    def featurizer(self) -> OnsetsFramesFeaturizer:
        # These hparams act when the records are read.
        later = [
            "drum_data_map",
            "excerpt_secs",
            "max_expected_train_example_len",
            "splice_n_examples",
            "truncated_length",
            "truncated_length_secs",
        ]
        hparams = {name: value for name, value in self.hparams.items() if name not in later}
        return OnsetsFramesFeaturizer(hparams, self.generation, training=self.training)

    def __call__(self, record: RawRecord) -> Iterator[bytes]:
        featurizer = self.featurizer()
        rng = np.random.default_rng(zlib.crc32(record.audio))
        with tempfile.TemporaryDirectory() as folder:
            store(featurizer, record.piece(), Path(folder, "piece"), record.id)
            stored = Stored.open(Path(folder, "piece"))
            assert stored is not None
            for _ in range(self.copies):
                if self.training:
                    example = featurizer.excerpt(stored, rng, lambda: stored)
                else:
                    example = featurizer.whole(stored)
                yield serialize_preprocessed(
                    record.id, example.spec, example.labels, record.sequence
                )


def cut_points(
    performance: Performance,
    samples: NDArray[np.float32],
    sample_rate: int,
    min_secs: float,
    max_secs: float,
) -> list[float]:
    """Times from 0 to the end, `min_secs` to `max_secs` apart, though the last part may be shorter.

    To split few notes, a cut is as late as it can be in a silence. Failing that it is at a zero
    crossing, if possible while only the pedal holds notes.
    """
    if min_secs == max_secs:
        return np.arange(0, performance.total_secs, max_secs, dtype=float).tolist()
    silences, pauses = _rests(performance.sustained()), _rests(performance)
    cuts = [0.0]
    while performance.total_secs - cuts[-1] > max_secs:
        earliest, latest = cuts[-1] + min_secs, cuts[-1] + max_secs
        start, end = _last_rest(silences, latest)
        if end > latest:
            cuts.append(latest)
        elif start > earliest:
            cuts.append((start + end) / 2)
        else:
            start, end = _last_rest(pauses, latest)
            start = max(start, earliest) if end > latest else earliest
            cuts.append(_last_zero_crossing(samples, sample_rate, start, latest))
    return [*cuts, performance.total_secs]


def _rests(performance: Performance) -> NDArray[np.float64]:
    """[rests, 2]: from when to when no note is on."""
    notes = performance.notes(sustain=False)
    starts = np.r_[0, np.maximum.accumulate(notes.offset_secs)]
    ends = np.r_[notes.onset_secs, performance.total_secs]
    # A note that starts just as the last one ends leaves a rest of no length, and a clean cut.
    return np.c_[starts, ends][starts <= ends]


def _last_rest(rests: NDArray[np.float64], before_secs: float) -> tuple[float, float]:
    count = np.searchsorted(rests[:, 0], before_secs)
    start, end = rests[count - 1].tolist() if count else (0.0, 0.0)
    return start, end


def _last_zero_crossing(
    samples: NDArray[np.float32], sample_rate: int, start_secs: float, end_secs: float
) -> float:
    """`end_secs` if there is none."""
    first = math.ceil(start_secs * sample_rate) + 1
    signs = np.sign(samples[first : math.ceil(end_secs * sample_rate) + 1])
    crossings = np.flatnonzero((signs[:-1] != 0) & (signs[:-1] != signs[1:]))
    if not len(crossings):
        return end_secs
    return min((first + int(crossings[-1])) / sample_rate, end_secs)
