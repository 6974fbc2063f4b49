import csv

import numpy as np
from PIL import Image, ImageColor

from transcription.notes import Notes
from transcription.report import save_notes_csv, save_pianoroll
from transcription.report.picture import COLOURS


def notes_from(rows):
    onsets, offsets, pitches, velocities = np.array(rows, float).reshape(-1, 4).T
    return Notes(onsets, offsets, pitches.astype(int), velocities.astype(int))


def test_the_csv_lists_notes_in_order_of_onset(tmp_path):
    save_notes_csv(tmp_path / "a.csv", notes_from([(2, 2.5, 61, 90), (0.12344, 1, 21, 7)]))
    assert list(csv.reader((tmp_path / "a.csv").read_text().splitlines())) == [
        ["onset_secs", "offset_secs", "pitch", "name", "velocity"],
        ["0.1234", "1.0000", "21", "A0", "7"],
        ["2.0000", "2.5000", "61", "C#4", "90"],
    ]


def test_the_picture_puts_hits_misses_and_false_notes_at_their_time_and_pitch(tmp_path):
    true = notes_from([(0, 1, 40, 80), (2, 3, 60, 80)])
    found = notes_from([(0.02, 1, 40, 80), (4, 5, 80, 80)])
    save_pianoroll(tmp_path / "a.png", found, true)
    below_legend = np.array(Image.open(tmp_path / "a.png"))[20:]
    centres = [
        np.argwhere((below_legend == ImageColor.getrgb(COLOURS[kind])).all(axis=2)).mean(axis=0)
        for kind in ("hit", "missed", "false")
    ]
    np.testing.assert_allclose(np.diff(centres, axis=0), [[-20 * 6, 2 * 50]] * 2, atol=1)


def test_no_notes_and_three_hours_both_give_a_picture_that_opens(tmp_path):
    for rows in ([], [(0, 0, 60, 1), (10_800, 10_801, 60, 127)]):
        save_pianoroll(tmp_path / "a.png", notes_from(rows))
        with Image.open(tmp_path / "a.png") as image:
            assert 300 < image.width < 16_384
