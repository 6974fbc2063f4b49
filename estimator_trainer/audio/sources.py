"""Where a recording comes from: a path, its contents, or an open file."""

import contextlib
import errno
import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import BinaryIO, cast

from estimator_trainer.errors import UserError

__all__ = [
    "AUDIO_SUFFIXES",
    "LOSSLESS_SUFFIXES",
    "VIDEO_SUFFIXES",
    "AudioSource",
    "named_audio",
    "open_source",
    "source_name",
    "temporary_file",
]

AudioSource = str | os.PathLike[str] | bytes | BinaryIO
"""A file's path, its contents, or the file opened in binary mode, which is read from its start."""

LOSSLESS_SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".w64", ".rf64", ".aif", ".aiff", ".aifc", ".caf", ".au", ".snd"}
    | {".sph", ".flac", ".ape", ".wv", ".tta", ".tak", ".dsf"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv", ".3gp"}
    | {".3g2", ".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".mxf"}
)
#: What a search of a folder takes for a recording, videos included. A file that is named outright
#: may have any suffix.
AUDIO_SUFFIXES = (
    LOSSLESS_SUFFIXES
    | VIDEO_SUFFIXES
    | {".mp3", ".mp2", ".mpga", ".ogg", ".oga", ".opus", ".spx", ".m4a", ".m4b", ".m4r", ".aac"}
    | {".qta", ".wma", ".weba", ".mka", ".amr", ".awb", ".3ga", ".3gpp", ".ac3", ".eac3", ".mpc"}
)
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def source_name(source: AudioSource) -> str:
    """What messages call `source`."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else "The audio"


def named_audio(contents: bytes, name: str) -> BinaryIO:
    """A file's `contents` as a source that messages call `name`."""
    file = io.BytesIO(contents)
    file.name = name
    return file


@contextlib.contextmanager
def open_source(source: AudioSource) -> Iterator[BinaryIO]:
    """`source` as a file that can seek, at its start. A file that came open is left open.

    A pipe is copied to a temporary file. To read one more than once, decode what this gives.
    """
    name = source_name(source)
    with contextlib.ExitStack() as stack:
        try:
            file: BinaryIO
            if isinstance(source, str | os.PathLike):
                file = stack.enter_context(open(source, "rb", buffering=0))
            elif isinstance(source, bytes | bytearray | memoryview):
                file = io.BytesIO(source)
            elif isinstance(source, io.TextIOBase):
                raise UserError(f"{name} is open as text: open it with the mode 'rb'.")
            else:
                file = source
            if not (hasattr(file, "seekable") and file.seekable()):
                copy = stack.enter_context(temporary_file())
                shutil.copyfileobj(file, copy)
                copy.raw.name = name  # type: ignore[attr-defined]
                file = copy
            file.seek(0)
        except OSError as error:
            if error.errno in _DISK_FULL:
                raise
            raise UserError(f"{name} can't be read: {error.strerror or error}.") from None
        yield file


@contextlib.contextmanager
def temporary_file() -> Iterator[BinaryIO]:
    """A file without a name, so that nothing stays behind however the process ends.

    Raises:
        OSError: If the temporary folder is full. The message names that folder.
    """
    try:
        with tempfile.TemporaryFile() as file:
            yield cast(BinaryIO, file)
    except OSError as error:
        if error.errno not in _DISK_FULL or error.filename:
            raise
        cure = "Free some space in the temporary folder, or set TMPDIR to another"
        raise OSError(
            error.errno, f"{os.strerror(error.errno)}. {cure}", tempfile.gettempdir()
        ) from None
