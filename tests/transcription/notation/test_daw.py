import io

import mido
import numpy as np
import pretty_midi
import pytest

from tests.transcription.notation.scores import random_written, written
from transcription.midi.origin import is_result, notes_hash, read_origin
from transcription.midi.reader import MidiFile
from transcription.notation.sheet import SheetMusic

WALTZ = [(2, 1, "G4"), *((at, 1, "C5") for at in range(3, 12)), (3, 3, "C3", 2), (9, 3, "C3", 2)]


def read(music, **options):
    data = SheetMusic(music, staves=2).to_midi_bytes(**options)
    return pretty_midi.PrettyMIDI(io.BytesIO(data))


@pytest.mark.parametrize("first_secs", [0, 0.01, 0.06, 0.3, 1.0, 1.7, 45])
def test_a_daws_bar_lines_fall_on_the_played_downbeats_whenever_the_music_starts(first_secs):
    def secs(quarters):
        return first_secs + (quarters - 2) / 2 + 0.01 * (quarters - 2) ** 2

    midi = read(written(WALTZ, [(3, 4)], key=-3, beat_secs=secs))
    downbeats = [x for x in midi.get_downbeats() if first_secs < x < secs(11)]
    np.testing.assert_allclose(downbeats, secs(np.array([3, 6, 9])), atol=1e-3)
    right, left = midi.instruments
    assert (right.name, left.name, len(left.notes)) == ("right hand", "left hand", 2)
    np.testing.assert_allclose([x.start for x in right.notes], secs(np.arange(2, 12)), atol=1e-3)
    assert [
        pretty_midi.key_number_to_key_name(x.key_number) for x in midi.key_signature_changes
    ] == ["Eb Major"]
    assert 50 < midi.get_tempo_changes()[1].min() <= midi.get_tempo_changes()[1].max() < 260


@pytest.mark.parametrize("seed", range(20))
def test_notes_keep_their_played_times_under_any_tempo_map(seed):
    music = random_written(seed)
    onsets = np.array([note.start for hand in read(music).instruments for note in hand.notes])
    assert np.abs(onsets - music.notes.onset_secs[:, None]).min(1).max() < 1e-3


def test_quantized_notes_are_where_they_are_written():
    music = written([(0, 1, "C5"), (1, 1 / 3, "D5"), (4 / 3, 2 / 3, "E5")])
    music.notes.onset_secs[:] += [0.02, -0.03, 0.04]
    data = SheetMusic(music).to_midi_bytes(quantize=True)
    midi = mido.MidiFile(file=io.BytesIO(data))
    notes = [message for message in midi.tracks[1] if message.type.startswith("note")]
    thirds = 3 * np.cumsum([message.time for message in notes]) / midi.ticks_per_beat
    assert thirds.tolist() == [0, 3, 3, 4, 4, 6]


def test_the_file_says_that_it_is_a_result_with_these_notes(tmp_path):
    path = tmp_path / "waltz.mid"
    SheetMusic(written(WALTZ, beat_secs=lambda x: x**1.1 / 2, pedal=[(2, 3)])).write_midi(path)
    assert is_result(path)
    assert read_origin(path).notes == notes_hash(MidiFile.read(path).performance().keys)
