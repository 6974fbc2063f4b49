import numpy as np

from transcription.notes import Notes
from transcription.synthesis.acoustics import play_acoustically
from transcription.synthesis.piano import AdditivePiano
from transcription.synthesis.variation import lift_fingers

RATE = 16000


def notes_of(onsets, offsets, pitches, pedal=()):
    pedal = np.array(pedal, float).reshape(-1, 2)
    velocities = np.full(len(onsets), 80)
    return Notes(np.array(onsets), np.array(offsets), np.array(pitches), velocities, pedal)


def test_resonance_and_noises_begin_with_the_playing_and_end_when_the_pedal_rises():
    keys = notes_of([1.0, 1.5], [1.2, 1.7], [60, 60], pedal=[(1.1, 3)])
    sounding = notes_of([1.0, 1.5], [1.5, 3.0], [60, 60], pedal=[(1.1, 3)])
    play = AdditivePiano().play
    bare = play(sounding)[: 3 * RATE]
    changes = []
    for seed in range(6):
        audio = play_acoustically(sounding, keys, play, np.random.default_rng(seed))
        assert not audio[:RATE].any()
        assert audio[int(3.6 * RATE) :].std() < 0.01 * audio.std()
        changes.append((audio[: 3 * RATE] - bare).std() / bare.std())
    assert 0.05 < np.median(changes) < 1


def test_fingers_leave_keys_that_a_transcription_held_for_as_long_as_the_pedal():
    onsets = np.arange(8) / 4
    sounding = notes_of(onsets, np.full(8, 3.0), 60 + np.arange(8), pedal=[(0, 3)])
    lifted = lift_fingers(sounding, sounding, np.random.default_rng(0))
    assert (lifted.offset_secs - onsets)[:-1].max() < 0.3


def test_a_pianists_own_releases_are_kept():
    onsets = np.arange(8) / 4
    sounding = notes_of(onsets, np.full(8, 3.0), 60 + np.arange(8), pedal=[(0, 3)])
    keys = notes_of(onsets, onsets + 0.6, 60 + np.arange(8), pedal=[(0, 3)])
    lifted = lift_fingers(keys, sounding, np.random.default_rng(0))
    np.testing.assert_array_equal(lifted.offset_secs, keys.offset_secs)
