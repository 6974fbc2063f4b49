"""Audio files as mono float32 samples at a chosen rate, in blocks so that memory stays flat.

Integer samples are scaled as libsndfile does it: 16-bit ones are divided by 32768.
"""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from estimator_trainer.errors import UserError

__all__ = [
    "AUDIO_SUFFIXES",
    "MAX_AUDIO_HOURS",
    "UNDECODABLE_SUFFIXES",
    "UNNAMED_AUDIO",
    "AudioInfo",
    "AudioSource",
    "audio_info",
    "read_audio",
    "stream_audio",
    "wav_bytes",
]

AudioSource = str | os.PathLike[str] | bytes
"""A file's path, or its contents."""

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".flac", ".aif", ".aiff", ".aifc", ".caf", ".w64", ".rf64", ".au"}
    | {".ogg", ".oga", ".opus", ".mp3"}
)
#: A search for recordings should find these too, so that the user is told to convert them.
UNDECODABLE_SUFFIXES = frozenset({".m4a", ".aac", ".wma"})
MAX_AUDIO_HOURS = 24
#: What messages call audio that is given as bytes.
UNNAMED_AUDIO = "The embedded audio"
_SAMPLE_RATES = range(1_000, 768_001)
_BLOCK_VALUES = 1 << 18
_UNKNOWN_LENGTH = 2**63 - 1  # What libsndfile reports for a stream that doesn't state one.
_SPARE_BYTES = 1 << 12  # More than an MP3's last frames, which may be only padding.


class AudioInfo(NamedTuple):
    """What a file's header says. `subtype` is libsndfile's, such as `PCM_16`."""

    sample_rate: int
    num_samples: int
    channels: int
    subtype: str

    @property
    def secs(self) -> float:
        return self.num_samples / self.sample_rate


class _ForwardReader(soundfile.SoundFile):
    """soundfile seeks after every read of a file that allows it, which restarts an MP3 decoder."""

    def seekable(self) -> bool:
        return False


def audio_info(source: AudioSource) -> AudioInfo:
    with _opened(source) as (file, _):
        return AudioInfo(file.samplerate, file.frames, file.channels, file.subtype)


def stream_audio(source: AudioSource, sample_rate: int) -> Iterator[NDArray[np.float32]]:
    """Consecutive blocks of `source`, averaged over its channels and resampled without delay."""
    with _opened(source) as (file, raw):
        blocks = _mono_blocks(file, raw, _name(source))
        if file.samplerate == sample_rate:
            yield from blocks
            return
        resampler = soxr.ResampleStream(file.samplerate, sample_rate, 1, dtype="float32")
        for block in blocks:
            yield resampler.resample_chunk(block)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def read_audio(source: AudioSource, sample_rate: int) -> NDArray[np.float32]:
    """All of `stream_audio` in one array."""
    return np.concatenate([np.zeros(0, np.float32), *stream_audio(source, sample_rate)])


def wav_bytes(samples: NDArray[np.int16], sample_rate: int) -> bytes:
    """A 16-bit WAV file."""
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, sample_rate, subtype="PCM_16", format="WAV")
    return buffer.getvalue()


def _mono_blocks(
    file: soundfile.SoundFile, raw: BinaryIO, name: str
) -> Iterator[NDArray[np.float32]]:
    while len(block := file.read(_BLOCK_VALUES // file.channels, "float32", always_2d=True)):
        # Much faster than a mean along the short axis.
        mono = sum(block.T[1:], block[:, 0]) / np.float32(file.channels)
        if not np.isfinite(mono).all():
            raise UserError(f"{name} has samples that are NaN or infinite: export it again.")
        yield mono
    if _stopped_early(file, raw):
        raise UserError(f"{name} holds more sound than its header states: export it again.")


def _stopped_early(file: soundfile.SoundFile, raw: BinaryIO) -> bool:
    """libsndfile ends at the stated length, which for an MP3 that states none is a guess."""
    position, following = raw.tell(), int.from_bytes(raw.read(2))
    end = raw.seek(0, os.SEEK_END)
    if file.format == "MP3":
        at_frame = following >> 5 == 0x7FF  # Otherwise the rest is tags.
        return at_frame and end - position > _SPARE_BYTES + end // 100
    # A recorder that is interrupted leaves a length of 0.
    return not file.frames and end > 16 * _SPARE_BYTES


def _name(source: AudioSource) -> str:
    return UNNAMED_AUDIO if isinstance(source, bytes) else os.fspath(source)


@contextlib.contextmanager
def _opened(source: AudioSource) -> Iterator[tuple[soundfile.SoundFile, BinaryIO]]:
    name = _name(source)
    try:
        with contextlib.ExitStack() as stack:
            raw: BinaryIO
            if isinstance(source, bytes):
                file = _ForwardReader(raw := io.BytesIO(source))
            else:
                # Opened here because libsndfile calls every failure to open a "System error".
                raw = stack.enter_context(open(source, "rb", buffering=0))
                file = _ForwardReader(os.dup(raw.fileno()))
            stack.enter_context(file)
            _check_limits(file, name)
            yield file, raw
    except soundfile.LibsndfileError as error:
        raise UserError(
            f"{name} can't be decoded ({error.error_string.rstrip('.')}): "
            "convert it to WAV, FLAC, Ogg or MP3."
        ) from None
    except OSError as error:
        raise UserError(f"{name} can't be read: {error.strerror}.") from None


def _check_limits(file: soundfile.SoundFile, name: str) -> None:
    if file.samplerate not in _SAMPLE_RATES:
        raise UserError(
            f"{name} has a sample rate of {file.samplerate} Hz: "
            f"resample it to between {_SAMPLE_RATES[0]} and {_SAMPLE_RATES[-1]} Hz."
        )
    if file.frames == _UNKNOWN_LENGTH:
        raise UserError(f"{name} doesn't state its length, so it may be cut off: export it again.")
    hours = file.frames / file.samplerate / 3600
    if hours > MAX_AUDIO_HOURS:
        raise UserError(
            f"{name} lasts {hours:.1f} hours, and the limit is {MAX_AUDIO_HOURS}: split it."
        )
