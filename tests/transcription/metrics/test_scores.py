import json
import tracemalloc
from dataclasses import replace

import mir_eval
import note_seq
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcription.metrics import SCORE_NAMES, match_notes, mean_scores, piece_scores
from transcription.metrics.scores import infer_metrics_2018, metrics_2022
from transcription.notes import Notes


def notes_from(rows):
    onsets, offsets, pitches, velocities = np.array(rows, float).reshape(-1, 4).T
    return Notes(onsets, offsets, pitches.astype(int), velocities.astype(int))


def for_mir_eval(notes):
    intervals = np.stack([notes.onset_secs, notes.offset_secs], axis=1)
    return intervals, mir_eval.util.midi_to_hz(notes.pitches), notes.velocities


def crowded_notes(seed, count, secs=10):
    """Notes so dense that most have several candidates, with distances right at the tolerance."""
    rng = np.random.default_rng(seed)
    onsets = rng.integers(0, secs * 100, count)
    offsets = onsets + rng.integers(1, 30, count)
    return Notes(
        onsets / 100, offsets / 100, rng.integers(60, 63, count), rng.integers(40, 50, count)
    )


def figures(scores, kind):
    return [scores[f"scores/{kind}_{figure}"] for figure in ("precision", "recall", "f1")]


@given(st.integers(0, 1000), st.integers(1, 300), st.integers(1, 300))
def test_matches_and_note_scores_equal_mir_evals_on_the_whole_piece(seed, num_true, num_found):
    true, found = crowded_notes(seed, num_true), crowded_notes(seed + 1, num_found)
    plain = (*for_mir_eval(true)[:2], *for_mir_eval(found)[:2])
    scores = piece_scores(true, found)
    for kind, ratio in (("note", None), ("note_with_offsets", 0.2)):
        pairs = match_notes(true, found, with_offsets=ratio is not None)
        expected = mir_eval.transcription.match_notes(*plain, offset_ratio=ratio)
        assert [tuple(pair) for pair in pairs] == expected
        expected = mir_eval.transcription.precision_recall_f1_overlap(*plain, offset_ratio=ratio)
        assert figures(scores, kind) == pytest.approx(expected[:3])
    expected = mir_eval.transcription_velocity.precision_recall_f1_overlap(
        *for_mir_eval(true), *for_mir_eval(found)
    )
    expected = expected[:3] if len(set(true.velocities)) > 1 else [np.nan] * 3
    assert figures(scores, "note_with_offsets_velocity") == pytest.approx(expected, nan_ok=True)


def test_frame_scores_equal_mir_evals_multipitch_on_a_10_ms_grid():
    true, found = crowded_notes(1, 80), crowded_notes(2, 60)
    times = np.arange(1100) / 100

    def sounding(notes):
        active = (notes.onset_secs <= times[:, None]) & (times[:, None] < notes.offset_secs)
        return [mir_eval.util.midi_to_hz(np.unique(notes.pitches[row])) for row in active]

    expected = mir_eval.multipitch.metrics(times, sounding(true), times, sounding(found))
    assert figures(piece_scores(true, found), "frame")[:2] == pytest.approx(expected[:2])


@pytest.mark.parametrize("folder", ["transcription", "transcription_velocity"])
def test_scores_reproduce_mir_evals_regression_data(shared, folder):
    def load(path):
        onsets, offsets, hz, *velocities = np.loadtxt(path).T
        # The pitches are arbitrary frequencies; transposing them keeps all on the keyboard.
        pitches = mir_eval.util.hz_to_midi(hz) + (24 if velocities else 0)
        return Notes(onsets, offsets, pitches, velocities[0] if velocities else np.ones(len(hz)))

    outputs = sorted((shared / "data/mir_eval" / folder).glob("output*.json"))
    assert len(outputs) == 10
    for output in outputs:
        case = output.stem.removeprefix("output")
        true, found = (load(output.with_name(f"{side}{case}.txt")) for side in ("ref", "est"))
        scores, expected = piece_scores(true, found), json.loads(output.read_text())
        kinds = {"note": "_no_offset", "note_with_offsets": ""}
        if folder == "transcription_velocity":
            kinds = {"note_with_offsets_velocity": ""}
        for kind, suffix in kinds.items():
            wanted = [expected[name + suffix] for name in ("Precision", "Recall", "F-measure")]
            assert figures(scores, kind) == pytest.approx(wanted), output


def test_an_empty_side_scores_zero():
    some, none = crowded_notes(0, 5), notes_from([])
    some = replace(some, pedal_secs=np.array([[0.0, 1.0]]))
    assert piece_scores(some, none) == dict.fromkeys(SCORE_NAMES, 0.0)
    defined = [name for name in SCORE_NAMES if "pedal" not in name and "velocity" not in name]
    for estimate in some, none:
        assert mean_scores([piece_scores(none, estimate)]) == dict.fromkeys(defined, 0.0)
    for name, value in metrics_2022(none, some, np.zeros((9, 88)), 31.25).items():
        assert np.isnan(value) == name.startswith("metrics/note_"), name


def test_notes_off_the_keyboard_are_ignored_and_notes_of_no_length_count():
    true = notes_from([(1, 1, 60, 80), (0, 1, 20, 80), (0, 1, 109, 80)])
    assert piece_scores(true, notes_from([(1, 1.03, 60, 80)]))["scores/note_with_offsets_f1"] == 1


def test_a_long_piece_needs_no_table_of_all_pairs():
    true = crowded_notes(0, 10_000, secs=3600)
    tracemalloc.start()
    scores = piece_scores(true, true)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores["scores/note_f1"] == scores["scores/frame_f1"] == 1
    assert peak < len(true) ** 2 / 4


def test_2022_metrics_equal_the_originals(shared):
    def as_notes(sequence):
        return notes_from([(n.start_time, n.end_time, n.pitch, n.velocity) for n in sequence.notes])

    tensors = np.load(shared / "legacy/2022/tensors.npz")
    per_clip = json.loads((shared / "legacy/2022/metrics_per_clip.json").read_text())
    for clip, expected in per_clip.items():
        played = note_seq.midi_file_to_note_sequence(shared / f"legacy/clips/{clip}.mid")
        decoded = note_seq.sequences_lib.pianoroll_to_note_sequence(
            tensors[f"{clip}/frame_probs"] > 0.5,
            frames_per_second=31.25,
            min_duration_ms=0,
            min_midi_pitch=21,
            onset_predictions=tensors[f"{clip}/onset_probs"] > 0.5,
            velocity_values=tensors[f"{clip}/velocity_values"],
        )
        true = as_notes(note_seq.apply_sustain_control_changes(played))
        metrics = metrics_2022(true, as_notes(decoded), tensors[f"{clip}/frame_labels"], 31.25)
        assert metrics == pytest.approx(expected, abs=1e-6)


def test_drum_metrics_score_each_drum_and_ignore_ends():
    true = notes_from([(0, 0.1, 36, 80), (1, 1.1, 36, 80), (1, 1.1, 38, 80)])
    found = notes_from([(0, 0.9, 36, 80), (1, 1.9, 38, 80), (2, 2.1, 42, 80)])
    metrics = metrics_2022(
        true, found, np.zeros((300, 88)), 100, {36: "kick", 38: "snare", 42: "hat"}
    )
    assert metrics["metrics/drums/note_f1_score"] == pytest.approx(2 / 3)
    assert metrics["metrics/drums/pitch/kick_note_recall"] == 0.5
    assert metrics["metrics/drums/pitch/snare_note_with_velocity_f1_score"] == 1
    assert np.isnan(metrics["metrics/drums/pitch/hat_note_precision"])


def test_2018_infer_metrics_have_the_originals_names_and_the_right_pitches(shared):
    labels = np.zeros((10, 88))
    labels[2:6, 60 - 21] = 1
    true, found = notes_from([(0.5, 1.5, 60, 80)]), notes_from([(0.5, 1, 60, 80)])
    metrics = infer_metrics_2018(true, found, labels, 4)
    original = json.loads((shared / "legacy/2018-11/infer_scalars.json").read_text())
    assert {f"metrics/{name}" for name in metrics} == set(original)
    assert metrics["metrics/note_f1_score"] == 1
    assert metrics["metrics/note_f1_score_with_offsets"] == 0
    assert metrics["metrics/frame_recall"] == 0.5
    assert metrics["metrics/frame_accuracy"] == 878 / 880


def test_key_releases_and_the_pedal_are_scored_apart_from_the_sound():
    sounding = notes_from([(0, 4, 60, 80), (1, 4, 64, 80)])
    true = replace(sounding, held_secs=np.array([1.0, 1.0]), pedal_secs=np.array([[0.5, 4]]))
    found = replace(
        sounding, held_secs=np.array([1.1, 2.0]), pedal_secs=np.array([[1, 2], [2.5, 9]])
    )
    scores = piece_scores(true, found)
    assert scores["scores/note_with_offsets_f1"] == 1
    assert scores["scores/note_with_key_releases_f1"] == 0.5
    assert scores["scores/pedal_accuracy"] == 0.75


def test_nothing_in_an_unlabelled_region_counts_and_everything_outside_does():
    sure = [(0, 1, 60, 50), (1, 2, 62, 70), (8, 9, 60, 90)]
    reference = replace(
        notes_from([*sure, (2, 3, 64, 60), (3, 4, 67, 60), (5, 6, 72, 60)]),
        pedal_secs=np.array([[0.0, 1.0]]),
        # A wrong note for a written one, the rest of a faint note, and a doubtful stretch.
        unlabelled=np.array([[1.9, 3.1, 64, 65], [3.06, 4.3, 67, 67], [5, 7, 0, 127]]),
    )
    heard = [*sure, (2, 3, 65, 60), (3, 3.2, 67, 60), (6, 6.5, 40, 60)]
    estimate = replace(notes_from(heard), pedal_secs=np.array([[0.0, 1.0], [5.5, 6.5]]))
    assert piece_scores(reference, estimate) == pytest.approx(dict.fromkeys(SCORE_NAMES, 1))
    estimate = replace(notes_from([*heard, (2, 3, 66, 60)]), pedal_secs=np.array([[4.0, 8.0]]))
    scores = piece_scores(reference, estimate)
    assert figures(scores, "note")[:2] == [4 / 5, 1]
    assert figures(scores, "note_with_offsets")[:2] == [3 / 4, 1]
    assert figures(scores, "frame")[:2] == [306 / 406, 1]
    assert scores["scores/pedal_accuracy"] == pytest.approx(1 - 3 / 7)
