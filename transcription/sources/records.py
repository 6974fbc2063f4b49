"""The original's two schemas of `tf.train.Example`, raw and preprocessed, told apart by content."""

from __future__ import annotations

import dataclasses
import io
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from estimator_trainer.audio.decode import audio_info
from estimator_trainer.data.examples import Example, serialize_example
from estimator_trainer.data.tfrecord import read_record
from estimator_trainer.errors import UserError
from transcription.midi.note_sequences import NoteSequence, note_seq, to_performance
from transcription.notes import NUM_KEYS
from transcription.sources.piece import Piece, Preprocessed

# Our name for each label, and the record's.
_LABELS = {
    "frames": "labels",
    "onsets": "onsets",
    "offsets": "offsets",
    "velocities": "velocities",
    "weights": "label_weights",
}
_RAW = {"id", "audio", "sequence"}
_PREPROCESSED = {"spec", "length", "sequence_id", "note_sequence", *_LABELS.values()}


@dataclasses.dataclass(frozen=True)
class RawRecord:
    """`audio` is a whole WAV file. `velocity_range` is that of the work that this is cut from."""

    id: str
    audio: bytes
    sequence: NoteSequence
    velocity_range: tuple[int, int]

    def piece(self) -> Piece:
        performance = to_performance(self.sequence, self.id)
        max_velocity = int(performance.keys.velocities.max(initial=max(self.velocity_range[1], 1)))
        return Piece(self.id, self.audio, performance, max_velocity)

    def serialize(self) -> bytes:
        low, high = self.velocity_range
        velocity_range = note_seq().music_pb2.VelocityRange(min=low, max=high)
        return serialize_example(
            {
                "id": self.id.encode(errors="replace"),
                "audio": self.audio,
                "sequence": self.sequence.SerializeToString(),
                "velocity_range": velocity_range.SerializeToString(),
            }
        )


@dataclasses.dataclass(frozen=True, slots=True)
class RecordRef:
    """The record at byte `offset` of a file, which is the `index`-th."""

    path: Path
    offset: int
    index: int

    @property
    def name(self) -> str:
        return f"{self.path} (record {self.index})"

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    def load(self) -> Piece | Preprocessed:
        try:
            with self.path.open("rb") as file:
                data = read_record(file, str(self.path), self.offset)
        except OSError as error:
            raise UserError(f"{self.path} can't be read: {error.strerror}.") from None
        record = parse_record(self.name, data)
        return record.piece() if isinstance(record, RawRecord) else record


def parse_record(name: str, data: bytes) -> RawRecord | Preprocessed:
    example = Example(name, data)
    try:
        if all(key in example for key in _RAW):
            return _raw(example)
        if all(key in example for key in _PREPROCESSED):
            return _preprocessed(example)
    except UserError as error:
        raise UserError(str(error) if name in str(error) else f"{name}: {error}") from None
    except (DecodeError, IndexError, ValueError):
        raise UserError(f"{name} is malformed: create the records again.") from None
    raise UserError(
        f"{name} is not a transcription record: it needs the features "
        f"{', '.join(sorted(_RAW))}, or those of a preprocessed one."
    )


def serialize_preprocessed(
    id: str,
    spec: NDArray[np.float32],
    labels: Mapping[str, NDArray[np.float32]],
    sequence: NoteSequence,
) -> bytes:
    saved = io.BytesIO()
    np.save(saved, spec)
    return serialize_example(
        {
            "spec": spec,
            "spectrogram_hash": zlib.adler32(saved.getbuffer()),
            "length": len(spec),
            "sequence_id": id.encode(errors="replace"),
            "note_sequence": sequence.SerializeToString(),
            **{theirs: labels[ours] for ours, theirs in _LABELS.items()},
        }
    )


def _raw(example: Example) -> RawRecord:
    id, audio, sequence = map(example.bytes, ("id", "audio", "sequence"))
    audio_info(audio)
    packed = example.bytes("velocity_range") if "velocity_range" in example else b""
    velocities = note_seq().music_pb2.VelocityRange.FromString(packed)
    return RawRecord(
        id.decode(errors="replace"),
        audio,
        note_seq().NoteSequence.FromString(sequence),
        (velocities.min, velocities.max),
    )


def _preprocessed(example: Example) -> Preprocessed:
    id = example.bytes("sequence_id").decode(errors="replace")
    sequence = note_seq().NoteSequence.FromString(example.bytes("note_sequence"))
    return Preprocessed(
        id,
        example.integers("length")[0],
        example.floats("spec"),
        {ours: example.floats(theirs).reshape(-1, NUM_KEYS) for ours, theirs in _LABELS.items()},
        to_performance(sequence, id),
    )
