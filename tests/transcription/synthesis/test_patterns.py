import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from transcription.notes import Notes
from transcription.synthesis.patterns import drum_pattern, piano_pattern
from transcription.synthesis.variation import cut_part, vary_playing


def test_twenty_minutes_of_patterns_play_every_key_both_softly_and_loudly():
    notes = piano_pattern(np.random.default_rng(0), 1200)
    for dynamic in (notes.velocities < 50, notes.velocities > 80):
        assert set(notes.pitches[dynamic]) == set(range(21, 109))
    assert set(notes.velocities // 16) == set(range(8))
    assert 0.2 < np.diff(notes.pedal_secs).sum() / 1200 < 0.7


@given(st.integers(0, 10_000), st.booleans())
def test_patterns_and_their_variations_can_be_played(seed, drums):
    rng = np.random.default_rng(seed)
    pattern = (drum_pattern if drums else piano_pattern)(rng, 8)
    varied = vary_playing(pattern, rng, drums=drums)
    for notes in (pattern, varied):
        assert len(notes)
        assert ((notes.onset_secs >= 0) & (notes.onset_secs < notes.offset_secs)).all()
        assert ((notes.pitches >= 21) & (notes.pitches <= 108)).all()
        assert ((notes.velocities >= 1) & (notes.velocities <= 127)).all()
        assert (np.diff(notes.pedal_secs.ravel()) > 0).all()
    assert not drums or (varied.pitches == pattern.pitches).all()


def test_a_part_keeps_the_pedal_that_was_already_down():
    onsets = np.array([1.0, 11, 19, 21])
    pedal = np.array([[0, 2], [9, 12.0]])
    part = cut_part(Notes(onsets, onsets + 3, np.arange(60, 64), np.full(4, 80), pedal), 10, 20)
    assert part.pitches.tolist() == [61, 62]
    np.testing.assert_allclose([part.onset_secs, part.offset_secs], [[1.3, 9.3], [4.3, 10.8]])
    np.testing.assert_allclose(part.pedal_secs, [[0.3, 2.3]])
