"""A recording's sound track, opened and decoded by FFmpeg through PyAV."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, Literal, NamedTuple

import av

from estimator_trainer.audio.faults import report_fault
from estimator_trainer.audio.sources import AudioSource, open_source, source_name
from estimator_trainer.errors import UserError

__all__ = ["Silence", "SoundTrack", "open_track"]

_OPTIONS = {
    # A playlist, under any name, would make FFmpeg open the files and addresses that it lists.
    "protocol_whitelist": "none",
    # FFmpeg tries every format on the first packets of a 16-bit WAV file, in case they are DTS.
    # One small packet keeps that short, and is still large enough for reading to be fast.
    "max_probe_packets": "1",
    "max_size": "16384",
}
# Small packets, and no reading ahead to learn more than the header says.
_LIVE_OPTIONS = {**_OPTIONS, "max_size": "1024", "probesize": "4096", "analyzeduration": "1"}
# PyAV 18 raises on tags that aren't UTF-8 unless told not to. Later ones lack the argument.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__[:3] == "18." else {}
_BLOCK_VALUES, _LIVE_BLOCK_VALUES = 1 << 18, 1 << 9
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICS")
# The first four bytes of a chunked format, its chunk of samples, and how it writes sizes.
_CHUNKED: dict[bytes, tuple[bytes, Literal["little", "big"]]] = {
    b"RIFF": (b"data", "little"),
    b"FORM": (b"SSND", "big"),
}
_MAX_CHUNKS = 1000
_PADDING_BYTES = 1 << 12
# Timestamps that run ahead of the samples by more than this show that sound is missing. Those of
# FLAC and MP3 are exact; in other containers they are rounded, or come from a wall clock.
_EXACT_SLACK_SECS, _SLACK_SECS = 0.01, 0.1
# A longer jump is a clock that was reset, as in a captured broadcast.
_LONGEST_GAP_SECS = 60


class Silence(NamedTuple):
    """Stands for sound that is missing or damaged, so that what follows stays on time."""

    samples: int
    sample_rate: int


class _Pipe:
    """Gives FFmpeg the bytes that are there, without waiting for as many as it asks for."""

    def __init__(self, pipe: Any) -> None:
        self.read = pipe.read1


class SoundTrack:
    """The sound of an open recording. It can be gone through once."""

    def __init__(
        self, name: str, container: av.container.InputContainer, stale: bool, live: bool
    ) -> None:
        self.name = name
        self._block_values = _LIVE_BLOCK_VALUES if live else _BLOCK_VALUES
        self._container = container
        self._stream = _sound_stream(name, container)
        codec = self._stream.codec_context
        self.codec: str = codec.codec.canonical_name
        self.sample_rate: int = codec.sample_rate
        self.channels: int = codec.channels
        self.sample_format: str = codec.format.name
        #: The length that the header gives, or that FFmpeg guesses from the file's size.
        self.stated_secs: float | None = None
        if self._stream.duration and self._stream.time_base and not (stale or live):
            self.stated_secs = float(self._stream.duration * self._stream.time_base)

    def packet_secs(self) -> Iterator[float]:
        """How long each packet lasts. It is decoded only if the container doesn't tell exactly."""
        tick_secs = float(self._stream.time_base or 1)
        is_exact = tick_secs * self.sample_rate < 1.001
        for packet in self._container.demux(self._stream):
            if is_exact and packet.duration:
                yield packet.duration * tick_secs
            else:
                with contextlib.suppress(av.FFmpegError):
                    yield sum(frame.samples / frame.sample_rate for frame in packet.decode())

    def blocks(self) -> Iterator[av.AudioFrame | Silence]:
        """The sound in large frames. Their rate, format and channels may change along the way."""
        # A codec's frames are so short that NumPy's cost for each call would outweigh decoding.
        queue = av.AudioFifo()
        block_samples = self._block_values // self.channels
        for frame in self._frames():
            if isinstance(frame, Silence):
                yield from filter(None, [queue.read(), frame])
                continue
            frame.pts = None  # Or the queue would insist on exact timestamps.
            try:
                queue.write(frame)
            except ValueError:  # This frame is of another kind than those before it.
                yield from filter(None, [queue.read()])
                queue = av.AudioFifo()
                queue.write(frame)
            if queue.samples >= block_samples:
                yield from filter(None, [queue.read()])
        yield from filter(None, [queue.read()])

    def _frames(self) -> Iterator[av.AudioFrame | Silence]:
        has_exact_times = self._container.format.name in ("flac", "mp3")
        slack_secs = _EXACT_SLACK_SECS if has_exact_times else _SLACK_SECS
        decode = self._stream.codec_context.decode
        secs = 0.0
        # The timestamp of the first sample. FLAC's is known, so damage at its very start shows too.
        origin_secs = 0.0 if self._container.format.name == "flac" else None
        num_decoded = num_damaged = 0
        warned = False
        for packet in self._container.demux(self._stream):
            try:
                frames = decode(packet)
            except av.FFmpegError:
                if bytes(packet).startswith(_TAGS):  # Two files are joined here.
                    origin_secs = None
                elif origin_secs is not None or not num_decoded:  # Not the rest of a long tag.
                    num_damaged += 1
                continue
            for frame in frames:
                if (stamp_secs := frame.time) is not None:
                    if origin_secs is None:
                        origin_secs = stamp_secs - secs
                    gap_secs = stamp_secs - origin_secs - secs
                    if gap_secs > _LONGEST_GAP_SECS:
                        origin_secs += gap_secs
                    elif gap_secs > slack_secs:
                        if not warned:
                            fault = f"Sound is missing at {secs:.1f} s. Silence takes its place."
                            report_fault(self.name, fault)
                            warned = True
                        yield Silence(round(gap_secs * frame.sample_rate), frame.sample_rate)
                        secs += gap_secs
                secs += frame.samples / frame.sample_rate
                num_decoded += 1
                yield frame
        if num_damaged > num_decoded:
            raise UserError(f"{self.name} can't be decoded, as most of it is damaged or encrypted.")
        # For an MP3 or AAC file without a header, the stated length is only a guess.
        is_guess = self._container.format.name in ("mp3", "aac")
        if self.stated_secs and not is_guess and secs < self.stated_secs - 1:
            fault = f"It ends at {secs:.1f} s and states {self.stated_secs:.1f}: it may be cut off."
            report_fault(self.name, fault)


@contextlib.contextmanager
def open_track(source: AudioSource, *, live: bool = False) -> Iterator[SoundTrack]:
    """Whatever goes wrong with `source`, now or while it is decoded, is a `UserError`.

    A `live` source is an open, buffered pipe, which is decoded as its bytes come.
    """
    name = source_name(source)
    with contextlib.ExitStack() as stack:
        file: Any = _Pipe(source) if live else stack.enter_context(open_source(source))
        try:
            stale, options = False, _LIVE_OPTIONS
            if not live:
                stale = _outgrew_header(file, name)
                file.seek(0)
                options = {**_OPTIONS, "ignore_length": "1"} if stale else _OPTIONS
            # Not `container_options`, which warns of each one that this format has no use for.
            with av.open(file, "r", options=options, buffer_size=1 << 16, **_ANY_TAGS) as container:
                yield SoundTrack(name, container, stale, live)
        except av.FFmpegError as error:
            raise UserError(
                f"{name} can't be decoded ({error.strerror}): "
                "check that it is a whole audio or video file, or export it again."
            ) from None
        except OSError as error:
            raise UserError(f"{name} can't be read: {error.strerror or error}.") from None


def _sound_stream(name: str, container: av.container.InputContainer) -> av.AudioStream:
    """The track that a player would pick. Phones add one in a codec that FFmpeg lacks."""
    if not container.streams.audio:
        raise UserError(f"{name} has no sound track.")
    usable = [
        stream
        for stream in container.streams.audio
        if stream.codec_context and stream.codec_context.channels and stream.codec_context.format
    ]
    if not usable:
        raise UserError(f"{name} can't be decoded: it is damaged, or its codec is unknown.")
    chosen = max(usable, key=lambda stream: av.stream.Disposition.default in stream.disposition)
    for stream in container.streams:
        if stream is not chosen:
            stream.discard = av.stream.Discard.all  # So a video's pictures aren't even read.
    return chosen


def _outgrew_header(file: BinaryIO, name: str) -> bool:
    """Whether a WAV file's samples go on past their stated end, where FFmpeg would stop in silence.

    A recorder that is interrupted leaves such a file. Others that go on are refused.
    """
    head = file.read(12)
    if head[:4] not in _CHUNKED or head[8:] not in (b"WAVE", b"AIFF", b"AIFC"):
        return False
    samples_chunk, byte_order = _CHUNKED[head[:4]]
    file_size = file.seek(0, os.SEEK_END)
    position = len(head)
    for _ in range(_MAX_CHUNKS):
        file.seek(position)
        header = file.read(8)
        end = position + len(header) + int.from_bytes(header[4:], byte_order)
        position = end + end % 2
        if file_size - position < _PADDING_BYTES:
            return False
        if header[:4] == samples_chunk:
            break
    else:
        return False
    for start in (position, end):  # Some writers leave out the byte that makes a size even.
        file.seek(start)
        following = file.read(8)
        size = int.from_bytes(following[4:], byte_order)
        is_chunk = re.match(rb"[\w ]{4}", following) and start + size <= file_size
        if following[:4] not in _CHUNKED and (is_chunk or following.startswith(_TAGS)):
            return False
    if following[:4] in _CHUNKED or head[8:] != b"WAVE":
        raise UserError(f"{name} holds more sound than its header states: export it again.")
    return True
