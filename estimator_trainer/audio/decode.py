"""Recordings as mono float32 samples at a chosen rate, in blocks so that memory stays flat.

Whatever FFmpeg reads will do, videos included. Full scale is 1: a 16-bit sample is divided by
32768. Times are a player's: they start at the first sample, after any encoder's delay that the file
states, or at a video's first picture if that comes earlier.
"""

from __future__ import annotations

import contextlib
import io
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from estimator_trainer.audio.faults import report_fault
from estimator_trainer.audio.sources import AUDIO_SUFFIXES, AudioSource
from estimator_trainer.audio.track import Silence, SoundTrack, open_track
from estimator_trainer.errors import UserError

if TYPE_CHECKING:
    import av

__all__ = [
    "AUDIO_SUFFIXES",
    "MAX_AUDIO_HOURS",
    "AudioInfo",
    "AudioSource",
    "Downmixer",
    "LiveAudio",
    "LiveResampler",
    "Samples",
    "audio_info",
    "is_16_bit",
    "open_live_pipe",
    "read_audio",
    "stream_audio",
    "wav_bytes",
]

Samples = NDArray[np.float32]

MAX_AUDIO_HOURS = 24
_SAMPLE_RATES = range(1_000, 768_001)
# FFmpeg's sample formats: NumPy's type, and the value of full scale.
_SAMPLE_FORMATS: dict[str, tuple[type, int]] = {
    "u8": (np.uint8, 2**7),
    "s16": (np.int16, 2**15),
    "s32": (np.int32, 2**31),
    "s64": (np.int64, 2**63),
    "flt": (np.float32, 1),
    "dbl": (np.float64, 1),
}
# Packets hold an encoder's delay and padding too, which a stated length leaves out.
_PADDING_SECS = 0.25
# Channels cancel if their sum has less than this share of the first one's power.
_CANCELLED_POWER = 0.04
# The power is estimated from every so many samples, and only once there are enough of those.
_POWER_STRIDE, _MIN_POWER_SAMPLES = 61, 16
_HELD_SAMPLES = 20  # At the lower rate: half of FFmpeg's filter, and its rounding.


class AudioInfo(NamedTuple):
    """`subtype` is `PCM_16` for lossless 16-bit audio, and otherwise the codec's name."""

    sample_rate: int
    num_samples: int
    channels: int
    subtype: str

    @property
    def secs(self) -> float:
        return self.num_samples / self.sample_rate


class LiveAudio(NamedTuple):
    """Mono sound that is still coming in. Asking for the next of its `blocks` waits for it."""

    sample_rate: int
    blocks: Iterator[Samples]


def audio_info(source: AudioSource) -> AudioInfo:
    """The format and length of `source`, which is a path, a file's contents or an open file.

    WAV and FLAC tell their length in the header. In other formats it may be missing or wrong, so
    the packets are counted, which reads the file and is right to within the encoder's padding.
    """
    with open_track(source) as track:
        _check_header(track)
        secs = track.stated_secs
        is_exact = track.codec.startswith(("pcm_", "flac"))
        if secs is None or not is_exact or secs > MAX_AUDIO_HOURS * 3600:
            counted_secs = 0.0
            for counted_secs in itertools.accumulate(track.packet_secs()):
                _check_length(track, counted_secs)
            if secs is None or abs(counted_secs - secs) > _PADDING_SECS:
                secs = counted_secs
        subtype = "PCM_16" if _is_16_bit(track) else track.codec.upper()
        rate = track.sample_rate
        return AudioInfo(rate, round(secs * rate), track.channels, subtype)


def is_16_bit(source: AudioSource) -> bool:
    """Whether `source` holds 16-bit samples without loss. Only its header is read."""
    with open_track(source) as track:
        return _is_16_bit(track)


def stream_audio(source: AudioSource, sample_rate: int) -> Iterator[Samples]:
    """Consecutive blocks of a recording, averaged over its channels and resampled without delay.

    Damage that can be passed over, and channels that cancel, are logged as warnings.

    Args:
        source: A path, a file's contents, or a file opened in binary mode. An open file is read
            from its start, by one stream at a time, and is left open.
        sample_rate: The rate of the blocks, in hertz.

    Raises:
        UserError: If the recording can't be read or decoded, or is past a limit.
    """
    with open_track(source) as track:
        _check_header(track)
        yield from _resampled(_mono_blocks(track, live=False), sample_rate)


@contextlib.contextmanager
def open_live_pipe(pipe: BinaryIO) -> Iterator[LiveAudio]:
    """The audio of an open `pipe`, as soon as it comes and at its own rate.

    It is read until it ends, whatever length its header states, and however long that takes.
    """
    with open_track(pipe, live=True) as track:
        _check_header(track)
        rate = track.sample_rate
        yield LiveAudio(rate, _resampled(_mono_blocks(track, live=True), rate))


def read_audio(source: AudioSource, sample_rate: int) -> Samples:
    """All the blocks of `stream_audio`, which describes the arguments, in one array."""
    return np.concatenate([np.zeros(0, np.float32), *stream_audio(source, sample_rate)])


def wav_bytes(samples: NDArray[np.int16], sample_rate: int) -> bytes:
    """A 16-bit WAV file of `samples`, whose rate in hertz is `sample_rate`."""
    import soundfile

    buffer = io.BytesIO()
    soundfile.write(buffer, samples, sample_rate, subtype="PCM_16", format="WAV")
    return buffer.getvalue()


class Downmixer:
    """Averages channels. If they cancel, as when a cable is wired wrongly, it takes the first.

    Args:
        name: What its warning calls the recording.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        # Over the recording so far, as one note may be out of phase between two microphones.
        self._sum_power = self._first_power = 0.0
        self._num_measured = 0
        self._warned = False

    def mono(self, channels: Sequence[NDArray[Any]], full_scale: int = 1) -> Samples:
        """The recording's next block, from the signed samples of each of its `channels`."""
        first, *others = channels
        # Adding one channel at a time is much faster than a mean along the short axis.
        mean = np.add(first, others[0], dtype=np.float32) if others else first.astype(np.float32)
        for channel in others[1:]:
            np.add(mean, channel, out=mean, dtype=np.float32)
        if (divisor := full_scale * len(channels)) > 1:
            mean /= np.float32(divisor)
        if full_scale == 1 and not np.isfinite(mean).all():
            raise UserError(f"{self._name} has samples that are NaN or infinite: correct them.")
        if not others:
            return mean
        self._sum_power += _power(mean) * (1 + len(others)) ** 2
        self._first_power += _power(first) / full_scale**2
        self._num_measured += int(np.count_nonzero(first[::_POWER_STRIDE]))
        is_cancelled = self._sum_power < _CANCELLED_POWER * self._first_power
        if not is_cancelled or self._num_measured < _MIN_POWER_SAMPLES:
            return mean
        if not self._warned:
            report_fault(self._name, "Its channels cancel each other, so only the first is used.")
            self._warned = True
        return first.astype(np.float32) / np.float32(full_scale)


class LiveResampler:
    """Resamples with a short filter. That of `stream_audio` holds back tens of milliseconds.

    Attributes:
        delay_secs: The most that it holds back. Times are not shifted.
    """

    def __init__(self, from_rate: int, to_rate: int) -> None:
        import av

        self._rate, self._new_frame = from_rate, av.AudioFrame
        self._resampler = (
            av.AudioResampler("flt", "mono", to_rate) if from_rate != to_rate else None
        )
        self.delay_secs = _HELD_SAMPLES / min(from_rate, to_rate) if self._resampler else 0.0

    def resample(self, samples: Samples, is_last: bool) -> Samples:
        """What follows from the next mono `samples`."""
        if not self._resampler:
            return samples
        frames = []
        if len(samples):
            frame = self._new_frame("flt", "mono", len(samples))
            frame.planes[0].update(samples.tobytes())
            frame.sample_rate = self._rate
            frames += self._resampler.resample(frame)
        if is_last:
            frames += self._resampler.resample(None)
        return np.concatenate([samples[:0], *(_channels(x, np.float32)[0] for x in frames)])


def _resampled(mono: Iterator[tuple[int, Samples]], sample_rate: int) -> Iterator[Samples]:
    # Where two files were joined, the rate may change.
    for rate, blocks in itertools.groupby(mono, lambda block: block[0]):
        if rate == sample_rate:
            yield from (samples for _, samples in blocks)
            continue
        resampler = soxr.ResampleStream(rate, sample_rate, 1, dtype="float32")
        for _, samples in blocks:
            yield resampler.resample_chunk(samples)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _mono_blocks(track: SoundTrack, live: bool) -> Iterator[tuple[int, Samples]]:
    """Each block's rate, and its samples."""
    downmixer = Downmixer(track.name)
    secs = 0.0
    for block in track.blocks():
        _check_rate(track, block.sample_rate)
        secs += block.samples / block.sample_rate
        if not live:
            _check_length(track, secs)
        if isinstance(block, Silence):
            yield block.sample_rate, np.zeros(block.samples, np.float32)
        else:
            sample_type, full_scale = _SAMPLE_FORMATS[block.format.packed.name]
            yield block.sample_rate, downmixer.mono(_channels(block, sample_type), full_scale)


def _power(samples: NDArray[Any]) -> float:
    """The sum of the squares of a few of the samples, which is enough to compare two channels."""
    return float(np.square(samples[::_POWER_STRIDE], dtype=np.float64).sum())


def _channels(frame: av.AudioFrame, sample_type: type) -> list[NDArray[Any]]:
    """The signed samples of each channel."""
    count = frame.layout.nb_channels
    planes: Sequence[Any] = frame.planes  # Their type doesn't say that they are buffers.
    channels: list[NDArray[Any]]
    if frame.format.is_planar:
        channels = [np.frombuffer(plane, sample_type, frame.samples) for plane in planes]
    else:
        interleaved: NDArray[Any] = np.frombuffer(planes[0], sample_type, frame.samples * count)
        channels = [interleaved[index::count] for index in range(count)]
    if sample_type is np.uint8:
        return [channel.astype(np.int16) - 128 for channel in channels]
    return channels


def _is_16_bit(track: SoundTrack) -> bool:
    is_lossless = track.codec.startswith(("pcm_s16", "flac", "alac"))
    return is_lossless and track.sample_format in ("s16", "s16p")


def _check_header(track: SoundTrack) -> None:
    _check_rate(track, track.sample_rate)
    # FFmpeg checks the length of uncompressed audio against the file's size, so it is reliable.
    if track.codec.startswith("pcm_") and track.stated_secs:
        _check_length(track, track.stated_secs)


def _check_rate(track: SoundTrack, sample_rate: int) -> None:
    if sample_rate not in _SAMPLE_RATES:
        raise UserError(
            f"{track.name} has a sample rate of {sample_rate} Hz: "
            f"resample it to between {_SAMPLE_RATES[0]} and {_SAMPLE_RATES[-1]} Hz."
        )


def _check_length(track: SoundTrack, secs: float) -> None:
    if secs > MAX_AUDIO_HOURS * 3600:
        raise UserError(
            f"{track.name} lasts at least {secs / 3600:.1f} hours, "
            f"and the limit is {MAX_AUDIO_HOURS}: split it."
        )
