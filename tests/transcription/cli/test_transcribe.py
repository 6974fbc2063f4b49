import shutil
from pathlib import Path

import numpy as np
import pretty_midi
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from transcription.cli import transcribe
from transcription.output_names import list_recordings, midi_paths


def count_notes(path):
    return sum(len(track.notes) for track in pretty_midi.PrettyMIDI(str(path)).instruments)


def test_bad_files_are_named_and_the_rest_are_done(tiny_run, tone_pairs, tmp_path, capsys):
    inputs, out = tmp_path / "in", tmp_path / "out"
    for folder, name in ("first", "a.wav"), ("second", "c.wav"):
        (inputs / folder).mkdir(parents=True)
        shutil.copy(tone_pairs / name, inputs / folder / "take.wav")
    (inputs / "broken.mp3").write_text("not audio")
    soundfile.write(inputs / "silence.wav", np.zeros(32000), 16000)
    soundfile.write(inputs / "blip.flac", np.sin(np.arange(500) / 3), 16000)
    soundfile.write(inputs / "empty.wav", np.zeros(0), 16000)

    flags = [f"--run_dir={tiny_run}", f"--output_dir={out}", "--save_pianoroll", "--save_csv"]
    assert transcribe.main([*flags, str(inputs), str(tmp_path / "missing.wav")]) == 1
    errors = [x for x in capsys.readouterr().err.splitlines() if x.startswith("error")]
    assert "broken.mp3" in errors[0] and "missing.wav" in errors[1] and "2 of 7" in errors[2]
    counts = {path.stem: count_notes(path) for path in out.glob("*.mid")}
    assert 0 < counts.pop("first_take") < counts["second_take"]
    assert (
        len((out / "second_take.notes.csv").read_text().splitlines())
        == counts.pop("second_take") + 1
    )
    assert counts == {"silence": 0, "blip": 0, "empty": 0}
    assert (out / "silence.png").read_bytes().startswith(b"\x89PNG")


def test_a_folders_aac_files_are_not_passed_over_unless_converted(tmp_path):
    for name in "memo.m4a", "song.m4a", "song.flac":
        (tmp_path / name).touch()
    assert [path.name for path in list_recordings([tmp_path])] == ["memo.m4a", "song.flac"]


def test_an_output_folder_that_is_a_file_is_refused(tone_pairs, capsys):
    assert transcribe.main([f"--output_dir={tone_pairs}/a.wav", str(tone_pairs)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "--output_dir" in line


def test_the_2018_flags_write_beside_the_input(tiny_run, tone_pairs, tmp_path):
    recording = shutil.copy(tone_pairs / "a.wav", tmp_path)
    flags = [f"--acoustic_run_dir={tiny_run}", "--acoustic_checkpoint_filename=model.ckpt-150"]
    assert transcribe.main([*flags, "--onset_threshold=1", recording]) == 0
    assert count_notes(tmp_path / "a.wav.midi") == 0


def test_a_run_with_no_checkpoint_transcribes_nothing(tone_pairs, tmp_path, capsys):
    assert transcribe.main([f"--run_dir={tmp_path}", f"--output_dir={tmp_path}", str(tone_pairs)])
    (line,) = capsys.readouterr().err.splitlines()
    assert str(tmp_path) in line and not any(tmp_path.iterdir())


names = st.sampled_from(["a", "A", "a_2", "x_a", "a.wav", "x"])


@given(st.sets(st.tuples(names, names, st.sampled_from([".wav", ".mp3"])), min_size=1))
def test_no_two_recordings_share_an_output(parts):
    recordings = [Path(folder, stem + suffix) for folder, stem, suffix in sorted(parts)]
    outputs = midi_paths(recordings, "out", "")
    assert len({str(path).lower() for path in outputs.values()}) == len(recordings)


def test_writing_into_a_data_folder_keeps_its_labels(tiny_run, tone_pairs, tmp_path):
    for name in "a.wav", "a.mid":
        shutil.copy(tone_pairs / name, tmp_path)
    for _ in range(2):
        assert (
            transcribe.main([f"--run_dir={tiny_run}", f"--output_dir={tmp_path}", str(tmp_path)])
            == 0
        )
    assert (tmp_path / "a.mid.orig").read_bytes() == (tone_pairs / "a.mid").read_bytes()
    assert (tmp_path / "a.mid").read_bytes() != (tone_pairs / "a.mid").read_bytes()
