import json

import mido
import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from transcription.cli import infer


def summaries(folder):
    files = sorted(folder.glob("events.*"))
    events = (event for file in files for event in LegacyEventFileLoader(str(file)).Load())
    return {value.tag: value.simple_value for event in events for value in event.summary.value}


def original_tags(original):
    kinds = json.loads((original / "summary_tags.json").read_text())["infer"]
    return {tag for tags in kinds.values() for tag in tags}


def test_magenta_2s_command_gives_its_files_tags_and_figures(shared, tmp_path):
    original = shared / "legacy/2022"
    flags = [f"--model_dir={original}/train", f"--examples_path={original}/examples.tfrecord"]
    assert infer.main([*flags, f"--output_dir={tmp_path}", "--preprocess_examples"]) == 0
    stem = "0001_MAPS_ENSTDkCl_MUS_MAPS_MUS_mz_545_3_ENSTDkCl_wav"
    endings = {path.name.removeprefix(stem) for path in tmp_path.glob("0001_*")}
    assert endings == {".mid", "_label.mid", "_pianoroll.png"}
    written = summaries(tmp_path)
    assert original_tags(original) <= set(written)
    for line in (original / "test_output.txt").read_text().splitlines():
        name, value = line.split(": ")
        assert written[f"final/{name}"] == pytest.approx(float(value), abs=1e-4)


def test_the_2018_command_gives_its_files_and_tags_at_the_right_pitch(shared, tmp_path):
    original = shared / "legacy/2018-11"
    flags = [f"--acoustic_run_dir={original}", f"--examples_path={original}/examples.tfrecord"]
    assert infer.main([*flags, f"--run_dir={tmp_path}", "--max_seconds_per_sequence=5"]) == 0
    stem = "MAPS_ENSTDkCl_MUS_MAPS_MUS-mz_545_3_ENSTDkCl.wav"
    endings = {path.name.removeprefix(stem) for path in tmp_path.glob(f"{stem}*")}
    assert endings == {".mid", "_label.mid", "_label_from_frames.mid", "_pianoroll.png"}
    written = summaries(tmp_path)
    assert original_tags(original) <= set(written)
    assert written["metrics/metrics/note_f1_score"] > 0.7


def test_a_corrected_transcription_is_not_replaced(tiny_run, tone_pairs, tmp_path):
    flags = [
        f"--model_dir={tiny_run}",
        f"--examples_path={tone_pairs}/a.wav",
        f"--output_dir={tmp_path}",
    ]
    assert infer.main(flags) == infer.main(flags) == 0
    (path,) = tmp_path.glob("*wav.mid")
    midi = mido.MidiFile(path)
    next(x for track in midi.tracks for x in track if x.type == "note_on").velocity = 1
    midi.save(path)
    corrected = path.read_bytes()
    assert infer.main(flags) == 1
    assert path.read_bytes() == corrected
