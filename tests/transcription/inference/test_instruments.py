"""The options for instruments other than the piano, from the command and from Python."""

import csv
import json

import numpy as np
import pretty_midi
import pytest
import soundfile

import transcription
from estimator_trainer import UserError
from transcription.cli import transcribe as command

RATE = 16000
SECS = np.arange(4 * RATE) / RATE
VIBRATO = 40 * np.sin(2 * np.pi * 5.5 * SECS)


def tone(pitch, cents, start, end):
    phase = 2 * np.pi * np.cumsum(440 * 2 ** ((pitch - 69 + cents / 100) / 12)) / RATE
    loudness = np.interp(SECS, [start, start + 0.03, end - 0.03, end], [0, 1, 1, 0])
    return 0.1 * loudness * sum(np.sin(number * phase) / number for number in range(1, 9))


@pytest.fixture(scope="module")
def duet(tmp_path_factory):
    """A steady D3, and then over it an E4 with vibrato."""
    path = tmp_path_factory.mktemp("duet") / "duet.wav"
    soundfile.write(path, tone(50, 0 * SECS, 0.5, 2.5) + tone(64, VIBRATO, 1.5, 3.5), RATE)
    return path


def test_each_note_of_a_chord_is_bent_on_a_channel_of_its_own(duet, tmp_path):
    flags = ["--model=any", "--pitch_bends", "--instrument=Violin", "--save_csv"]
    assert command.main([*flags, f"--output_dir={tmp_path}", str(duet)]) == 0
    low, high = pretty_midi.PrettyMIDI(str(tmp_path / "duet.mid")).instruments
    assert [[note.pitch for note in channel.notes] for channel in (low, high)] == [[50], [64]]
    assert pretty_midi.program_to_instrument_name(high.program) == "Violin"
    assert not [change for change in high.control_changes if change.number == 64]
    for channel, truth in (low, 0 * SECS), (high, VIBRATO):
        secs, wheel = np.transpose([(bend.time, bend.pitch) for bend in channel.pitch_bends])
        cents = 100 * pretty_midi.pitch_bend_to_semitones(wheel)
        assert np.median(abs(cents - np.interp(secs, SECS, truth))) < 10
    with open(tmp_path / "duet.notes.csv", newline="") as table:
        written = [json.loads(row["bend_cents"]) for row in csv.DictReader(table)]
    notes = transcription.transcribe(duet, model="any", pitch_bends=True)
    assert written == [curve.round().tolist() for curve in notes.bend_cents]


def test_monophonic_ends_a_note_where_the_next_starts(duet):
    first, second = transcription.transcribe(duet, model="any", monophonic=True)
    assert (first.pitch, second.pitch) == (50, 64)
    assert first.offset_secs == second.onset_secs == pytest.approx(1.5, abs=0.05)


def test_a_mistaken_option_names_its_cure(duet):
    with pytest.raises(UserError, match="violin"):
        transcription.transcribe(duet, instrument="voilin")
    with pytest.raises(UserError, match="True or False"):
        transcription.transcribe(duet, monophonic="no")
    with pytest.raises(UserError, match="transcribe the file"):
        transcription.Listener(RATE, options=transcription.Options(monophonic=True))
