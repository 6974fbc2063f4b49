"""Where the audio in a file ends, for the formats in which FFmpeg would get that wrong.

FFmpeg stops without a word at the length in a WAV header, reads a truncated file without a word,
and can't follow an Ogg chain whose format changes.
"""

import io
import os
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, Literal, NamedTuple

from estimator_trainer.errors import UserError

TAG_MARKERS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICS")


class _Format(NamedTuple):
    """A format made of chunks, each with an id and a size. Lengths are in bytes."""

    first_chunk: int
    samples_id: bytes
    byte_order: Literal["little", "big"]
    id_length: int = 4
    size_length: int = 4
    alignment: int = 2
    size_counts_header: bool = False


_WAV, _AIFF = _Format(12, b"data", "little"), _Format(12, b"SSND", "big")
_FORMATS = {
    rb"RIFF....WAVE": _WAV,
    rb"FORM....AIF[FC]": _AIFF,
    rb"caff": _Format(8, b"data", "big", size_length=8, alignment=1),
    rb"riff": _Format(40, b"data", "little", 16, 8, alignment=8, size_counts_header=True),  # Wave64
}
_FILE_MARKERS = (b"RIFF", b"FORM")
_MAX_CHUNKS = 1000
_PADDING_BYTES = 1 << 12
# Programs that write to a pipe can't go back to state the size. They put about 2 or 4 GB.
_PLACEHOLDER_SIZES = (range(0x7F00_0000, 0x8000_1000), range(0xFFFF_0000, 1 << 32))
# A chunk's header, after a padding byte if there is one.
_CHUNK_HEADER_BYTES = 9
_MAX_METADATA_BYTES = 1 << 24
_BLOCK_BYTES = 1 << 20
_OGG_PAGE, _OGG_FIRST_PAGE = b"OggS\0", b"OggS\0\2" + bytes(8)
_OGG_HEADER_BYTES, _OGG_MAX_PAGE_BYTES = 27, 1 << 16


class _SamplesChunk(NamedTuple):
    format: _Format
    size: int
    end: int


def is_truncated(file: BinaryIO) -> bool:
    """Whether `file` ends within its chunk of samples, or within an Ogg page."""
    file_size = file.seek(0, os.SEEK_END)
    if _read(file, 0, len(_OGG_PAGE)) == _OGG_PAGE:
        tail_start = max(file_size - _OGG_MAX_PAGE_BYTES, 0)
        last = _read(file, tail_start, _OGG_MAX_PAGE_BYTES).rfind(_OGG_PAGE)
        return last >= 0 and _ogg_page_end(file, tail_start + last) > file_size
    chunk = _samples_chunk(file)
    if chunk is None or any(chunk.size in sizes for sizes in _PLACEHOLDER_SIZES):
        return False
    # Some writers count the header in the size. In 64 bits, the placeholder is -1 or 2**63 - 1.
    return chunk.end > file_size + _PADDING_BYTES and chunk.size < 1 << 62


def outgrew_header(file: BinaryIO, name: str) -> bool:
    """Whether a WAV file's samples go on past their stated end, as an interrupted recorder's do.

    Raises:
        UserError: For an AIFF file that does, or for two files joined.
    """
    chunk, file_size = _samples_chunk(file), file.seek(0, os.SEEK_END)
    if chunk is None or chunk.format not in (_WAV, _AIFF) or file_size - chunk.end < _PADDING_BYTES:
        return False
    following = _read(file, chunk.end, _CHUNK_HEADER_BYTES)
    return _samples_go_on(name, chunk, following, file_size - chunk.end)


class LivePipe:
    """Gives FFmpeg the bytes that have come, without waiting for as many as it asks for.

    FFmpeg is told to ignore a WAV header's length, so this ends the input where tags follow it.
    """

    def __init__(self, pipe: Any, name: str) -> None:
        self._pipe, self._name = pipe, name
        self._head = b""
        self._chunk: _SamplesChunk | None = None
        self._position = 0
        self._is_over = False

    def read(self, size: int) -> bytes:
        data = b"" if self._is_over else self._pipe.read1(size - _CHUNK_HEADER_BYTES)
        if self._chunk is None and self._position < _PADDING_BYTES:
            self._head += data
            self._chunk = _samples_chunk(io.BytesIO(self._head))
        if self._chunk and 0 <= (end := self._chunk.end - self._position) < len(data):
            data += self._pipe.read(max(end + _CHUNK_HEADER_BYTES - len(data), 0))
            following = data[end : end + _CHUNK_HEADER_BYTES]
            if not _samples_go_on(self._name, self._chunk, following, _MAX_METADATA_BYTES):
                data, self._is_over = data[:end], True
        self._position += len(data)
        return data


def ogg_links(file: BinaryIO) -> list[range]:
    """The bytes of each link of an Ogg chain, which is several files joined. Else of the whole."""
    file_size = file.seek(0, os.SEEK_END)
    starts, page_end = [0], 0
    if _read(file, 0, len(_OGG_PAGE)) == _OGG_PAGE:
        for position in _positions(file, _OGG_FIRST_PAGE, file_size):
            if position != page_end:  # The first pages of one link's streams come together.
                starts.append(position)
            page_end = _ogg_page_end(file, position)
    return list(map(range, starts, [*starts[1:], file_size]))


def _samples_chunk(file: BinaryIO) -> _SamplesChunk | None:
    head, file_size = _read(file, 0, 12), file.seek(0, os.SEEK_END)
    format = next((x for start, x in _FORMATS.items() if re.match(start, head, re.DOTALL)), None)
    if format is None:
        return None
    position, header_length = format.first_chunk, format.id_length + format.size_length
    for _ in range(_MAX_CHUNKS):
        if position + header_length > file_size:
            break
        header = _read(file, position, header_length)
        size = int.from_bytes(header[format.id_length :], format.byte_order)
        end = position + size + (0 if format.size_counts_header else header_length)
        if header.startswith(format.samples_id):
            return _SamplesChunk(format, size, end)
        position = end + -end % format.alignment
    return None


def _samples_go_on(name: str, chunk: _SamplesChunk, following: bytes, bytes_left: int) -> bool:
    """Whether the bytes `following` the stated end of `chunk` are samples, and not metadata."""
    if len(following) < _CHUNK_HEADER_BYTES:
        return False
    # Some writers leave out the byte that makes a size even.
    headers = following[chunk.end % 2 :], following
    is_joined = any(header.startswith(_FILE_MARKERS) for header in headers)
    for header in [] if is_joined else headers:
        size = int.from_bytes(header[4:8], chunk.format.byte_order)
        if header.startswith(TAG_MARKERS) or (re.match(rb"[\w ]{4}", header) and size < bytes_left):
            return False
    if is_joined or chunk.format is not _WAV:
        raise UserError(
            f"{name} holds more audio than its header states: export it again, as one WAV file."
        )
    return True


def _ogg_page_end(file: BinaryIO, start: int) -> int:
    """A page's header ends with its number of segments, and their sizes follow."""
    count = sum(_read(file, start + _OGG_HEADER_BYTES - 1, 1))
    return start + _OGG_HEADER_BYTES + count + sum(file.read(count))


def _positions(file: BinaryIO, marker: bytes, file_size: int) -> Iterator[int]:
    for start in range(0, file_size, _BLOCK_BYTES):
        block = _read(file, start, _BLOCK_BYTES + len(marker) - 1)
        yield from (start + match.start() for match in re.finditer(re.escape(marker), block))


def _read(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)
