"""Piano rolls: which notes are hits, missed or false, and a roll as a PNG file."""

from __future__ import annotations

import base64
import functools
import io
import math
import os
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from estimator_trainer.writing import atomic_write
from transcription.metrics import labelled_notes, match_notes
from transcription.notes import MIN_PITCH, NUM_KEYS, Notes
from transcription.report.note_table import clock, pitch_name
from transcription.report.pages import render_fragment

if TYPE_CHECKING:
    from PIL import ImageDraw

# Distinguishable with any colour vision.
COLOURS = {"hit": "#7fa8c9", "missed": "#e8890c", "false": "#a3175e"}
_PIXELS_PER_SEC = 50
_MIN_SECS = 6
_MAX_WIDTH = 16_000  # Many viewers refuse wider pictures; longer pieces are squeezed.
_KEY_HEIGHT, _LEFT, _TOP, _BOTTOM = 6, 36, 20, 32
_FLOOR = _TOP + NUM_KEYS * _KEY_HEIGHT
_BLACK_KEYS = (1, 3, 6, 8, 10)
_INK, _SOFT, _LOUD = "#444b53", "#b5d0e6", "#08306b"


class MatchedNotes(NamedTuple):
    """`found[i]` is the true note that `hits[i]` matches."""

    found: Notes
    hits: Notes
    missed: Notes
    false: Notes

    def layers(self) -> dict[str, Notes]:
        """What a piano roll draws, bottom first, under the names in `COLOURS`."""
        return {"hit": self.hits, "missed": self.missed, "false": self.false}


def matched_notes(reference: Notes, estimate: Notes) -> MatchedNotes:
    """Sorts the notes of `reference` and `estimate` by the matching behind `scores/note_f1`."""
    reference, estimate = labelled_notes(reference.on_keyboard(), estimate.on_keyboard())
    found, hits = match_notes(reference, estimate).T
    return MatchedNotes(
        reference.select(found),
        estimate.select(hits),
        reference.select(np.delete(np.arange(len(reference)), found)),
        estimate.select(np.delete(np.arange(len(estimate)), hits)),
    )


def save_pianoroll(
    path: str | os.PathLike[str], estimate: Notes, reference: Notes | None = None
) -> None:
    """Writes `pianoroll_png` to `path`."""
    with atomic_write(path) as file:
        file.write(pianoroll_png(estimate, reference))


def pianoroll_html(notes: Notes) -> str:
    """`pianoroll_png` for a notebook, in a box that scrolls sideways."""
    png = base64.b64encode(pianoroll_png(notes)).decode()
    return render_fragment("notebook.html", png=png, num_notes=len(notes))


def pianoroll_png(estimate: Notes, reference: Notes | None = None) -> bytes:
    """Draws the notes, louder ones darker; with a reference, as hits, misses and false notes."""
    from PIL import Image, ImageDraw  # A page does without it.

    sides = [estimate] if reference is None else [estimate, reference]
    secs = max(side.offset_secs.max(initial=_MIN_SECS) for side in sides)
    scale = min(_PIXELS_PER_SEC, _MAX_WIDTH / secs)
    image = Image.new("RGB", (_LEFT + math.ceil(secs * scale) + 16, _FLOOR + _BOTTOM), "white")
    draw = ImageDraw.Draw(image)
    _draw_grid(draw, secs, scale)
    if reference is None:
        layers, legend = {"": estimate.on_keyboard()}, {"soft": _SOFT, "loud": _LOUD}
    else:
        layers, legend = matched_notes(reference, estimate).layers(), COLOURS
    for kind, notes in layers.items():
        for onset, offset, pitch, velocity in zip(
            notes.onset_secs, notes.offset_secs, notes.pitches, notes.velocities, strict=True
        ):
            # Ending two pixels early keeps repeated notes apart.
            left, top = _LEFT + onset * scale, _top(pitch)
            box = (left, top, max(_LEFT + offset * scale - 2, left), top + _KEY_HEIGHT - 2)
            draw.rectangle(box, COLOURS.get(kind) or _shade(velocity))
    if len(estimate.pedal_secs):
        draw.text((2, _FLOOR + 1), "pedal", _INK)
    for down, up in _LEFT + estimate.pedal_secs * scale:
        draw.rectangle((down, _FLOOR + 5, max(up, down), _FLOOR + 9), _INK)
    for index, (name, colour) in enumerate(legend.items()):
        left = _LEFT + 70 * index
        draw.rectangle((left, 7, left + 14, 12), colour)
        draw.text((left + 19, 3), name, _INK)
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def _draw_grid(draw: ImageDraw.ImageDraw, secs: float, scale: float) -> None:
    for pitch in range(MIN_PITCH, MIN_PITCH + NUM_KEYS):
        top = _top(pitch)
        if pitch % 12 in _BLACK_KEYS:
            draw.rectangle((_LEFT, top, _LEFT + secs * scale, top + _KEY_HEIGHT - 1), "#f3f4f6")
        elif pitch % 12 == 0:
            draw.text((12, top - 4), pitch_name(pitch), _INK)
    step = next((step for step in (1, 2, 5, 15, 60, 300) if step * scale >= 50), 1800)
    for tick in range(0, int(secs) + 1, step):
        left = _LEFT + tick * scale
        draw.line((left, _TOP, left, _FLOOR), "#d9dde2")
        draw.text((left - 10, _FLOOR + 15), clock(tick), _INK)


def _top(pitch: int) -> int:
    return _FLOOR - (pitch - MIN_PITCH + 1) * _KEY_HEIGHT


@functools.cache
def _shade(velocity: int) -> tuple[int, ...]:
    ends = zip(bytes.fromhex(_SOFT[1:]), bytes.fromhex(_LOUD[1:]), strict=True)
    return tuple(round(soft + (loud - soft) * velocity / 127) for soft, loud in ends)
