import numpy as np
import pytest

from transcription.midi.writer import write_midi
from transcription.notes import Notes


@pytest.fixture(scope="session")
def compose():
    """Writes a random piece in 4/4 at 120 a minute: a tune in eighths, over a bass in quarters."""

    def write(path, bars=8, seed=0):
        rng = np.random.default_rng(seed)
        onsets = np.r_[np.arange(8 * bars) / 4, np.arange(4 * bars) / 2]
        tune = rng.choice([65, 67, 69, 72, 74, 77, 79], 8 * bars)
        pitches = np.r_[tune, rng.choice([43, 46, 50, 52, 57], 4 * bars)]
        notes = Notes(onsets, onsets + 0.2, pitches, np.full(len(onsets), 64))
        notes = notes.select(np.lexsort((pitches, onsets)))
        path.parent.mkdir(parents=True, exist_ok=True)
        write_midi(path, notes)
        return notes

    return write


@pytest.fixture(scope="session")
def perform():
    """Plays stretches of a piece, given in its seconds: slowly, with rubato, and chords spread."""

    def play(notes, stretches=((0, np.inf),), pause_secs=1.5):
        rng, start, parts = np.random.default_rng(0), 1.0, []
        for first, stop in stretches:
            part = notes.select((notes.onset_secs >= first) & (notes.onset_secs < stop))
            secs = part.onset_secs - first
            onsets = start + 1.3 * secs + 0.3 * np.sin(secs) + rng.normal(0, 0.01, len(part))
            parts.append((onsets, part.pitches))
            start = onsets.max() + pause_secs
        onsets, pitches = map(np.concatenate, zip(*parts, strict=True))
        return Notes(onsets, onsets + 0.18, pitches, rng.integers(60, 90, len(onsets)))

    return play
