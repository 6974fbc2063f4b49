"""From a manifest to the records of each input mode."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from estimator_trainer.audio.decode import audio_info, read_audio
from estimator_trainer.audio.effects import stretch
from estimator_trainer.data.examples import Example, serialize_example
from estimator_trainer.data.tfrecord import framed, read_record
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.distillation.input_fn import RECORD_VERSION, crop
from estimator_trainer.recipes.embeddings.files import for_readable
from estimator_trainer.recipes.embeddings.frontend import SAMPLE_RATE, patches_of
from estimator_trainer.recipes.embeddings.teachers import Floats, Teacher
from estimator_trainer.recipes.manifests import Recording
from estimator_trainer.writing import atomic_write

_log = logging.getLogger(__name__)

_MAX_CLIP_MINUTES = 30
_MAX_STRETCH, _MAX_GAIN_DB = 0.08, 4


def is_of_other_manifest(path: Path, manifest: bytes, recordings: Sequence[Recording]) -> bool:
    """Whether `path` holds records that were not made from `manifest`."""
    with contextlib.suppress(UserError, OSError):  # It holds no records.
        if path.is_file():  # Reading a pipe would block.
            with path.open("rb") as file:
                first = Example(str(path), read_record(file, str(path), 0))
            if "manifest" in first:
                return first.bytes("manifest") != manifest
            names = (recording.name.encode(errors="replace") for recording in recordings)
            return "id" not in first or first.bytes("id") not in names
    return False


def write_records(
    manifest: bytes,
    recordings: Sequence[Recording],
    files: dict[str, Path],
    teacher: Teacher | None,
    min_length: int,
    pad_short_clips: bool,
    varied_copies: int = 0,
) -> None:
    """Writes a file for each mode in `files`. Only the mode `live` needs no teacher."""

    def read(recording: Recording) -> Floats:
        if audio_info(recording.path).secs > 60 * _MAX_CLIP_MINUTES:
            raise UserError(f"{recording.path} is over {_MAX_CLIP_MINUTES} minutes long: split it.")
        samples = read_audio(recording.path, SAMPLE_RATE)
        if not len(samples) or (len(samples) < min_length and not pad_short_clips):
            raise UserError(
                f"{recording.path} has {len(samples)} samples, fewer than {min_length}."
            )
        return samples

    count = 0
    with contextlib.ExitStack() as stack:
        writers = {mode: stack.enter_context(atomic_write(path)) for mode, path in files.items()}
        for recording, clip in _varied(for_readable(read, recordings), varied_copies):
            samples = crop(clip, max(len(clip), min_length))
            name = recording.name.encode(errors="replace")
            origin = {"id": name, "manifest": manifest}
            for mode, values in _features(samples, files, teacher, min_length):
                data = serialize_example({**values, **origin, "format_version": RECORD_VERSION})
                writers[mode].write(framed(data))
            count += 1
    for path in files.values():
        _log.info("Wrote %d records to %s.", count, path)


def _features(
    samples: Floats, modes: Container[str], teacher: Teacher | None, min_length: int
) -> Iterator[tuple[str, dict[str, Floats]]]:
    """Each target is computed from exactly the audio that the student gets as input."""
    if "live" in modes:
        yield "live", {"samples": samples}
    if teacher is None:
        return
    target_of = functools.cache(lambda length: teacher(samples[None, :length]))
    if (mode := "precomputed_targets") in modes:
        yield mode, {"samples": samples[:min_length], "target": target_of(min_length)}
    if (mode := "precomputed_frontend_and_targets") in modes:
        length = min(min_length, SAMPLE_RATE)
        yield mode, {"frontend": patches_of(samples[None, :length]), "target": target_of(length)}


def _varied(
    clips: Iterable[tuple[Recording, Floats]], copies: int
) -> Iterator[tuple[Recording, Floats]]:
    """Each clip, and then copies of it at other speeds and gains, each to get its own target."""
    rng = np.random.default_rng(0)
    for recording, samples in clips:
        yield recording, samples
        for _ in range(copies):
            longer, louder = rng.uniform(-1, 1, 2).tolist()
            gain = 10 ** (_MAX_GAIN_DB * louder / 20)
            yield recording, np.clip(gain * stretch(samples, 1 + _MAX_STRETCH * longer), -1, 1)
