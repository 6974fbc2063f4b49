"""One record for each track: its log-mel patches beside a layer's activations for each."""

import itertools
import logging
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from estimator_trainer.audio.decode import audio_info, read_audio
from estimator_trainer.data.examples import Example, serialize_example
from estimator_trainer.data.tfrecord import MAX_RECORD_BYTES, framed
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.embeddings.files import finite_floats, for_readable
from estimator_trainer.recipes.embeddings.frontend import (
    BANDS,
    HOP_SAMPLES,
    PATCH_FRAMES,
    PATCH_SAMPLES,
    SAMPLE_RATE,
    patches_of,
)
from estimator_trainer.recipes.embeddings.teachers import Floats, Teacher
from estimator_trainer.recipes.inversion.layers import check_shape
from estimator_trainer.recipes.manifests import Recording
from estimator_trainer.writing import draft_folder

_log = logging.getLogger(__name__)

_SPECTROGRAM, _ACTIVATIONS = "chunked_spectrogram", "module_apply_default/embedding"
_VERSION = 1
_VGGISH_LOG_OFFSET = 0.01  # That of the original's records, which state none.
_PATCH_HOP = PATCH_FRAMES * HOP_SAMPLES
_PATCHES_AT_ONCE = 32


class Track(NamedTuple):
    """`spectrogram` is [n, 96, 64], the log of mel + `log_offset`. `activations` is [n, ...]."""

    id: str
    spectrogram: Floats
    activations: Floats
    log_offset: float


def read_track(example: Example, layer_name: str) -> Track:
    if "format_version" in example and example.integers("format_version") != [_VERSION]:
        raise UserError(f"{example.name} has a later format version. Upgrade estimator-trainer.")
    spectrogram, activations = _array(example, _SPECTROGRAM), _array(example, _ACTIVATIONS)
    if spectrogram.shape[1:] != (PATCH_FRAMES, BANDS):
        shape = list(spectrogram.shape)
        raise UserError(f"{example.name}: {_SPECTROGRAM} has the shape {shape}, not [n, 96, 64].")
    if len(spectrogram) != len(activations):
        raise UserError(
            f"{example.name} has {len(spectrogram)} patches, and outputs for {len(activations)}."
        )
    check_shape(layer_name, activations.shape[1:], f"{example.name}: a patch's {_ACTIVATIONS}")
    stated = finite_floats(example, "log_offset").tolist() if "log_offset" in example else []
    log_offset = float(f"{stated[0]:.6g}") if stated else _VGGISH_LOG_OFFSET
    return Track(
        example.bytes("track_id").decode(errors="replace"), spectrogram, activations, log_offset
    )


def tracks_of(
    recordings: Sequence[Recording], teacher: Teacher | None, layer_name: str, log_offset: float
) -> Iterator[Track]:
    """Patches don't overlap, and a short clip is padded to one. No teacher gives `features`."""

    def spectrogram_of(audio: Floats) -> Floats:
        return patches_of(audio, log_offset)[:, 0]

    def activations_of(audio: Floats) -> Floats:
        if teacher is None:
            return spectrogram_of(audio)
        # Some teachers take exactly one second.
        outputs = teacher(np.pad(audio, ((0, 0), (0, SAMPLE_RATE - PATCH_SAMPLES))))
        return outputs if layer_name.startswith("pool") else outputs.reshape(len(audio), -1)

    shape = activations_of(np.zeros((1, PATCH_SAMPLES), np.float32)).shape[1:]
    check_shape(layer_name, shape, "The teacher's output")
    patch_bytes = 4 * (math.prod(shape) + PATCH_FRAMES * BANDS)
    max_secs = 0.99 * MAX_RECORD_BYTES / patch_bytes * _PATCH_HOP / SAMPLE_RATE

    def read(recording: Recording) -> Floats:
        if audio_info(recording.path).secs > max_secs:
            raise UserError(
                f"{recording.path} is over a record's {max_secs / 60:.0f} minutes: split it."
            )
        if not len(samples := read_audio(recording.path, SAMPLE_RATE)):
            raise UserError(f"{recording.path} holds no audio.")
        return np.pad(samples, (0, max(PATCH_SAMPLES - len(samples), 0)))

    for recording, samples in for_readable(read, recordings):
        audio = np.lib.stride_tricks.sliding_window_view(samples, PATCH_SAMPLES)[::_PATCH_HOP]
        parts = np.split(audio, range(_PATCHES_AT_ONCE, len(audio), _PATCHES_AT_ONCE))
        spectrogram = np.concatenate([spectrogram_of(part) for part in parts])
        activations = np.concatenate([activations_of(part) for part in parts])
        yield Track(recording.path.stem, spectrogram, activations, log_offset)


def write_tracks(tracks: Iterator[Track], folder: Path, group: int) -> None:
    """Writes `group` tracks to each numbered file. An earlier set stays until the new is whole."""
    count = 0
    with draft_folder(folder) as drafts:
        for number, first in enumerate(tracks):
            with (drafts / f"{number:010}.tfrecord").open("wb") as file:
                for track in itertools.chain([first], itertools.islice(tracks, group - 1)):
                    file.write(framed(_serialized(track)))
                    count += 1
        for path in numbered_files(folder):
            path.unlink()
        written = [path.rename(folder / path.name) for path in numbered_files(drafts)]
    _log.info("Wrote %d tracks to %d files in %s.", count, len(written), folder)


def numbered_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*.tfrecord") if re.fullmatch(r"[0-9]{10}", path.stem)]


def _serialized(track: Track) -> bytes:
    return serialize_example(
        {
            _SPECTROGRAM: track.spectrogram,
            f"{_SPECTROGRAM}_shape": track.spectrogram.shape,
            _ACTIVATIONS: track.activations,
            f"{_ACTIVATIONS}_shape": track.activations.shape,
            "track_id": track.id.encode(errors="replace"),
            "log_offset": np.array([track.log_offset]),
            "format_version": _VERSION,
        }
    )


def _array(example: Example, key: str) -> Floats:
    values, shape = finite_floats(example, key), example.integers(f"{key}_shape")
    if shape[:1] == [0]:
        raise UserError(
            f"{example.name} has no patches (n = 0). Pad clips to {PATCH_SAMPLES} samples."
        )
    if not 2 <= len(shape) <= 4 or min(shape) < 1 or math.prod(shape) != len(values):
        raise UserError(
            f"{example.name}: {key} has {len(values)} values, but the shape {shape[:8]}."
        )
    return values.reshape(shape)
