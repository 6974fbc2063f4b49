"""A recording in any form that a caller may have it, as something that the decoder reads."""

from __future__ import annotations

import contextlib
import io
import math
import os
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from estimator_trainer.audio.decode import stream_audio
from estimator_trainer.audio.faults import collected_faults, report_fault
from estimator_trainer.audio.sources import (
    AudioSource,
    named_audio,
    open_source,
    source_name,
    temporary_file,
)
from estimator_trainer.audio.track import open_track
from estimator_trainer.errors import UserError

Audio = AudioSource | ArrayLike
"""A file's path, its contents, an open binary file, or samples."""

_SILENCE_CHECK_RATE = 16_000
_MIN_SAMPLES = 2048  # One window of the spectrogram.
_SILENT_PEAK = 2 / 32768  # 16-bit silence, dithered.
_MAX_CHANNELS = 64
_AU_FLOAT = 6
_SAMPLE_RATES = range(1_000, 768_001)


@contextlib.contextmanager
def open_recording(audio: Audio, sample_rate: float | None = None) -> Iterator[BinaryIO]:
    """`audio` as a file that can be decoded several times. Each of its faults is logged once.

    Samples, and only they, need their `sample_rate`.
    """
    is_file = isinstance(audio, str | os.PathLike | bytes | bytearray | memoryview)
    if is_file or hasattr(audio, "read"):
        if sample_rate is not None:
            raise UserError("sample_rate is for an array. A file states its own: leave it out.")
        source = cast(AudioSource, os.path.expanduser(audio) if isinstance(audio, str) else audio)
    else:
        source = named_audio(_wav_of_samples(audio, sample_rate), "The array")
    with open_source(source) as file, collected_faults() as faults:
        yield file
    for fault in faults:
        report_fault(source_name(source), fault)


def has_sound(source: AudioSource) -> bool:
    """Whether there is anything to transcribe. It reads no further than it must."""
    num_samples, peak = 0, 0.0
    for block in stream_audio(source, _SILENCE_CHECK_RATE):
        num_samples += len(block)
        peak = max(peak, np.abs(block).max(initial=0))
        if num_samples >= _MIN_SAMPLES and peak > _SILENT_PEAK:
            return True
    return False


def stream_part(
    source: AudioSource, sample_rate: int, start_secs: float, end_secs: float
) -> Iterator[NDArray[np.float32]]:
    """The blocks of `stream_audio` between two times. Decoding stops at the second."""
    position = 0
    for block in stream_audio(source, sample_rate):
        bounds = np.array([start_secs, end_secs]) * sample_rate - position
        first, stop = bounds.clip(0, len(block)).round().astype(int)
        yield block[first:stop]
        position += len(block)
        if position >= end_secs * sample_rate:
            return


@contextlib.contextmanager
def part_of(
    source: AudioSource, start_secs: float, end_secs: float
) -> Iterator[tuple[AudioSource, float]]:
    """The recording between two times as a temporary file, and the time at which that ends.

    The whole recording is given as it is, and ends at infinity.
    """
    if start_secs == 0 and end_secs == math.inf:
        yield source, math.inf
        return
    with open_track(source) as track:
        rate = track.sample_rate
    with temporary_file() as file:
        # An AU file of one channel of floats, which needn't state its length and may have any.
        file.write(struct.pack(">4sIiIII4x", b".snd", 28, -1, _AU_FLOAT, rate, 1))
        num_samples = 0
        for block in stream_part(source, rate, start_secs, end_secs):
            file.write(block.astype(">f4").tobytes())
            num_samples += len(block)
        file.flush()
        yield file, start_secs + num_samples / rate


def _wav_of_samples(audio: Any, sample_rate: float | None) -> bytes:
    """The file that these samples would be saved as, so that arrays and files share one decoder."""
    try:
        samples = np.asarray(audio)
    except ValueError:  # Such as a pair of an array and its rate.
        samples = np.asarray(None)
    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2):
        raise UserError(
            "audio must be a path, a file's bytes, an open binary file, or an array of samples "
            f"with one or two axes, not this {type(audio).__name__}."
        )
    if sample_rate is None:
        raise UserError("An array of samples needs its rate: add sample_rate=44100, for instance.")
    check_sample_rate(sample_rate)
    if samples.ndim == 2 and samples.size:
        samples = np.moveaxis(samples, channel_axis(samples.shape), 1)
    else:
        samples = samples.ravel()
    import soundfile

    file = io.BytesIO()
    if samples.dtype == np.int16:
        soundfile.write(file, samples, int(sample_rate), "PCM_16", format="RF64")
    else:
        soundfile.write(file, float_samples(samples), int(sample_rate), "FLOAT", format="RF64")
    return file.getvalue()


def channel_axis(shape: tuple[int, ...]) -> int:
    """The shorter of two axes: soundfile gives [samples, channels], and librosa the transpose."""
    if min(shape) > _MAX_CHANNELS:
        raise UserError(f"An array of shape {shape} has over {_MAX_CHANNELS} channels.")
    return 0 if shape[0] < shape[1] else 1


def check_sample_rate(sample_rate: float) -> None:
    """Raises `UserError` unless an array of samples can have it."""
    if sample_rate not in _SAMPLE_RATES:
        raise UserError(
            f"sample_rate={sample_rate!r} must be a whole number of hertz from "
            f"{_SAMPLE_RATES[0]} to {_SAMPLE_RATES[-1]}."
        )


def float_samples(samples: NDArray[Any]) -> NDArray[np.float32]:
    """Integers are scaled by their type's range."""
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    if samples.dtype.itemsize > 4:
        raise UserError(
            f"Samples of type {samples.dtype} have no usual scale. Give floats or int16."
        )
    half_range = np.float32(2 ** (8 * samples.dtype.itemsize - 1))
    scaled = samples.astype(np.float32) / half_range
    return scaled - 1 if samples.dtype.kind == "u" else scaled
