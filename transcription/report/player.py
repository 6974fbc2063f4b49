"""Pages that play: a recording and its notes, under a piano roll or another view of them.

The recording goes into the page as MP3, a part at a time, so that memory stays flat. The notes are
played by the browser.
"""

from __future__ import annotations

import base64
import functools
import io
import os
from typing import IO, Any, NamedTuple

import numpy as np

from estimator_trainer.audio.decode import audio_info
from estimator_trainer.audio.sources import AudioSource, temporary_file
from transcription.data.rows import Rows, spool
from transcription.notes import BEND_STEP_SECS, Notes, curves_of
from transcription.report.pages import write_page
from transcription.sources.recordings import stream_part


class _Quality(NamedTuple):
    sample_rate: int
    bit_rate: int


_QUALITY, _LONG_QUALITY = _Quality(24_000, 64_000), _Quality(16_000, 40_000)
# LAME's quick search. Its thorough one would take longer than transcribing does.
_LAME_OPTIONS = {"compression_level": "7"}
_LONG_SECS = 20 * 60
_PEAK = 0.9
_QUIETEST_PEAK = 0.01
# Browsers limit the length of one string.
_PART_BYTES = 3 << 20


def write_player(
    path: str | os.PathLike[str],
    notes: Notes,
    performance: AudioSource | Notes | None,
    *,
    title: str,
    span_secs: tuple[float, float],
    template: str = "piano_roll.html",
    **values: object,
) -> None:
    """Writes a page that plays the `notes`, their `performance` or both.

    Args:
        path: The file.
        notes: The browser synthesizes them, with their pitch bends.
        performance: A recording, or the notes of a performed MIDI file, if there is either.
        title: The page's heading.
        span_secs: The part that it plays. Only a recording's may end at infinity.
        template: One that extends `player.html`.
        values: The template's own.
    """
    start, end = span_secs
    piece = {"start": start, "end": end, "notes": _as_json(notes)}
    write = functools.partial(write_page, path, template, title=title, piece=piece, **values)
    if isinstance(performance, Notes):
        piece["performed"] = _as_json(performance)
    if performance is None or isinstance(performance, Notes):
        return write(recording=None)
    is_long = min(audio_info(performance).secs, end) - start > _LONG_SECS
    quality = _LONG_QUALITY if is_long else _QUALITY
    blocks = stream_part(performance, quality.sample_rate, start, end)
    samples = spool(block.astype(np.float16) for block in blocks)
    piece["end"] = start + len(samples) / quality.sample_rate
    with temporary_file() as mp3:
        _encode(samples, quality, mp3)
        mp3.seek(0)
        parts = iter(functools.partial(mp3.read, _PART_BYTES), b"")
        return write(recording=(base64.b64encode(part).decode() for part in parts))


def _as_json(notes: Notes) -> dict[str, Any]:
    """What the scripts' `Timeline` takes."""
    notes = notes.select(np.argsort(notes.onset_secs, kind="stable"))
    curves = curves_of(notes)
    return {
        "onsets": notes.onset_secs.round(3).tolist(),
        "offsets": notes.offset_secs.round(3).tolist(),
        "pitches": notes.pitches.tolist(),
        "velocities": notes.velocities.tolist(),
        "pedal": notes.pedal_secs.round(3).tolist(),
        "bends": [
            np.rint(curve).astype(int).tolist() for curve in ([] if curves is None else curves)
        ],
        "bendStep": BEND_STEP_SECS,
    }


def _encode(samples: Rows, quality: _Quality, mp3: IO[bytes]) -> None:
    """At a standard level, and at a constant bit rate, without which browsers seek inexactly."""
    import av  # A page without a recording does without it.

    peak = max(float(np.abs(block).max(initial=0)) for block in samples.blocks())
    gain = np.float32(_PEAK / max(peak, _QUIETEST_PEAK))
    output = _CheckedOutput(mp3)
    with av.open(output, "w", format="mp3") as container:
        stream = container.add_stream("libmp3lame", quality.sample_rate, _LAME_OPTIONS)
        assert isinstance(stream, av.AudioStream)
        stream.layout, stream.bit_rate = "mono", quality.bit_rate
        # Firefox skips the encoder's delay only if the header has a name that it knows.
        stream.metadata["encoder"] = "Lavc"
        for block in filter(len, samples.blocks()):
            frame = av.AudioFrame.from_ndarray(
                block[None].astype(np.float32) * gain, "fltp", "mono"
            )
            frame.sample_rate = quality.sample_rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    if output.error:
        raise output.error


class _CheckedOutput(io.FileIO):
    """Keeps a write's error, which PyAV would also print as a traceback while it closes."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file.fileno(), "r+", closefd=False)
        self.error: OSError | None = None

    def write(self, data: Any) -> int:
        unwritten = memoryview(data)
        try:
            while unwritten:
                unwritten = unwritten[super().write(unwritten) :]
        except OSError as error:
            self.error = error
        return len(data)
