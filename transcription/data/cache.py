"""The feature cache: a file for each piece, named after its content and the featurizer's settings.

Files are written whole or not at all and never changed, so any number of processes can share the
folder, and anything in it can be deleted at any time. Past a size limit, the files that have
gone unused for longest are.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import json
import logging
import os
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

import numpy as np

from estimator_trainer.audio.decode import wav_bytes
from estimator_trainer.audio.faults import collected_faults
from estimator_trainer.errors import UserError
from estimator_trainer.storage import cache_folder
from estimator_trainer.writing import atomic_write
from transcription.data.featurizer import Featurizer, ReadsPreprocessed
from transcription.data.label_timing import ALIGNMENT_RULES, misalignment
from transcription.data.stored import FORMAT, Stored
from transcription.sources.labels import FilePair
from transcription.sources.piece import (
    READING_RULES,
    Piece,
    PieceRef,
    Preprocessed,
    late_notes_fault,
)

_log = logging.getLogger(__name__)

_FOLDER_VARIABLE = "ESTIMATOR_TRAINER_CACHE"
_LIMIT_VARIABLE = "ESTIMATOR_TRAINER_CACHE_GB"
_DEFAULT_LIMIT_GB = 30
# Only what has the form of our own names is ever deleted, in case the folder holds other things.
_HEX = "[0-9a-f]"
_OUR_FILES = (
    f"features/{_HEX * 16}/{_HEX * 32}",
    f"digests/{_HEX * 32}",
    f"alignments/{_HEX * 32}",
)
# The digest of a larger file is remembered, so that a data set isn't read again at each start.
_REHASHED_BYTES = 1 << 20
# A file changed this recently could change again without its times showing it.
_SETTLED_SECS = 2


def _limit_bytes() -> float:
    text = os.environ.get(_LIMIT_VARIABLE) or _DEFAULT_LIMIT_GB
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise UserError(f"{_LIMIT_VARIABLE}={text} must be a number of gigabytes, such as 30.")


class FeatureCache:
    """One featurizer's part of the cache."""

    def __init__(self, featurizer: Featurizer) -> None:
        self._featurizer = featurizer
        self._limit_bytes = _limit_bytes()
        labels = [featurizer.sustain, _is_for_drums(featurizer)]
        settings = [FORMAT.decode(), READING_RULES, *labels, dict(featurizer.cache_key)]
        settings += _own_code(featurizer)
        self.folder = cache_folder().absolute() / "features" / _key(settings)[:16]
        self._digests = cache_folder().absolute() / "digests"
        self._digest = functools.lru_cache(maxsize=64)(self._file_digest)

    def trim(self, in_use: Collection[Stored]) -> None:
        """Brings the whole cache under its limit, as far as it can without the pieces `in_use`."""
        files = {}
        for pattern in _OUR_FILES:
            for path in cache_folder().absolute().glob(pattern):
                with contextlib.suppress(OSError):  # Another process may be trimming too.
                    files[path] = path.stat()
        excess = sum(stat.st_size for stat in files.values()) - self._limit_bytes
        unused = files.keys() - {stored.file.path for stored in in_use}
        freed = 0
        for path in sorted(unused, key=lambda path: files[path].st_atime_ns):
            if freed >= excess:
                break
            with contextlib.suppress(OSError):
                path.unlink()
                freed += files[path].st_size
        limit = f"{_LIMIT_VARIABLE}={self._limit_bytes / 1e9:g}"
        if freed:
            _log.info(
                "Removed %.0f MB of the least recently used features (%s).", freed / 1e6, limit
            )
        if freed < excess:
            _log.warning("These features alone are over %s. They stay while in use.", limit)

    def get(self, ref: PieceRef) -> Stored:
        """The piece's features, prepared now if they are missing or damaged.

        Raises `UserError` for a piece that can't be used, and `OSError` if the cache can't be.
        """
        path = self.folder / self._content_key(ref)
        stored = Stored.open(path)
        if stored is None:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                store(self._featurizer, ref.load(), path, ref.name)
            except OSError as error:
                raise OSError(
                    f"Can't write features to {cache_folder()} ({error.strerror or error}): "
                    f"make room, or set {_FOLDER_VARIABLE} to another folder."
                ) from error
            stored = Stored.open(path)
        if stored is None:
            raise OSError(f"{path} went missing as soon as it was written.")
        _mark_used(path)
        return dataclasses.replace(stored, id=stored.id or ref.name)

    def misalignment(self, ref: PieceRef) -> str:
        """`alignment.misalignment` of the piece, which is worked out once for all featurizers."""
        key = _key([READING_RULES, ALIGNMENT_RULES, self._content_key(ref)])
        path = cache_folder().absolute() / "alignments" / key
        with contextlib.suppress(OSError, ValueError):
            verdict: str = json.loads(path.read_bytes())
            _mark_used(path)
            return verdict
        piece = ref.load()
        verdict = misalignment(piece) if isinstance(piece, Piece) else ""
        _remember(path, json.dumps(verdict).encode())
        return verdict

    def _content_key(self, ref: PieceRef) -> str:
        try:
            return _key([[self._digest(file) for file in ref.files], ref.offset])
        except OSError as error:
            raise UserError(f"{error.filename} can't be read: {error.strerror}.") from None

    def _file_digest(self, path: Path) -> str:
        with path.open("rb") as file:
            stat = os.fstat(file.fileno())
            identity = [str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
            memo = self._digests / _key(identity)
            with contextlib.suppress(OSError, ValueError):
                if len(remembered := memo.read_bytes()) == hashlib.sha256().digest_size:
                    _mark_used(memo)
                    return remembered.hex()
            settled = time.time() - stat.st_ctime > _SETTLED_SECS
            digest = hashlib.file_digest(file, "sha256").digest()
        if stat.st_size > _REHASHED_BYTES and settled:
            _remember(memo, digest)
        return digest.hex()


def store(featurizer: Featurizer, piece: Piece | Preprocessed, path: Path, name: str) -> None:
    """Prepares the piece, which messages call `name`, and writes it for `Stored.open`."""
    # The arrays may be made only as they are written, so that is when decoding finds its faults.
    with collected_faults() as warnings:
        if isinstance(piece, Piece):
            piece, changes = piece.cleaned(drums=_is_for_drums(featurizer))
            secs, arrays = piece.secs, featurizer.prepare(piece)
            warnings += changes
            if fault := late_notes_fault(piece.performance, secs):
                warnings.append(fault)
        elif isinstance(featurizer, ReadsPreprocessed):
            secs, arrays = piece.length / featurizer.frames_per_second, featurizer.adopt(piece)
        else:
            raise UserError(f"{name} is preprocessed, and this config needs the audio itself.")
        if not secs:
            raise UserError(f"{name} holds no audio.")
        notes = piece.performance.notes(featurizer.sustain)
        on_keyboard = notes.on_keyboard()
        has_rolls = isinstance(piece, Preprocessed) and bool(piece.labels["frames"].any())
        Stored.write(
            path,
            arrays,
            on_keyboard,
            # A file's id is its path, which differs between copies of the same content.
            id="" if piece.id == name else piece.id,
            secs=secs,
            num_off_keyboard=len(notes) - len(on_keyboard),
            has_notes=len(on_keyboard) > 0 or has_rolls,
            warnings=warnings,
        )


def _own_code(featurizer: Featurizer) -> list[str]:
    """Digests that change when a user edits their featurizer. Ours have a version in their key.

    The source files miss what is imported or typed in a notebook, so the features of a fixed clip
    count too.
    """
    classes = type(featurizer).__mro__
    if classes[0].__module__.startswith("transcription."):
        return []
    contents = []
    for cls in classes:
        with contextlib.suppress(OSError, TypeError):  # It has no file.
            contents.append(Path(inspect.getfile(cls)).read_bytes())
    # A featurizer may fail on our clip, and still work on its own data.
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(Exception):
        audio, labels, features = (Path(folder, name) for name in ("a.wav", "a.csv", "features"))
        noise = np.random.default_rng(0).integers(-20_000, 20_000, 48_000, np.int16)
        audio.write_bytes(wav_bytes(noise, 16_000))
        labels.write_text("onset_secs,offset_secs,midi_pitch,velocity\n0.5,1.2,60,40\n1,2,38,99\n")
        store(featurizer, FilePair(audio, labels).load(), features, str(audio))
        contents.append(features.read_bytes())
    return [hashlib.sha256(content).hexdigest() for content in contents]


def _is_for_drums(featurizer: Featurizer) -> bool:
    """A featurizer that wants the notes of the drum channel has a true attribute `drums`."""
    return getattr(featurizer, "drums", False)


def _remember(path: Path, contents: bytes) -> None:
    with contextlib.suppress(OSError):  # It only saves time.
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path, announce=False) as file:
            file.write(contents)


def _mark_used(path: Path) -> None:
    """Many file systems don't note a read by themselves."""
    with contextlib.suppress(OSError):  # The file may be another user's.
        os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))


def _key(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
