"""A page for a recording with no labels: it plays the recording and its notes under a piano roll.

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
import soundfile

from estimator_trainer.audio.decode import audio_info
from estimator_trainer.audio.sources import AudioSource, temporary_file
from transcription.data.rows import Rows, spool
from transcription.notes import Notes
from transcription.report.pages import write_page
from transcription.sources.recordings import stream_part


class _Quality(NamedTuple):
    sample_rate: int
    #: libsndfile's scale, from 160 kbit/s at 0 to 8 at 1.
    compression: float


# 64 and 40 kbit/s. With less, an MP3 frame is too small to state the encoder's delay, and the
# recording would sound 50 ms after its notes.
_QUALITY, _LONG_QUALITY = _Quality(24_000, 0.63), _Quality(16_000, 0.79)
_LONG_SECS = 20 * 60
_PEAK = 0.9
_QUIETEST_PEAK = 0.01
# Browsers limit the length of one string.
_PART_BYTES = 3 << 20


def write_player(
    path: str | os.PathLike[str],
    notes: Notes,
    audio: AudioSource,
    *,
    title: str,
    span_secs: tuple[float, float],
) -> None:
    """Writes the page to `path`, with the part of `audio` that lies within `span_secs`."""
    start, end = span_secs
    is_long = min(audio_info(audio).secs, end) - start > _LONG_SECS
    quality = _LONG_QUALITY if is_long else _QUALITY
    blocks = stream_part(audio, quality.sample_rate, start, end)
    samples = spool(block.astype(np.float16) for block in blocks)
    piece = _piece(notes, start, start + len(samples) / quality.sample_rate)
    with temporary_file() as mp3:
        _encode(samples, quality, mp3)
        mp3.seek(0)
        parts = iter(functools.partial(mp3.read, _PART_BYTES), b"")
        recording = (base64.b64encode(part).decode() for part in parts)
        write_page(path, "player.html", title=title, piece=piece, recording=recording)


def _piece(notes: Notes, start_secs: float, end_secs: float) -> dict[str, Any]:
    """What the page's scripts get, as JSON."""
    notes = notes.select(np.argsort(notes.onset_secs, kind="stable"))
    return {
        "start": start_secs,
        "end": end_secs,
        "onsets": notes.onset_secs.round(3).tolist(),
        "offsets": notes.offset_secs.round(3).tolist(),
        "pitches": notes.pitches.tolist(),
        "velocities": notes.velocities.tolist(),
        "pedal": notes.pedal_secs.round(3).tolist(),
    }


def _encode(samples: Rows, quality: _Quality, mp3: IO[bytes]) -> None:
    """At a standard level, and at a constant bit rate, without which browsers seek inexactly."""
    peak = max(float(np.abs(block).max(initial=0)) for block in samples.blocks())
    gain = np.float32(_PEAK / max(peak, _QUIETEST_PEAK))
    output = _CheckedOutput(mp3)
    with soundfile.SoundFile(
        output,
        "w",
        quality.sample_rate,
        channels=1,
        format="MP3",
        bitrate_mode="CONSTANT",
        compression_level=quality.compression,
    ) as file:
        for block in samples.blocks():
            file.write(block.astype(np.float32) * gain)
    if output.error:
        raise output.error


class _CheckedOutput(io.FileIO):
    """Keeps a write's error, which libsndfile's callback would print as a traceback and ignore."""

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
