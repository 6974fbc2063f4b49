"""A recording's sound track, opened and decoded by FFmpeg through PyAV.

PyAV is slow to import, and commands that are given only MIDI files do without it.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, NamedTuple, cast

from estimator_trainer.audio import containers
from estimator_trainer.audio.faults import report_fault
from estimator_trainer.audio.sources import AudioSource, open_source, source_name, temporary_file
from estimator_trainer.errors import UserError

if TYPE_CHECKING:
    import av

__all__ = ["Silence", "SoundTrack", "open_track"]

_OPTIONS = {
    # A playlist, under any name, would make FFmpeg open the files and addresses that it lists.
    "protocol_whitelist": "none",
    # FFmpeg tries every format on the first packets of a 16-bit WAV file, in case they are DTS.
    # One small packet keeps that short, and is still large enough for reading to be fast.
    "max_probe_packets": "1",
    "max_size": "16384",
}
_TO_THE_END = {**_OPTIONS, "ignore_length": "1"}
# Small packets, and no reading ahead to learn more than the header says.
_LIVE_OPTIONS = {**_TO_THE_END, "max_size": "1024", "probesize": "4096", "analyzeduration": "1"}
_BLOCK_VALUES, _LIVE_BLOCK_VALUES = 1 << 18, 1 << 9
_COPY_BYTES = 1 << 20
# Timestamps that run ahead of the samples by more than this show that audio is missing. Those of
# FLAC and MP3 are exact; in other containers they are rounded, or come from a wall clock.
_EXACT_SLACK_SECS, _SLACK_SECS = 0.01, 0.1
# A longer jump is a clock that was reset, as in a captured broadcast.
_LONGEST_GAP_SECS = 60

_Links = Generator["av.container.InputContainer", None, None]
_Length = Literal["stated", "unknown", "truncated"]


class Silence(NamedTuple):
    """Replaces audio that is missing or damaged, so that what follows stays on time."""

    samples: int
    sample_rate: int


class SoundTrack:
    """The audio of an open recording. It can be iterated once.

    Args:
        name: What messages call the recording.
        links: Its container, or that of each link of an Ogg chain in turn.
        length: Whether the length that the first of them states holds for the recording.
        live: Whether to give small blocks, as soon as they are decoded.
    """

    def __init__(self, name: str, links: _Links, length: _Length, live: bool) -> None:
        self.name = name
        self._block_values = _LIVE_BLOCK_VALUES if live else _BLOCK_VALUES
        streams = (_audio_stream(name, container) for container in links)
        stream = next(streams)
        self._streams = itertools.chain([stream], streams)
        codec = stream.codec_context
        self.codec: str = codec.codec.canonical_name
        self.sample_rate: int = codec.sample_rate
        self.channels: int = codec.channels
        self.sample_format: str = codec.format.name
        self._delay_secs = _delay_after_video(stream)
        #: The length that the header gives, or that FFmpeg guesses from the file's size.
        self.stated_secs: float | None = None
        if length == "stated" and (secs := _stated_secs(stream)):
            self.stated_secs = self._delay_secs + secs
        self._is_truncated = length == "truncated"
        self._is_length_guessed = False

    def packet_secs(self) -> Iterator[float]:
        """How long each packet lasts. It is decoded only if the container doesn't tell exactly."""
        import av

        yield self._delay_secs
        for stream in self._streams:
            tick_secs = float(stream.time_base or 1)
            is_exact = tick_secs * stream.codec_context.sample_rate < 1.001
            for packet in _container(stream).demux(stream):
                # The duration of a short Ogg file's last packet may have wrapped around.
                if is_exact and packet.duration and packet.duration * tick_secs < _LONGEST_GAP_SECS:
                    yield packet.duration * tick_secs
                else:
                    with contextlib.suppress(av.FFmpegError):
                        yield sum(frame.samples / frame.sample_rate for frame in packet.decode())

    def blocks(self) -> Iterator[av.AudioFrame | Silence]:
        """The audio in large frames. Their rate, format and channels may change along the way."""
        import av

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
        secs = self._delay_secs
        for start in range(0, delay := round(secs * self.sample_rate), _BLOCK_VALUES):
            yield Silence(min(delay - start, _BLOCK_VALUES), self.sample_rate)
        for stream in self._streams:
            secs = yield from self._decode(stream, secs)
        stated_secs = 0 if self._is_length_guessed else self.stated_secs or 0
        if self._is_truncated:
            report_fault(self.name, f"It ends at {secs:.1f} s, in mid-stream: it may be cut off.")
        elif stated_secs - secs > min(_SLACK_SECS + stated_secs / 4, 1):
            fault = f"It ends at {secs:.1f} s and states {stated_secs:.1f}: it may be cut off."
            report_fault(self.name, fault)

    def _decode(
        self, stream: av.AudioStream, secs: float
    ) -> Generator[av.AudioFrame | Silence, None, float]:
        """The frames of `stream`, which starts `secs` into the recording. Returns where it ends."""
        import av

        container = _container(stream)
        has_exact_times = container.format.name in ("flac", "mp3")
        slack_secs = _EXACT_SLACK_SECS if has_exact_times else _SLACK_SECS
        decode = stream.codec_context.decode
        origin_secs = None  # The timestamp of the recording's first sample.
        num_decoded = num_damaged = 0
        warned = False
        stated_bytes = (self.stated_secs or 0) * (stream.codec_context.bit_rate or 0) / 8
        for number, packet in enumerate(container.demux(stream)):
            if number == 0 and container.format.name in ("mp3", "aac"):
                # Without a header, FFmpeg guesses a length that the file's bytes just fill.
                audio_bytes = (container.size or 0) - (packet.pos or 0)
                self._is_length_guessed = stated_bytes < 1.02 * audio_bytes
            try:
                frames = decode(packet)
            except av.FFmpegError:
                if bytes(packet).startswith(containers.TAG_MARKERS):  # Two files are joined here.
                    origin_secs = None
                elif origin_secs is not None or not num_decoded:  # Not the rest of a long tag.
                    num_damaged += 1
                continue
            # FLAC counts its frames from 0, unless it was cut from a longer file.
            if not num_decoded and container.format.name == "flac" and (num_damaged or not frames):
                origin_secs = 0.0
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
        return secs


@contextlib.contextmanager
def open_track(source: AudioSource, *, live: bool = False) -> Iterator[SoundTrack]:
    """Whatever goes wrong with `source`, now or while it is decoded, is a `UserError`.

    A `live` source is an open, buffered pipe, which is decoded as its bytes come.
    """
    import av

    name = source_name(source)
    with contextlib.ExitStack() as stack:
        length: _Length
        file: Any = source if live else stack.enter_context(open_source(source))
        try:
            if live:
                links, length = _opened(containers.LivePipe(file, name), _LIVE_OPTIONS), "unknown"
            else:
                links, length = _opened_file(file, name)
            stack.callback(links.close)
            yield SoundTrack(name, links, length, live)
        except av.FFmpegError as error:
            raise UserError(
                f"{name} can't be decoded ({error.strerror}): "
                "check that it is a whole audio or video file, or export it again."
            ) from None
        except OSError as error:
            if error.filename:  # The temporary folder's fault, not the recording's.
                raise
            raise UserError(f"{name} can't be read: {error.strerror or error}.") from None


def _opened_file(file: BinaryIO, name: str) -> tuple[_Links, _Length]:
    spans, is_stale = containers.ogg_links(file), containers.outgrew_header(file, name)
    length: _Length = "unknown" if is_stale or len(spans) > 1 else "stated"
    if containers.is_truncated(file):
        length = "truncated"
    file.seek(0)
    if len(spans) > 1:
        return _opened_chain(file, spans), length
    return _opened(file, _TO_THE_END if is_stale else _OPTIONS), length


def _opened(file: Any, options: dict[str, str]) -> _Links:
    import av

    # PyAV 18 raises on tags that aren't UTF-8 unless told not to. Later ones lack the argument.
    any_tags: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__[:3] == "18." else {}
    # Not `container_options`, which warns of each one that this format has no use for.
    with av.open(file, "r", options=options, buffer_size=1 << 16, **any_tags) as container:
        yield container


def _opened_chain(file: BinaryIO, spans: list[range]) -> _Links:
    # Each link is copied: a view written in Python would lose a Ctrl-C that came within PyAV.
    for span in spans:
        with temporary_file() as link:
            file.seek(span.start)
            for start in span[::_COPY_BYTES]:
                link.write(file.read(min(span.stop - start, _COPY_BYTES)))
            link.seek(0)
            yield from _opened(link, _OPTIONS)


def _audio_stream(name: str, container: av.container.InputContainer) -> av.AudioStream:
    """The track that a player would pick. Phones add one in a codec that FFmpeg lacks."""
    import av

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


def _container(stream: av.AudioStream) -> av.container.InputContainer:
    return cast("av.container.InputContainer", stream.container)


def _delay_after_video(stream: av.AudioStream) -> float:
    """How long a player shows a video before its audio starts."""
    import av

    container, cover = _container(stream), av.stream.Disposition.attached_pic
    has_video = any(cover not in video.disposition for video in container.streams.video)
    if not (has_video and stream.start_time and stream.time_base) or container.start_time is None:
        return 0.0
    secs = float(stream.start_time * stream.time_base) - container.start_time / av.time_base
    is_reset = secs > _LONGEST_GAP_SECS and container.format.name in ("mpeg", "mpegts")
    return 0.0 if is_reset else max(secs, 0.0)


def _stated_secs(stream: av.AudioStream) -> float | None:
    import av

    container = _container(stream)
    if container.format.name == "flac" and stream.start_time:
        return None  # It was cut from a longer file without encoding, and has that one's header.
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if container.duration and len(container.streams) == 1 and not container.start_time:
        return container.duration / av.time_base  # Matroska states only the whole file's.
    return None
