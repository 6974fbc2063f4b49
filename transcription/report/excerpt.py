"""The stretch of a piece with the most errors, as sound that a page can embed."""

from __future__ import annotations

import base64
import io
import logging
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from estimator_trainer.audio.decode import AudioSource, read_audio
from estimator_trainer.audio.faults import collected_faults
from estimator_trainer.errors import UserError
from transcription.notes import Notes
from transcription.report.comparison import Comparison
from transcription.synthesis.pairs import SAMPLE_RATE, normalized
from transcription.synthesis.piano import AdditivePiano

__all__ = ["Excerpt", "audible", "worst_excerpt"]

_log = logging.getLogger(__name__)
_SECS = 10


class Excerpt(NamedTuple):
    """A span in seconds, with data URLs of the recording and of the transcription played back."""

    span: tuple[float, float]
    recording: str
    transcription: str


def audible(source: AudioSource | None) -> NDArray[np.float32]:
    """A recording as `ScoredPiece.load_audio` gives it. The report can do without one."""
    try:
        if source is not None:
            with collected_faults():  # They bear on the scores, and are logged with those.
                return read_audio(source, SAMPLE_RATE)
    except UserError as error:
        _log.warning("The report has no sound for this piece: %s", error)
    return np.zeros(0, np.float32)


def worst_excerpt(audio: NDArray[np.float32], estimate: Notes, comparison: Comparison) -> Excerpt:
    """The ten seconds in which the most missed and false notes start."""
    errors = np.sort(np.r_[comparison.missed.onset_secs, comparison.false.onset_secs])
    within = np.searchsorted(errors, errors + _SECS - 1) - np.arange(len(errors))
    secs = len(audio) / SAMPLE_RATE
    start = max(min(errors[within.argmax()] - 0.5 if len(errors) else 0, secs - _SECS), 0)
    end = min(start + _SECS, secs)
    recording = audio[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
    notes = estimate.select((estimate.offset_secs > start) & (estimate.onset_secs < end))
    shifted = Notes(
        notes.onset_secs - start,
        np.minimum(notes.offset_secs, end) - start,
        notes.pitches,
        notes.velocities,
    )
    played = np.pad(AdditivePiano().play(shifted), (0, len(recording)))[: len(recording)]
    return Excerpt((start, end), _data_url(recording), _data_url(played))


def _data_url(audio: NDArray[np.float32]) -> str:
    file = io.BytesIO()
    soundfile.write(file, normalized(audio), SAMPLE_RATE, format="MP3")
    return "data:audio/mpeg;base64," + base64.b64encode(file.getvalue()).decode()
