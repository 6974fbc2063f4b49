import copy

import numpy as np
import pytest

from estimator_trainer.audio.decode import wav_bytes
from transcription.data.rows import spool
from transcription.inference.pitch_curves import measure_curves
from transcription.notes import BentNotes, Notes, StoredCurves

RATE = 16000
SECS = np.arange(4 * RATE) / RATE
VIBRATO = 60 * np.sin(2 * np.pi * 6 * SECS)
SLIDE = np.interp(SECS, [1, 1.3], [-150, 0])


def recording(cents_by_pitch, a4_hz=440):
    audio = np.random.default_rng(0).normal(0, 0.02, len(SECS))
    for pitch, cents in cents_by_pitch.items():
        phase = 2 * np.pi * np.cumsum(a4_hz * 2 ** ((pitch - 69 + cents / 100) / 12)) / RATE
        audio += sum(np.sin(number * phase) / number for number in range(1, 6))
    return wav_bytes((4000 * audio).astype(np.int16), RATE)


def whole_notes(pitches):
    count = len(pitches)
    return Notes(np.zeros(count), np.full(count, 4.0), np.array(pitches), np.full(count, 80))


@pytest.mark.parametrize("truth", [{45: SLIDE}, {88: VIBRATO}, {60: SLIDE, 67: VIBRATO}])
def test_each_note_follows_its_own_vibrato_or_slide(truth):
    curves = measure_curves(recording(truth), whole_notes(list(truth)))
    for curve, cents in zip(curves, truth.values(), strict=True):
        assert np.percentile(abs(curve - cents[::160]), 90) < 10


def test_bends_count_from_a_stated_tuning():
    [curve] = measure_curves(recording({69: 20 + 0 * SECS}, 415), whole_notes([69]), 415)
    assert np.median(curve) == pytest.approx(20, abs=2)


def test_silence_is_not_bent():
    [curve] = measure_curves(wav_bytes(np.zeros(RATE, np.int16), RATE), whole_notes([60]))
    assert not curve.any()


def test_a_curve_does_not_depend_on_notes_at_other_times():
    audio = recording({60: VIBRATO})
    onsets, offsets = np.array([3.0, 0.0, 2.004]), np.array([3.005, 2.0, 2.6])
    notes = Notes(onsets, offsets, np.full(3, 60), np.full(3, 80))
    for index, curve in enumerate(measure_curves(audio, notes)):
        [alone] = measure_curves(audio, notes.select([index]))
        np.testing.assert_allclose(curve, alone, atol=0.01)


def test_hours_of_curves_are_indexed_picked_and_copied_like_a_list():
    cents = np.arange(10, dtype=np.float32)
    curves = StoredCurves(spool(cents), np.array([[7, 10], [0, 2], [2, 7]]))
    notes = BentNotes(**vars(whole_notes([60, 62, 64])), bend_cents=curves)
    picked = notes.select(notes.pitches != 62).bend_cents
    for found in picked, curves[::2], copy.deepcopy(picked):
        assert [curve.tolist() for curve in found] == [[7, 8, 9], [2, 3, 4, 5, 6]]
    assert curves[-2].tolist() == [0, 1]
