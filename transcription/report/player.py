"""A page for a recording with no labels: it plays the recording and its notes under a piano roll.

The recording goes into the page as MP3, a part at a time, so that memory stays flat. The notes are
played by the browser.
"""

from __future__ import annotations

import base64
import json
import os
import tempfile
from html import escape
from importlib import resources
from string import Template
from typing import IO, NamedTuple

import numpy as np
import soundfile

from estimator_trainer.audio.decode import audio_info
from estimator_trainer.audio.sources import AudioSource
from estimator_trainer.writing import atomic_write
from transcription.data.rows import Rows, spool
from transcription.notes import Notes
from transcription.recordings import stream_part

__all__ = ["write_player"]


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
_SCRIPTS = ("player_piece.js", "player_synthesizer.js", "player_roll.js", "player.js")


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
    files = resources.files(__package__)
    top, bottom = files.joinpath("player.html").read_text("utf-8").split("$recording")
    script = "\n".join(files.joinpath(name).read_text("utf-8") for name in _SCRIPTS)
    with tempfile.TemporaryFile() as mp3, atomic_write(path) as page:
        _encode(samples, quality, mp3)
        # File names need not be valid Unicode.
        page.write(Template(top).substitute(title=escape(title)).encode(errors="replace"))
        mp3.seek(0)
        while part := mp3.read(_PART_BYTES):
            page.write(b'<script type="text/plain" class="recording">')
            page.write(base64.b64encode(part) + b"</script>\n")
        page.write(Template(bottom).substitute(piece=piece, script=script).encode())


def _piece(notes: Notes, start_secs: float, end_secs: float) -> str:
    """Numbers only, so that it is safe inside a script element."""
    notes = notes.select(np.argsort(notes.onset_secs, kind="stable"))
    piece = {
        "start": start_secs,
        "end": end_secs,
        "onsets": notes.onset_secs.round(3).tolist(),
        "offsets": notes.offset_secs.round(3).tolist(),
        "pitches": notes.pitches.tolist(),
        "velocities": notes.velocities.tolist(),
        "pedal": notes.pedal_secs.round(3).tolist(),
    }
    return json.dumps(piece, separators=(",", ":"))


def _encode(samples: Rows, quality: _Quality, mp3: IO[bytes]) -> None:
    """At a standard level, and at a constant bit rate, without which browsers seek inexactly."""
    peak = max(float(np.abs(block).max(initial=0)) for block in samples.blocks())
    gain = np.float32(_PEAK / max(peak, _QUIETEST_PEAK))
    with soundfile.SoundFile(
        mp3,
        "w",
        quality.sample_rate,
        channels=1,
        format="MP3",
        bitrate_mode="CONSTANT",
        compression_level=quality.compression,
    ) as file:
        for block in samples.blocks():
            file.write(block.astype(np.float32) * gain)
