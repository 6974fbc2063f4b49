"""The MAPS data set's "configuration 2": test on the real piano, train on the software ones."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from estimator_trainer.audio.decode import read_audio, wav_bytes
from estimator_trainer.data.files import find_files
from estimator_trainer.data.tfrecord import framed
from estimator_trainer.data.workers import map_items
from estimator_trainer.errors import UserError
from estimator_trainer.writing import atomic_write
from transcription.creation.parts import (
    Cutting,
    labels_sequence,
    new_record,
    wav_contents,
    with_sustain,
)
from transcription.models.onsets_frames.spectra import to_int16
from transcription.sources.folders import PAIRED_SUFFIXES, pair_files
from transcription.sources.labels import FilePair
from transcription.sources.public import MAPS_TEST_PIANOS
from transcription.sources.records import RawRecord

_log = logging.getLogger(__name__)
_TRAIN_PIANOS = ("AkPnBcht", "AkPnBsdf", "AkPnCGdD", "AkPnStgb", "SptkBGAm", "SptkBGCl", "StbgTGd2")
_STEM = re.compile(r"(?:.*MUS-)?(?P<work>.*?)(?:_(?P<piano>[^_]+))?", re.DOTALL)


def write_maps(input_dir: Path, output_dir: Path, cutting: Cutting, *, sustain: bool) -> None:
    """Writes `maps_config2_test.tfrecord`, of whole pieces, and `maps_config2_train.tfrecord`.

    No work of the test file is in the training file. With `sustain`, the pedal lengthens the notes.
    """
    pairs, unpaired, _ = pair_files(find_files(input_dir, PAIRED_SUFFIXES))
    for path in unpaired:
        _log.warning("Unpaired, so not used: %s", path)
    test = [pair for piano in MAPS_TEST_PIANOS for pair in pairs if _piano(pair) == piano]
    tested = {_names(pair)["work"] for pair in test}
    train = [pair for piano in _TRAIN_PIANOS for pair in pairs if _piano(pair) == piano]
    train = [pair for pair in train if _names(pair)["work"] not in tested]
    if not test and not train:
        raise UserError(
            f"--input_dir={input_dir} has no MAPS pieces, such as ENSTDkCl/MUS/*.wav with their "
            ".mid files: give the folder that MAPS was unpacked into."
        )

    def record(pair: FilePair, audio: bytes) -> RawRecord:
        sequence = labels_sequence(str(pair.labels), pair.labels.read_bytes())
        return new_record(pair.name, audio, sequence)

    def whole(pair: FilePair) -> Iterable[RawRecord]:
        samples = to_int16(read_audio(pair.audio, cutting.sample_rate))
        return [record(pair, wav_bytes(samples, cutting.sample_rate))]

    def parts(pair: FilePair) -> Iterable[RawRecord]:
        return cutting(record(pair, wav_contents(pair.audio, pair.name)))

    written = _write(output_dir / "maps_config2_test.tfrecord", test, whole, sustain)
    written += _write(output_dir / "maps_config2_train.tfrecord", train, parts, sustain)
    if not written:
        raise UserError(f"No piece in {input_dir} gave a record: see above, and --min_length.")


def _names(pair: FilePair) -> re.Match[str]:
    match = _STEM.fullmatch(pair.audio.stem)
    assert match is not None  # Any text matches.
    return match


def _piano(pair: FilePair) -> str | None:
    """Which piano plays a piece of music; None for MAPS's chords and single notes."""
    if pair.audio.parent.name == "MUS" and pair.audio.parent.parent.name in (
        MAPS_TEST_PIANOS + _TRAIN_PIANOS
    ):
        return pair.audio.parent.parent.name
    return _names(pair)["piano"] if "MUS-" in pair.audio.stem else None


def _write(
    path: Path,
    pairs: Sequence[FilePair],
    records: Callable[[FilePair], Iterable[RawRecord]],
    sustain: bool,
) -> int:
    def serialized(pair: FilePair) -> list[bytes]:
        return [(with_sustain(r) if sustain else r).serialize() for r in records(pair)]

    count = skipped = 0
    with atomic_write(path) as file:
        for result in map_items(serialized, pairs, path.name):
            if isinstance(result, UserError):
                _log.warning("Skipped: %s", result)
                skipped += 1
            else:
                file.writelines(map(framed, result))
                count += len(result)
    _log.info("Wrote %s: %d records; %d of %d pieces skipped.", path, count, skipped, len(pairs))
    return count
