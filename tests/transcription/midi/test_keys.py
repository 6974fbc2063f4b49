"""The messages, besides keys and the sustain pedal, that decide a note's length and pitch."""

import struct

import mido
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimator_trainer.errors import UserError
from tests.transcription.midi.test_reader import midi, note, pedal, played, table
from transcription.data.stored import decode_notes, encode_notes
from transcription.midi.note_sequences import from_midi, note_seq, to_performance
from transcription.midi.reader import MidiFile

LATER = note(9000, 10000, 64)


def control(tick, controller, value=0, channel=0):
    return [
        (tick, mido.Message("control_change", control=controller, value=value, channel=channel))
    ]


def strike(tick, pitch=60):
    return note(tick, 0, pitch)[:1]


def release(tick, pitch=60):
    return note(0, tick, pitch)[1:]


def sostenuto(down, up):
    return control(down, 66, 127) + control(up, 66)


# In each, middle C sounds from 0 to 1 s.
ENDINGS = {
    "all notes off": [strike(0) + control(1000, 123)],
    "a change of mode": [strike(0) + control(1000, 127)],
    "all notes off on another track": [strike(0), control(1000, 123)],
    "all notes off under the pedal": [strike(0) + control(300, 123) + pedal(100, 1000)],
    "another channel's all notes off": [note(0, 1000) + control(300, 123, channel=1)],
    "an opening reset on a later track": [note(0, 1000), control(0, 123) + control(0, 120)],
    "all sound off": [strike(0) + control(1000, 120)],
    "all sound off under the pedal": [note(0, 200) + pedal(100, 5000) + control(1000, 120)],
    "all sound off with the key down": [note(0, 3000) + pedal(100, 5000) + control(1000, 120)],
    "a panic": [note(0, 200) + control(100, 64, 127) + control(1000, 120) + control(1000, 64)],
    "reset controllers": [note(0, 200) + control(100, 64, 127) + control(1000, 121)],
    "reset controllers with the key down": [note(0, 1000) + control(300, 121)],
    "an opening reset beside the pedal": [note(0, 200) + pedal(0, 1000), control(0, 121)],
    "a release on another track": [strike(0), release(1000)],
    "a release on an earlier track": [release(1000), strike(0)],
    "sostenuto": [note(0, 200) + sostenuto(100, 1000)],
    "sostenuto, then sustain": [note(0, 200) + sostenuto(100, 500) + pedal(400, 1000)],
    "sostenuto, reset": [note(0, 200) + control(100, 66, 127) + control(1000, 121)],
}


@pytest.mark.parametrize("name", ENDINGS)
def test_a_note_ends_as_the_specification_says(name):
    first, *others = ENDINGS[name]
    data, expected = midi(first + LATER, *others), [(0, 1, 60), (9, 10, 64)]
    assert played(data) == expected
    parsed = MidiFile.parse("", data)
    assert table(parsed.performance().sustained(rules_of_2018=True).keys) == expected
    in_a_record = note_seq().apply_sustain_control_changes(from_midi(parsed))
    assert table(to_performance(in_a_record, "").keys) == expected


def test_the_pedal_still_holds_the_notes_that_follow_all_sound_off():
    data = midi(note(0, 100) + pedal(50, 900) + control(300, 120) + note(400, 500, 62))
    assert played(data) == [(0, 0.3, 60), (0.4, 0.9, 62)]


def test_sostenuto_holds_only_the_keys_that_were_down_and_not_as_keys():
    data = midi(note(0, 200) + sostenuto(100, 900) + note(300, 400, 62) + note(500, 600))
    assert played(data) == [(0, 0.5, 60), (0.3, 0.4, 62), (0.5, 0.9, 60)]
    assert played(data, sustain=False) == [(0, 0.2, 60), (0.3, 0.4, 62), (0.5, 0.6, 60)]


def test_two_hands_on_one_key_keep_their_own_lengths():
    assert played(midi(note(0, 900), note(100, 200))) == [(0, 0.9, 60), (0.1, 0.2, 60)]


@pytest.mark.parametrize(
    "events",
    [
        "00 903c40  00 f8  8768 3c00",  # A clock, after which the status still runs.
        "00 903c40  8364 fe  8404 803c00",
        "00 90 f8 3c fe 40  8768 803c00",
        "00 903c40  00 f2 0102  00 f6  8768 803c00",
    ],
)
def test_stray_bytes_of_the_wire_are_passed_over(events):
    track = bytes.fromhex(events + "00 ff2f00")
    data = struct.pack(">4sIHHH4sI", b"MThd", 6, 0, 1, 500, b"MTrk", len(track)) + track
    assert played(data) == [(0, 1, 60)]


def test_format_2_is_refused_by_name_unless_it_holds_one_piece():
    def of_format_2(data):
        return data[:9] + b"\2" + data[10:]

    assert played(of_format_2(midi(note(0, 1000)))) == [(0, 1, 60)]
    with pytest.raises(UserError, match=r"a\.mid is of MIDI format 2"):
        played(of_format_2(midi(note(0, 1000), LATER)))


def bend(tick, semitones, reach=2, channel=0):
    position = min(round(8192 * semitones / reach), 8191)
    return [(tick, mido.Message("pitchwheel", pitch=position, channel=channel))]


def bend_range(semitones):
    return control(0, 101) + control(0, 100) + control(0, 6, semitones)


def vibrato(centre, depth):
    return [e for t in range(0, 1000, 10) for e in bend(t, centre + depth * np.sin(t / 28))]


# What happens to middle C, held from 0 to 1 s.
BENDS = {
    "a tone up": (bend(0, 2), [(0, 1, 62)]),
    "a semitone down": (bend(0, -1), [(0, 1, 59)]),
    "a wider range": (bend_range(12) + bend(0, 7, 12), [(0, 1, 67)]),
    "another parameter": (
        bend_range(2) + control(0, 99) + control(0, 6, 9) + bend(0, 2),
        [(0, 1, 62)],
    ),
    "half way through": (bend(500, 2), [(0, 0.5, 60), (0.5, 1, 62)]),
    "under the pedal": (bend(500, 2) + pedal(0, 1500), [(0, 0.5, 60), (0.5, 1.5, 62)]),
    "until a reset": (bend(0, 2) + control(400, 121), [(0, 0.4, 62), (0.4, 1, 60)]),
    "a scoop": (bend(0, -2) + bend(80, 0), [(0, 1, 60)]),
    "a quarter tone": (bend(0, 0.55), [(0, 1, 60)]),
    "a wide vibrato": (vibrato(0, 1.5), [(0, 1, 60)]),
    "a vibrato on a bend": (vibrato(1, 0.7), [(0, 1, 61)]),
    "another channel's": (bend(0, 2, channel=1), [(0, 1, 60)]),
}


@pytest.mark.parametrize("name", BENDS)
def test_a_bent_note_has_its_sounding_pitch(name):
    events, expected = BENDS[name]
    assert played(midi(note(0, 1000), events)) == expected


@given(st.lists(st.tuples(st.integers(0, 1200), st.floats(-2, 2)), max_size=12))
def test_the_notes_of_any_bend_follow_each_other_with_no_gap(moves):
    notes = played(midi(note(100, 1100) + [e for move in moves for e in bend(*move)]))
    onsets, offsets, pitches = zip(*notes, strict=True)
    assert (*onsets, 1.1) == (0.1, *offsets)
    assert all(58 <= pitch <= 62 for pitch in pitches)


def test_the_bends_of_our_own_results_leave_their_notes_as_they_are():
    mark = [(0, mido.MetaMessage("text", text="estimator-trainer result v1"))]
    assert played(midi(mark, note(0, 1000) + bend(500, 2))) == [(0, 1, 60)]


def port(number):
    return [(0, mido.MetaMessage("midi_port", port=number))]


def test_ports_that_share_a_channel_have_separate_pedals_and_wheels():
    first = note(0, 100) + pedal(0, 700) + bend(0, 2)
    second = port(1) + note(0, 100, 40) + note(0, 100, 36, channel=9)
    assert played(midi(first, second)) == [(0, 0.1, 36), (0, 0.1, 40), (0, 0.7, 62)]
    assert MidiFile.parse("", midi(first, second)).performance().is_drum.sum() == 1


def test_a_pedal_on_a_track_that_names_no_port_holds_the_port_that_is_played():
    assert played(midi(port(1) + note(0, 100), pedal(0, 700))) == [(0, 0.7, 60)]


def test_each_note_is_in_the_part_that_its_track_names():
    def parts(*tracks):
        notes = MidiFile.parse("", midi(*tracks)).performance().notes()
        return decode_notes(encode_notes(notes)).parts

    name = [(0, mido.MetaMessage("track_name", name=" Voice"))]
    assert parts(name + note(500, 600), note(0, 100) + pedal(0, 200)).tolist() == ["", "voice"]
    assert parts(name, note(0, 100)) is None
