import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcription.creation.mixes import choose_mixes
from transcription.creation.parts import cut_points
from transcription.midi.reader import MidiFile
from transcription.midi.writer import midi_bytes
from transcription.notes import Notes

# At 100 samples a second, it changes sign at 0.69 s, 1.39 s and so on.
SQUARE_WAVE = np.resize(np.repeat(np.float32([1, -1]), 70), 10_000)


def cuts(spans, pedal=(), min_secs=5, max_secs=20):
    on, off = np.array(spans, float).T
    pitches = np.arange(len(on)) + 30
    notes = Notes(on, off, pitches, pitches, np.reshape(pedal, (-1, 2)))
    performance = MidiFile.parse("", midi_bytes(notes)).performance()
    return cut_points(performance, SQUARE_WAVE, 100, min_secs, max_secs)


@pytest.mark.parametrize(
    ("spans", "pedal", "cut"),
    [
        ([(0, 18), (22, 25)], [], 20),  # In a silence, as late as allowed.
        ([(0, 10), (12, 25)], [], 11),  # In the middle of the last silence.
        ([(0, 2), (3, 25)], [], 19.59),  # That silence is too early, so at a zero crossing.
        ([(0, 19.7), (21, 25)], [0, 25], 20),  # While only the pedal holds, which has no crossing.
    ],
)
def test_a_cut_breaks_as_little_as_it_can(spans, pedal, cut):
    assert cuts(spans, pedal) == pytest.approx([0, cut, 25])


def test_equal_limits_give_equal_parts():
    assert cuts([(0, 25)], min_secs=10, max_secs=10) == [0, 10, 20]


@given(
    st.lists(st.tuples(st.floats(0, 80), st.floats(0.1, 15)), min_size=1, max_size=30),
    st.integers(0, 6),
)
def test_parts_keep_to_their_limits(notes, min_secs):
    lengths = np.diff(cuts([(on, on + secs) for on, secs in notes], (), min_secs, 7))
    assert (lengths > 0).all()
    assert (lengths <= 7 + 1e-9).all()
    assert (lengths[:-1] >= min_secs).all()


def test_mixes_are_distinct_and_never_hold_a_record_twice():
    mixes = choose_mixes([list("abcd"), list("abcd")], 100)
    assert sorted(map("".join, mixes)) == ["ab", "ac", "ad", "bc", "bd", "cd"]
