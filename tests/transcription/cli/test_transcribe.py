import hashlib
import json
import shutil
from pathlib import Path

import av
import mido
import numpy as np
import pretty_midi
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import transcription
from transcription.cli import score, transcribe
from transcription.inference.output_files import destinations_in
from transcription.models.runs import load_model
from transcription.sources.listing import list_pieces
from transcription.transcriber import Transcriber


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
    destinations = destinations_in(dict.fromkeys(recordings, Path("out")))
    assert len({destination.stem.lower() for destination in destinations}) == len(recordings)


@pytest.fixture
def run(tiny_run):
    """Runs the command with the tiny model, and expects it to succeed."""

    def run(*words):
        assert transcribe.main([f"--run_dir={tiny_run}", *map(str, words)]) == 0

    return run


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, target))


def correct(path):
    """Changes one velocity, in an editor that keeps text events."""
    midi = mido.MidiFile(path)
    next(x for x in midi.tracks[1] if x.type == "note_on").velocity ^= 1
    midi.save(path)


def played(path):
    return [message for message in mido.MidiFile(path) if not message.is_meta]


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


@pytest.fixture
def note_recall(capsys):
    """Runs the score command. Gives the note recall, or the last line of a refusal."""

    def note_recall(truth, estimates):
        capsys.readouterr()
        status = score.main([str(truth), str(estimates)])
        out, err = capsys.readouterr()
        figures = dict(line.split(": ") for line in out.splitlines())
        return err.splitlines()[-1] if status else float(figures["scores/note_recall"])

    return note_recall


def copy_visible(folder, target):
    """As `cp folder/* target` does: with new times, and without hidden files."""
    for path in folder.glob("[!.]*"):
        copy(path, target / path.name)
    return target


EVERY_OUTPUT = "--save_csv", "--save_pianoroll", "--save_report"


@pytest.mark.parametrize("with_audio", [True, False])
def test_results_among_labels_are_the_estimates_in_any_copy(
    run, note_recall, tone_pairs, tmp_path, with_audio
):
    data = copy(tone_pairs / "a.mid", tmp_path / "data/a.mid").parent
    recording = copy(tone_pairs / "a.wav", (data if with_audio else tmp_path) / "a.wav")
    run(f"--output_dir={tmp_path / 'apart'}", "--end=1.2", recording)
    expected = note_recall(data, tmp_path / "apart")
    assert 0 < expected <= 0.5
    run(f"--output_dir={data}", "--end=1.2", "--save_csv", recording)
    duplicate = copy_visible(data, tmp_path / "copy")
    for truth, estimates in (data, data), (duplicate, duplicate), (data, duplicate):
        assert note_recall(truth, estimates) == expected


def test_a_result_is_no_label_until_it_is_corrected(run, note_recall, tone_pairs, tmp_path):
    recording = copy(tone_pairs / "a.wav", tmp_path / "data/a.wav")
    run(f"--output_dir={recording.parent}", "--save_csv", recording)
    data = copy_visible(recording.parent, tmp_path / "copy")
    table = data / "a.notes.csv"
    table.write_bytes(table.read_bytes().replace(b"\n", b"\r\n"))
    for truth in recording.parent, data:
        assert "our own unedited transcription" in str(note_recall(truth, recording.parent))
    (data / "pairs.csv").write_text("audio_filename,midi_filename\na.wav,a.mid\n")
    assert [ref.labels.name for ref in list_pieces(data / "pairs.csv").refs] == ["a.mid"]
    table.write_bytes(table.read_bytes() + b"9,10,60,C4,64,\r\n")
    assert [ref.labels for ref in list_pieces(data).refs] == [table]
    correct(data / "a.mid")
    assert [ref.labels.name for ref in list_pieces(data).refs] == ["a.mid"]


def test_files_written_from_python_are_results_too(tiny_run, note_recall, tone_pairs, tmp_path):
    notes = transcription.transcribe(tone_pairs / "a.wav", run_dir=tiny_run)
    notes.write_midi(tmp_path / "a.mid")
    notes.write_csv(tmp_path / "a.csv")
    assert "only our own unedited transcriptions" in str(note_recall(tmp_path, tone_pairs))


def test_a_copied_result_is_replaced_and_the_newer_is_scored(
    run, note_recall, tone_pairs, tmp_path
):
    recording = copy(tone_pairs / "a.wav", tmp_path / "first/a.wav")
    run(f"--output_dir={recording.parent}", *EVERY_OUTPUT, recording)
    duplicate = copy_visible(recording.parent, tmp_path / "copy")
    before = visible_files(duplicate)
    run(f"--output_dir={duplicate}", *EVERY_OUTPUT, "--skip_done", duplicate)
    assert visible_files(duplicate) == before
    run(f"--output_dir={duplicate}", *EVERY_OUTPUT, "--onset_threshold=1", duplicate)
    assert visible_files(duplicate).keys() == before.keys()
    assert note_recall(tone_pairs / "a.mid", duplicate) == 0


def test_a_corrected_result_and_a_newer_one_are_both_named(run, note_recall, tone_pairs, tmp_path):
    run(f"--output_dir={tmp_path}", tone_pairs / "a.wav")
    correct(tmp_path / "a.mid")
    run(f"--output_dir={tmp_path}", "--onset_threshold=1", tone_pairs / "a.wav")
    refusal = str(note_recall(tone_pairs, tmp_path))
    assert "a.mid and " in refusal and "a.transcribed.mid could be" in refusal


def test_two_results_for_one_recording_are_both_named(run, note_recall, tone_pairs, tmp_path):
    for folder in tmp_path, tmp_path / "newer":
        run(f"--output_dir={folder}", tone_pairs / "a.wav")
    assert "newer/a.mid could be" in str(note_recall(tone_pairs, tmp_path))


def test_recordings_of_one_name_keep_their_results_from_command_to_command(
    run, note_recall, tone_pairs, tmp_path
):
    out, folders = tmp_path / "out", {"bach/cd": "a", "liszt/cd": "b", "ravel/cd": "c"}
    for folder, name in folders.items():
        for extension in "wav", "mid":
            copy(tone_pairs / f"{name}.{extension}", tmp_path / folder / f"01.{extension}")
    for folder in [*folders, *reversed(folders)]:
        run(f"--output_dir={out}", tmp_path / folder)
    assert set(visible_files(out)) == {"01.mid", "cd_01.mid", "cd_01_2.mid"}
    run(f"--output_dir={tmp_path / 'apart'}", tone_pairs)
    for folder, name in folders.items():
        expected = note_recall(tone_pairs / f"{name}.mid", tmp_path / "apart")
        assert note_recall(tmp_path / folder, out) == expected > 0.5


@pytest.mark.parametrize(("other", "kept"), [("bach", 0), ("liszt", 1)])
def test_commands_that_run_at_once_lose_and_disown_no_result(
    run, tone_pairs, tmp_path, monkeypatch, other, kept
):
    bach = copy(tone_pairs / "a.wav", tmp_path / "bach/01.wav")
    copy(tone_pairs / "c.wav", tmp_path / "liszt/01.wav")
    out, transcribe_one = tmp_path / "out", Transcriber.transcribe

    def overtaken(*arguments, **options):
        """Another command starts and ends while this one is at work."""
        monkeypatch.undo()
        run(f"--output_dir={out}", tmp_path / other)
        return transcribe_one(*arguments, **options)

    monkeypatch.setattr(Transcriber, "transcribe", overtaken)
    run(f"--output_dir={out}", "--skip_done", bach)
    names = visible_files(out).keys()
    assert len(names) == 1 + kept
    run(f"--output_dir={out}", "--onset_threshold=1", bach, tmp_path / other)
    assert visible_files(out).keys() == names
    assert not any(count_notes(out / name) for name in names)


def test_results_reveal_no_path_and_stay_valid_files(run, tone_pairs, tmp_path):
    recording = copy(tone_pairs / "a.wav", tmp_path / "private-folder/a.wav")
    run(f"--output_dir={tmp_path / 'out'}", *EVERY_OUTPUT, recording)
    contents = [path.read_bytes() for path in (tmp_path / "out").iterdir()]
    assert len(contents) == 4
    assert all(b"estimator-trainer result v1" in x and b"private-" not in x for x in contents)
    Image.open(tmp_path / "out/a.png").verify()


def test_the_ledger_of_release_0_2_is_honoured(run, tiny_run, tone_pairs, tmp_path):
    """Its results look like labels. `b.mid` has been corrected since."""
    settings = [load_model(str(tiny_run)).fingerprint(), repr(transcription.Options())]
    lines = []
    for name in "ab":
        stat = copy(tone_pairs / f"{name}.wav", tmp_path / f"{name}.wav").stat()
        copy(tone_pairs / f"{name}.mid", tmp_path / f"{name}.mid")
        job = json.dumps([f"{name}.wav", stat.st_size, stat.st_mtime_ns, f"{name}.mid", settings])
        entry = {"version": 1, "file": f"{name}.mid", "recording": f"{name}.wav", "stem": name}
        entry["sha256"] = hashlib.sha256((tone_pairs / "a.mid").read_bytes()).hexdigest()
        entry["job"] = hashlib.sha256(job.encode()).hexdigest()[:32]
        lines.append(json.dumps(entry))
    ledger = "\n".join([*lines, '{"version": 1, "fi'])
    (tmp_path / ".transcribed.jsonl").write_text(ledger)

    assert [ref.labels.name for ref in list_pieces(tmp_path).refs] == ["b.mid"]
    before = visible_files(tmp_path).items()
    run(f"--output_dir={tmp_path}", "--skip_done", tmp_path)
    assert visible_files(tmp_path).items() == before
    run(f"--output_dir={tmp_path}", tmp_path)
    assert dict(visible_files(tmp_path).items() - before).keys() == {"a.mid", "b.transcribed.mid"}
    assert (tmp_path / ".transcribed.jsonl").read_text() == ledger


def test_results_beside_a_recording_do_not_change_its_stem(run, tone_pairs, tmp_path):
    recording = copy(tone_pairs / "a.wav", tmp_path / "a.wav")
    run("--save_csv", recording)
    run(f"--output_dir={tmp_path}", recording)
    assert set(visible_files(tmp_path)) == {"a.wav", "a.wav.midi", "a.wav.notes.csv", "a.mid"}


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
    correct(out / "c.mid")  # And so still done.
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
    assert played(tmp_path / "recital.mov.midi") == played(tmp_path / "a.wav.midi")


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
