"""The feature cache: a file for each piece, named after its content and the featurizer's settings.

Files are written whole or not at all and never changed, so any number of processes can share the
folder, and anything in it can be deleted at any time.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import time
from pathlib import Path

from estimator_trainer.errors import UserError
from estimator_trainer.writing import atomic_write
from transcription.data.featurizer import Featurizer, ReadsPreprocessed
from transcription.data.piece import Piece, PieceRef, Preprocessed
from transcription.data.stored import FORMAT, Stored

__all__ = ["FeatureCache", "cache_folder", "store"]

_VARIABLE = "ESTIMATOR_TRAINER_CACHE"
# The digest of a larger file is remembered, so that a data set isn't read again at each start.
_REHASHED_BYTES = 1 << 20
# A file changed this recently could change again without its times showing it.
_SETTLED_SECS = 2
_ABANDONED_SECS = 3600


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get(_VARIABLE) or Path(base, "estimator-trainer")).expanduser()


class FeatureCache:
    """One featurizer's part of the cache."""

    def __init__(self, featurizer: Featurizer) -> None:
        self._featurizer = featurizer
        settings = [FORMAT.decode(), featurizer.sustain, dict(featurizer.cache_key)]
        self.folder = cache_folder().absolute() / "features" / _key(settings)[:16]
        self._digests = cache_folder().absolute() / "digests"
        self._digest = functools.lru_cache(maxsize=64)(self._file_digest)

    def tidy(self) -> None:
        """Removes what killed processes left half-written."""
        for path in self.folder.glob(".*.partial"):
            with contextlib.suppress(OSError):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECS:
                    path.unlink()

    def get(self, ref: PieceRef) -> Stored:
        """The piece's features, prepared now if they are missing or damaged.

        Raises `UserError` for a piece that can't be used, and `OSError` if the cache can't be.
        """
        try:
            path = self.folder / _key([[self._digest(file) for file in ref.files], ref.offset])
        except OSError as error:
            raise UserError(f"{error.filename} can't be read: {error.strerror}.") from None
        stored = Stored.open(path)
        if stored is None:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                store(self._featurizer, ref.load(), path, ref.name)
            except OSError as error:
                raise OSError(
                    f"Can't write features to {cache_folder()} ({error.strerror or error}): "
                    f"make room, or set {_VARIABLE} to another folder."
                ) from error
            stored = Stored.open(path)
        if stored is None:
            raise OSError(f"{path} went missing as soon as it was written.")
        return dataclasses.replace(stored, id=stored.id or ref.name)

    def _file_digest(self, path: Path) -> str:
        with path.open("rb") as file:
            stat = os.fstat(file.fileno())
            identity = [str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
            memo = self._digests / _key(identity)
            with contextlib.suppress(OSError, ValueError):
                if len(remembered := memo.read_bytes()) == hashlib.sha256().digest_size:
                    return remembered.hex()
            settled = time.time() - stat.st_ctime > _SETTLED_SECS
            digest = hashlib.file_digest(file, "sha256").digest()
        if stat.st_size > _REHASHED_BYTES and settled:
            with contextlib.suppress(OSError):  # It only saves time.
                memo.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(memo, announce=False) as file:
                    file.write(digest)
        return digest.hex()


def store(featurizer: Featurizer, piece: Piece | Preprocessed, path: Path, name: str) -> None:
    """Prepares the piece, which messages call `name`, and writes it for `Stored.open`."""
    if isinstance(piece, Piece):
        secs, arrays = piece.secs, featurizer.prepare(piece)
    elif isinstance(featurizer, ReadsPreprocessed):
        secs, arrays = piece.length / featurizer.frames_per_second, featurizer.adopt(piece)
    else:
        raise UserError(f"{name} is preprocessed, and this config needs the audio itself.")
    if not secs:
        raise UserError(f"{name} holds no audio.")
    notes = piece.performance.notes(featurizer.sustain)
    on_keyboard = notes.on_keyboard()
    Stored.write(
        path,
        arrays,
        on_keyboard,
        # A file's id is its path, which differs between copies of the same content.
        id="" if piece.id == name else piece.id,
        secs=secs,
        num_off_keyboard=len(notes) - len(on_keyboard),
    )


def _key(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
