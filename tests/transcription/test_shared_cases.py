"""Awkward files from the reference data, read as their makers meant them."""

import numpy as np
import pytest

from transcription.cli import transcribe
from transcription.metrics import match_notes
from transcription.notes import Notes
from transcription.sources.labels import read_labels
from transcription.sources.piece import clean_labels

CLEAN_SECS = 6
ONCE = ["memo", "video", "recorder", "piped", "tagged", "header_says_one_second"]


@pytest.fixture(scope="module")
def heard(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    assert transcribe.main([f"--output_dir={folder}", str(shared / "cases")]) == 0
    return {path.stem: read_labels(path).keys for path in folder.glob("*.mid")}


def agreement(clean, notes, late_secs):
    moved = Notes(clean.onset_secs + late_secs, clean.offset_secs + 1, clean.pitches, clean.pitches)
    return 2 * len(match_notes(moved, notes)) / (len(clean) + len(notes))


@pytest.mark.parametrize("name", [*ONCE, "inverted_channel", "leading_zeros"])
def test_a_recording_gives_the_notes_of_the_clean_one(heard, name):
    late_secs = 0.05 if name == "leading_zeros" else 0
    assert agreement(heard["clean"], heard[name], late_secs) > 0.9


@pytest.mark.parametrize(("name", "gap_secs"), [("joined_twice", 0.07), ("chained_twice", 0.01)])
def test_a_joined_recording_gives_them_twice(heard, name, gap_secs):
    is_first = heard[name].onset_secs < CLEAN_SECS
    assert agreement(heard["clean"], heard[name].select(is_first), 0) > 0.9
    assert agreement(heard["clean"], heard[name].select(~is_first), CLEAN_SECS + gap_secs) > 0.9


def test_each_midi_file_has_two_notes_for_a_piano(shared):
    paths = list((shared / "cases").glob("*.mid"))
    assert len(paths) >= 4
    for path in paths:
        notes = clean_labels(read_labels(path), drums=False)[0].notes()
        rows = np.c_[notes.pitches, notes.onset_secs, notes.offset_secs]
        assert rows.tolist() == [[60, 0, 1], [64, 9, 10]], path.name
