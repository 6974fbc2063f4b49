import re
import shutil

import numpy as np
import pytest
import soundfile

from transcription.cli.check_data import main
from transcription.data.check import check_data
from transcription.midi.writer import write_midi
from transcription.notes import Notes
from transcription.sources.listing import list_pieces


def test_a_clean_set_is_summed_up(tmp_path, make_pair, capsys):
    pitches = np.r_[
        make_pair(tmp_path / "a", 9).pitches, make_pair(tmp_path / "b", 9, seed=1).pitches
    ]
    assert main([f"--examples_path={tmp_path}"]) == 0
    lines = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    assert (lines["pieces"], lines["hours"], lines["notes"]) == ("2", "0.005", str(len(pitches)))
    assert lines["pitch range"] == f"{pitches.min()} to {pitches.max()}"
    assert lines["sustain pedal"].startswith("0 of 2 pieces")
    assert "--warm_start_from=any" in lines["labels lack"]


@pytest.mark.parametrize("late_secs", [0, 0.02, 0.1, -0.1, 2.5])
def test_the_offset_is_estimated(tmp_path, make_pair, late_secs):
    make_pair(tmp_path / "a", 10, late_secs=late_secs, rate=22050)
    (piece,) = check_data(list_pieces(tmp_path)).pieces
    assert piece.offset_secs == pytest.approx(late_secs, abs=0.008)
    assert len(piece.faults) == (abs(late_secs) > 0.05)


def test_a_drum_loop_is_not_taken_to_be_a_beat_late(tmp_path, make_pair):
    onsets = np.arange(0.125, 14, 0.125)
    loop = Notes(onsets, onsets + 0.05, np.full(len(onsets), 70), np.full(len(onsets), 90))
    make_pair(tmp_path / "a", 15, notes=loop)
    write_midi(tmp_path / "a.mid", loop, drums=True)
    assert check_data(list_pieces(tmp_path)).problems == []


def test_each_kind_of_problem_is_listed(tmp_path, make_pair, capsys):
    make_pair(tmp_path / "shifted", 5, late_secs=0.1)
    for name in ("broken", "lonely", "quiet"):
        make_pair(tmp_path / name)
    (tmp_path / "broken.wav").write_text("not audio")
    (tmp_path / "lonely.wav").unlink()
    soundfile.write(tmp_path / "quiet.wav", np.zeros(100), 16000)
    notes = make_pair(tmp_path / "drifting", 60)
    samples, _ = soundfile.read(tmp_path / "drifting.wav")
    soundfile.write(tmp_path / "drifting.wav", np.insert(samples, 480000, np.zeros(3200)), 16000)
    make_pair(tmp_path / "wrong", 60, seed=1)
    write_midi(
        tmp_path / "wrong.mid",
        Notes(notes.onset_secs**0.99, notes.offset_secs, notes.pitches, notes.velocities),
    )
    assert main(["--examples_path", str(tmp_path), "--per_piece"]) == 1
    output = capsys.readouterr().out
    for line in [
        r"unpaired: .*lonely\.mid",
        r"unreadable: .*broken\.wav",
        r"silent: .*quiet\.wav",
        r"cut short: .*quiet\.wav",
        r"misaligned: .*shifted\.wav: the audio is (9\d|10\d) ms later",
        r"misaligned: .*drifting\.wav: the offset drifts",
        r"no match: .*wrong\.wav",
    ]:
        assert re.search(line, output), line


def test_real_recordings_pass_until_one_is_shifted(shared, tmp_path):
    folder = shutil.copytree(
        shared / "legacy/clips", tmp_path / "clips", copy_function=shutil.copyfile
    )
    assert check_data(list_pieces(folder)).problems == []
    # This one's labels are 35 ms early as they are, which hides a third of the shift.
    (path,) = folder.glob("*kobold*.wav")
    soundfile.write(path, soundfile.read(path)[0][1600:], 16000)
    (problem,) = check_data(list_pieces(folder)).problems
    assert re.search(r"kobold.* earlier", problem)
