import numpy as np
import pytest

from transcription import Options
from transcription.notes import Notes


@pytest.mark.parametrize(
    ("heard", "kept"),
    [
        pytest.param([(0, 1.2, 60, 80), (1, 2, 62, 60)], [(0, 1, 60), (1, 2, 62)], id="overlap"),
        pytest.param([(0, 0.3, 72, 70), (0.02, 1, 60, 70)], [(0.02, 1, 60)], id="octave"),
        pytest.param([(0, 2, 60, 80), (1, 1.1, 79, 40)], [(0, 2, 60)], id="soft one within"),
        pytest.param([(0, 2, 60, 50), (1, 1.5, 64, 90)], [(0, 1, 60), (1, 1.5, 64)], id="loud one"),
    ],
)
def test_one_note_sounds_at_a_time(heard, kept):
    notes = Notes(*map(np.array, zip(*heard, strict=True)), np.array([[0.0, 2.0]]))
    line = Options(monophonic=True).select(notes)
    assert list(zip(line.onset_secs, line.offset_secs, line.pitches, strict=True)) == kept
    assert not len(line.pedal_secs)


def test_each_part_is_monophonic_by_itself():
    heard = [(0, 1.2, 60, 80), (0, 2, 36, 60), (0.5, 0.7, 79, 40), (1, 2, 62, 60)]
    parts = np.array(["voice", "bass", "other", "voice"])
    notes = Notes(*map(np.array, zip(*heard, strict=True)), parts=parts)
    lines = Options(monophonic=True).select(notes)
    assert lines.offset_secs.tolist() == [1, 2, 0.7, 2] and (lines.parts == parts).all()
