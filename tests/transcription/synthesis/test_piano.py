import numpy as np
import pytest

from transcription.notes import Notes
from transcription.synthesis.piano import AdditivePiano


def one_note(pitch, velocity=80, secs=1.0):
    return Notes(*(np.array([value]) for value in (0.5, 0.5 + secs, pitch, velocity)))


@pytest.mark.parametrize("pitch", [45, 69, 90, 108])
def test_a_note_starts_on_time_is_in_tune_and_stops_when_released(pitch):
    audio = AdditivePiano().play(one_note(pitch))
    assert np.argmax(np.abs(audio) > 0.1 * np.abs(audio).max()) / 16000 == pytest.approx(
        0.5, abs=0.003
    )
    hz = 440 * 2 ** ((pitch - 69) / 12)
    spectrum = np.abs(np.fft.rfft(audio, 160_000))[: int(15 * hz)]
    assert spectrum.argmax() / 10 == pytest.approx(hz, rel=0.015)  # Octaves are stretched.
    assert audio[29_000:].std() < 0.01 * audio[23_000:24_000].std()


def test_harder_is_louder_and_a_note_may_outlast_its_tone():
    soft, loud = (AdditivePiano().play(one_note(60, velocity, secs=20)) for velocity in (30, 110))
    assert loud.std() > 4 * soft.std() > 0
