import contextlib
import io
import struct

import mido
import numpy as np
import pretty_midi
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estimator_trainer.errors import UserError
from transcription.data.midi_reader import read_midi
from transcription.midi import performance
from transcription.midi.note_sequences import from_midi, note_seq, to_performance
from transcription.midi.reader import MidiFile
from transcription.midi.writer import as_written, midi_bytes
from transcription.notes import Notes


def midi(*tracks, ticks_per_beat=500):
    """A file of tracks of (tick, message); by default a tick is a millisecond."""
    file = mido.MidiFile(ticks_per_beat=ticks_per_beat)
    for events in tracks:
        events = sorted(events, key=lambda event: event[0])
        deltas = np.diff([tick for tick, _ in events], prepend=0).tolist()
        file.add_track().extend(m.copy(time=d) for (_, m), d in zip(events, deltas, strict=True))
    data = io.BytesIO()
    file.save(file=data)
    return data.getvalue()


def note(on, off, pitch=60, channel=0):
    message = mido.Message("note_on", note=pitch, channel=channel)
    return [(on, message), (off, message.copy(velocity=0))]


def pedal(down, up, channel=0):
    message = mido.Message("control_change", control=64, channel=channel)
    return [(down, message.copy(value=127)), (up, message)]


def table(notes):
    rows = np.c_[notes.onset_secs, notes.offset_secs, notes.pitches].round(9)
    return sorted(map(tuple, rows.tolist()))


def played(data, sustain=True):
    return table(MidiFile.parse("a.mid", data).performance().notes(sustain))


def test_a_key_struck_again_under_the_pedal_gives_two_notes():
    data = midi(note(100, 200) + note(500, 600) + pedal(0, 900))
    assert played(data) == [(0.1, 0.5, 60), (0.5, 0.9, 60)]
    assert played(data, sustain=False) == [(0.1, 0.2, 60), (0.5, 0.6, 60)]


@pytest.mark.parametrize("pedal_channel", [0, 5])
def test_a_pedal_on_a_track_without_notes_holds_the_others(pedal_channel):
    data = midi(note(0, 100), note(0, 100, 40), pedal(50, 700, pedal_channel))
    assert played(data) == [(0, 0.7, 40), (0, 0.7, 60)]
    assert MidiFile.parse("", data).performance().keys.pedal_secs.round(9).tolist() == [[0.05, 0.7]]


def test_one_instruments_pedal_leaves_another_and_the_drums_alone():
    data = midi(note(0, 100) + pedal(0, 700), note(0, 100, 40, 1), note(0, 100, 36, 9))
    assert played(data) == [(0, 0.1, 36), (0, 0.1, 40), (0, 0.7, 60)]


def test_the_rules_of_2018_lift_a_key_before_a_pedal_that_falls_at_the_same_time():
    performance = MidiFile.parse("", midi(note(0, 100) + pedal(100, 700))).performance()
    assert table(performance.sustained().keys) == [(0, 0.7, 60)]
    assert table(performance.sustained(rules_of_2018=True).keys) == [(0, 0.1, 60)]


def test_tempo_changes_count_on_any_track_and_at_any_resolution():
    tempo = [(32767, mido.MetaMessage("set_tempo", tempo=1_000_000))]
    data = midi(note(32767 * 400, 32767 * 401), tempo, ticks_per_beat=32767)
    assert played(data) == [(399.5, 400.5, 60)]


def test_time_code_a_riff_wrapper_and_a_missing_release_are_read():
    data = midi(note(500, 0)[:1] + note(0, 2000, 40), ticks_per_beat=-25 * 256 + 40)
    assert played(b"RIFF\0\0\0\0RMIDdata\0\0\0\0" + data) == [(0, 2, 40), (0.5, 2, 60)]


def test_a_drum_hit_of_no_length_is_kept():
    assert played(midi(note(100, 100, 36, 9) + note(100, 100))) == [(0.1, 0.1, 36)]


spans = st.tuples(st.integers(0, 30), st.integers(1, 8))


@settings(max_examples=200)
@given(st.lists(st.tuples(spans, st.integers(60, 62)), max_size=12), st.lists(spans, max_size=4))
def test_reading_and_sustain_equal_pretty_midi_and_note_seq(notes, presses):
    events = [event for (on, length), pitch in notes for event in note(on, on + length, pitch)]
    data = midi(
        events + [event for down, length in presses for event in pedal(down, down + length)]
    )
    # pretty_midi drops a note that is never released; every one here is, by the end.
    theirs = note_seq().midi_to_note_sequence(data)
    assert played(data, False) == table(to_performance(theirs, "").keys)
    ours = from_midi(MidiFile.parse("", data))
    sustained = note_seq().apply_sustain_control_changes(ours)
    assert played(data) == table(to_performance(sustained, "").keys)


def test_maps_own_files_have_the_times_of_its_text_labels(shared):
    for path in sorted((shared / "data/maps/pedal").glob("*.mid")):
        expected = np.loadtxt(path.with_suffix(".txt"), skiprows=1)
        performance = read_midi(path)
        notes = performance.notes()
        ours = np.lexsort((notes.onset_secs, notes.pitches))
        expected = expected[np.lexsort((expected[:, 0], expected[:, 2]))]
        np.testing.assert_array_equal(notes.pitches[ours], expected[:, 2])
        np.testing.assert_allclose(notes.onset_secs[ours], expected[:, 0], atol=1e-3)
        assert np.median(np.abs(notes.offset_secs[ours] - expected[:, 1])) < 1e-3


@given(
    st.lists(st.tuples(st.floats(0, 3), st.floats(0, 1), st.integers(60, 62), st.integers(0, 130))),
    st.sampled_from([None, 220]),
    st.booleans(),
)
def test_pretty_midi_reads_back_the_notes_as_written(rows, ticks_per_beat, drums):
    onsets, lengths, pitches, velocities = np.reshape(rows, (-1, 4)).T
    notes = Notes(onsets, onsets + lengths, pitches.astype(int), velocities.astype(int))
    data = midi_bytes(notes, ticks_per_beat=ticks_per_beat, drums=drums)
    instruments = pretty_midi.PrettyMIDI(io.BytesIO(data)).instruments
    read = sorted((n.start, n.pitch, n.end, n.velocity) for i in instruments for n in i.notes)
    w = as_written(notes, ticks_per_beat)
    assert read == sorted(zip(w.onset_secs, w.pitches, w.offset_secs, w.velocities, strict=True))
    assert all(instrument.is_drum == drums for instrument in instruments)


def test_late_notes_and_the_pedal_are_written_on_time():
    onsets, presses = np.array([0.1234, 10000.1234]), np.array([[1.0, 2.0], [2.0, 3.0]])
    notes = Notes(onsets, onsets + 1, np.array([60, 61]), np.array([1, 127]), presses)
    keys = MidiFile.parse("", midi_bytes(notes)).performance().keys
    np.testing.assert_allclose(keys.onset_secs, onsets, atol=6e-4)
    np.testing.assert_allclose(keys.pedal_secs, presses)


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 63), st.integers(0, 255)), max_size=6), st.integers(0, 90))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(changes, length):
    tempo = [(5, mido.MetaMessage("set_tempo", tempo=400_000))]
    data = bytearray(midi(note(0, 300) + note(300, 400) + pedal(0, 700), tempo))
    for at, value in changes:
        data[at % len(data)] = value
    with contextlib.suppress(UserError):
        notes = MidiFile.parse("", bytes(data[: length + 20])).performance().notes()
        assert (notes.offset_secs >= notes.onset_secs).all()


def test_limits_are_refused_by_name(tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r"a\.mid lasts 25\.0 hours"):
        played(midi(note(0, 25 * 3_600_000)))
    with (tmp_path / "big.mid").open("wb") as file:
        file.write(struct.pack(">4sI", b"MThd", 6))
        file.truncate(1 << 32)
    with pytest.raises(UserError, match=r"big\.mid is over the limit"):
        read_midi(tmp_path / "big.mid")
    monkeypatch.setattr(performance, "MAX_NOTES", 2)
    with pytest.raises(UserError, match="more notes than the limit"):
        played(midi(note(0, 1) + note(2, 3) + note(4, 5)))
