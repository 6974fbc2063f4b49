import shutil
from pathlib import Path

import av
import numpy as np
import pretty_midi
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from transcription.cli import transcribe
from transcription.data.sources import list_pieces
from transcription.output_names import output_stems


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
    stems = output_stems(dict.fromkeys(recordings, Path("out")))
    assert len({stem.lower() for stem in stems.values()}) == len(recordings)


@pytest.fixture
def run(tiny_run):
    """Runs the command with the tiny model, and expects it to succeed."""

    def run(*words):
        assert transcribe.main([f"--run_dir={tiny_run}", *map(str, words)]) == 0

    return run


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, target))


def visible_files(folder):
    paths = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(folder)): path.stat().st_mtime_ns for path in paths}


@pytest.mark.parametrize(
    ("label", "output_dir"),
    [
        ("midi/song.mid", "midi"),
        ("audio/song.mid", "audio"),
        ("audio/song.midi", "audio"),
        ("midi/song.mid", "audio"),
        ("midi/song.mid", "transcribed"),
    ],
)
def test_a_label_keeps_its_content_and_its_place(run, tone_pairs, tmp_path, label, output_dir):
    recording = copy(tone_pairs / "a.wav", tmp_path / "audio/song.wav")
    label = copy(tone_pairs / "a.mid", tmp_path / label)
    for threshold in 0.5, 0.6:
        flags = [f"--output_dir={tmp_path / output_dir}", f"--onset_threshold={threshold}"]
        run(*flags, "--save_csv", tmp_path / "audio")
    assert label.read_bytes() == (tone_pairs / "a.mid").read_bytes()
    assert [ref.files for ref in list_pieces(tmp_path).refs] == [(recording, label)]
    (ours,) = set((tmp_path / output_dir).glob("*.mid")) - {label}
    assert count_notes(ours) > 0


def test_our_own_output_is_replaced_until_someone_corrects_it(run, tone_pairs, tmp_path, capsys):
    words = [f"--output_dir={tmp_path}", "--save_csv", tone_pairs / "a.wav"]
    run(*words)
    run(*words, "--onset_threshold=1")
    assert set(visible_files(tmp_path)) == {"a.mid", "a.notes.csv"}
    assert count_notes(tmp_path / "a.mid") == 0

    copy(tone_pairs / "b.mid", tmp_path / "a.mid")
    (tmp_path / "a.notes.csv").write_text("corrected")
    run(*words)
    assert (tmp_path / "a.mid").read_bytes() == (tone_pairs / "b.mid").read_bytes()
    assert (tmp_path / "a.notes.csv").read_text() == "corrected"
    assert count_notes(tmp_path / "a.transcribed.mid") > 0
    assert "a.transcribed.notes.csv" in capsys.readouterr().err


def test_a_label_that_equals_our_output_does_not_become_ours(run, tone_pairs, tmp_path):
    run(f"--output_dir={tmp_path / 'first'}", tone_pairs / "a.wav")
    label = copy(tmp_path / "first/a.mid", tmp_path / "labels/a.mid")
    run(f"--output_dir={label.parent}", tone_pairs / "a.wav")
    assert set(visible_files(label.parent)) == {"a.mid"}
    run(f"--output_dir={label.parent}", "--onset_threshold=1", tone_pairs / "a.wav")
    assert count_notes(label) > 0


def test_skip_done_redoes_only_what_is_missing_or_out_of_date(run, tone_pairs, tmp_path):
    inputs, out = tmp_path / "in", tmp_path / "out"
    for name in "abc":
        copy(tone_pairs / f"{name}.wav", inputs / f"{name}.wav")

    def rewritten(*flags):
        before = visible_files(out).items()
        run("--skip_done", f"--output_dir={out}", *flags, inputs)
        return {name for name, _ in visible_files(out).items() - before}

    assert rewritten() == {"a.mid", "b.mid", "c.mid"}
    assert rewritten() == set()
    (out / "a.mid").unlink()
    copy(tone_pairs / "a.wav", inputs / "b.wav")
    copy(tone_pairs / "a.mid", out / "c.mid")  # Corrected, and so still done.
    assert rewritten() == {"a.mid", "b.mid"}
    assert rewritten("--save_csv") == {"a.notes.csv", "b.notes.csv", "c.notes.csv"}
    assert rewritten("--tempo=90") == {"a.mid", "b.mid", "c.transcribed.mid"}


def test_mirrored_results_keep_their_names_when_files_are_added(run, tone_pairs, tmp_path):
    inputs, out = tmp_path / "in", tmp_path / "out"
    words = ["--mirror_folders", "--skip_done", f"--output_dir={out}", inputs]
    copy(tone_pairs / "a.wav", inputs / "bach/book 1/01.wav")
    run(*words)
    first = visible_files(out)
    assert set(first) == {"bach/book 1/01.mid"}

    copy(tone_pairs / "b.wav", inputs / "liszt/01.wav")
    soundfile.write(inputs / "bach/book 1/01.flac", *soundfile.read(tone_pairs / "c.wav"))
    run(*words)
    added = dict(visible_files(out).items() - first.items())
    assert set(added) == {"liszt/01.mid", "bach/book 1/01.flac.mid"}


def test_a_video_in_a_folder_is_transcribed(run, tone_pairs, tmp_path):
    samples, rate = soundfile.read(tone_pairs / "a.wav", dtype="int16")
    with av.open(tmp_path / "recital.mov", "w") as video:
        picture = video.add_stream("mpeg4", rate=1, width=16, height=16)
        sound = video.add_stream("pcm_s16le", rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[np.newaxis], format="s16", layout="mono")
        frame.sample_rate = rate
        still = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), format="rgb24")
        video.mux([*picture.encode(still), *picture.encode(), *sound.encode(frame)])
    copy(tone_pairs / "a.wav", tmp_path / "a.wav")
    run(tmp_path)
    assert (tmp_path / "recital.mov.midi").read_bytes() == (tmp_path / "a.wav.midi").read_bytes()


def test_the_musicians_flags_reach_the_file(run, tone_pairs, tmp_path):
    run(f"--output_dir={tmp_path / 'all'}", tone_pairs / "c.wav")
    flags = ["--min_pitch=C#4", "--max_pitch=80", "--start=0:00.9", "--end=3.1", "--tempo=72.5"]
    run(f"--output_dir={tmp_path}", *flags, "--save_report", tone_pairs / "c.wav")
    whole, part = (pretty_midi.PrettyMIDI(str(tmp_path / x)) for x in ("all/c.mid", "c.mid"))
    expected = [n for n in whole.instruments[0].notes if n.pitch > 60 and 0.9 <= n.start < 3.1]
    assert 0 < len(expected) < len(whole.instruments[0].notes)
    np.testing.assert_allclose(
        [(n.pitch, n.start, n.end) for n in part.instruments[0].notes],
        [(n.pitch, n.start, min(n.end, 3.1)) for n in expected],
        atol=0.003,
    )
    assert part.get_tempo_changes()[1] == pytest.approx([72.5], abs=1e-3)
    assert "<title>c.wav</title>" in (tmp_path / "c.html").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--min_pitch=H2", "min_pitch=H2 must be a MIDI number or a note"),
        ("--min_pitch=C5 --max_pitch=C4", "min_pitch=72 is above max_pitch=60"),
        ("--start=1:75", "start=1:75 must be seconds or a time"),
        ("--start=9 --end=3", "end=3 must come after start=9"),
        ("--start=nan", "start=nan must be at least 0"),
        ("--start=1:00", "a.wav ends before start=60"),
        ("--tempo=0", "tempo=0 must be from 10 to 1000"),
        ("--onset_threshold=50", "onset_threshold=50 must be from 0 to 1"),
        ("--mirror_folders", "needs an --output_dir"),
    ],
)
def test_a_bad_option_is_one_line(tiny_run, tone_pairs, tmp_path, capsys, flags, message):
    recording = copy(tone_pairs / "a.wav", tmp_path / "a.wav")
    assert transcribe.main([f"--run_dir={tiny_run}", *flags.split(), str(recording)]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert list(tmp_path.iterdir()) == [recording]
