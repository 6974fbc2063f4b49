from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcription.models.harmonic.decoding import (
    OUTPUT_NAMES,
    HarmonicLiveDecoder,
    Thresholds,
    decode,
)
from transcription.models.harmonic.labels import Playing, draw_labels
from transcription.models.harmonic.waveform import FRAMES_PER_SEC
from transcription.models.runs import resolve_model
from transcription.notes import Notes
from transcription.scoring.thresholds import choose_thresholds

HALF = Thresholds(onset=0.5, frame=0.5, offset=0.5, pedal=0.5)
FIELDS = ("onset_secs", "offset_secs", "pitches", "velocities", "pedal_secs")


def notes_of(rows, pedal=()):
    onsets, offsets, pitches, velocities = np.array(sorted(rows), float).T
    pedal = np.array(pedal, float).reshape(-1, 2)
    return Notes(onsets, offsets, pitches.astype(int), velocities.astype(int), pedal)


def perfect_outputs(notes, num_frames=200):
    labels = draw_labels([Playing(notes)], num_frames)
    names = ("onsets", "frames", "offsets", "velocities", "pedal", "keys", "releases", "lifts")
    return {output: labels[name] for output, name in zip(OUTPUT_NAMES, names, strict=True)}


@given(
    st.dictionaries(
        st.integers(21, 108),
        st.tuples(st.floats(0.1, 3), st.floats(0.1, 3), st.integers(1, 127)),
        min_size=1,
    )
)
def test_labels_decode_to_their_notes_far_more_finely_than_a_frame(by_pitch):
    notes = notes_of([(at, at + secs, p, v) for p, (at, secs, v) in by_pitch.items()])
    found = decode([perfect_outputs(notes)], HALF)
    found, notes = (x.select(np.argsort(x.pitches)) for x in (found, notes))
    assert found.pitches.tolist() == notes.pitches.tolist()
    assert found.velocities.tolist() == notes.velocities.tolist()
    np.testing.assert_allclose(found.onset_secs, notes.onset_secs, atol=0.004)
    np.testing.assert_allclose(found.offset_secs, notes.offset_secs, atol=0.02)


@given(st.integers(0, 1000), st.lists(st.integers(0, 60), max_size=8))
def test_any_outputs_give_valid_notes_however_they_are_cut_into_blocks(seed, cuts):
    rng = np.random.default_rng(seed)
    outputs = {name: rng.random((60, 88), np.float32) ** 8 for name in OUTPUT_NAMES}
    outputs["pedal_probs"] = rng.random((60, 1), np.float32)
    outputs["lift_probs"] = rng.random((60, 1), np.float32) ** 8
    edges = [0, *sorted(cuts), 60]
    blocks = [
        {name: rows[edges[i] : edges[i + 1]] for name, rows in outputs.items()}
        for i in range(len(edges) - 1)
    ]
    whole, pieced = decode([outputs], HALF), decode(blocks, HALF)
    assert len(whole) > 0
    assert (whole.onset_secs >= 0).all() and (whole.offset_secs > whole.onset_secs).all()
    for field in FIELDS:
        np.testing.assert_allclose(getattr(pieced, field), getattr(whole, field), atol=1e-9)


def test_a_key_struck_again_ends_its_first_note_and_the_pedal_is_found():
    notes = notes_of([(0.5, 1.0, 60, 80), (1.0, 2.0, 60, 40)], pedal=[(0.7, 2.0)])
    found = decode([perfect_outputs(notes)], HALF)
    np.testing.assert_allclose(found.onset_secs, [0.5, 1.0], atol=0.004)
    np.testing.assert_allclose(found.offset_secs, [1.0, 2.0], atol=0.02)
    np.testing.assert_allclose(found.pedal_secs, [[0.7, 2.0]], atol=0.01)


def test_a_note_that_fades_under_the_pedal_lasts_until_it_rises_but_a_flicker_holds_nothing():
    notes = notes_of([(0.5, 1, 60, 80), (3, 4, 62, 80)], pedal=[(0.7, 2), (3.95, 4.1)])
    outputs = perfect_outputs(notes)
    np.testing.assert_allclose(decode([outputs], HALF).offset_secs, [2, 4], atol=0.02)
    keys = decode([outputs], HALF).at_key_releases()
    np.testing.assert_allclose(keys.offset_secs, [1, 4], atol=0.02)


def test_a_key_is_released_long_before_its_sound_ends():
    notes = notes_of([(0.5, 3, 60, 80), (1, 3, 64, 80)], pedal=[(0.6, 3)])
    found = decode([perfect_outputs(replace(notes, held_secs=np.array([0.3, 1.5])))], HALF)
    np.testing.assert_allclose(found.offset_secs, [3, 3], atol=0.02)
    np.testing.assert_allclose(found.at_key_releases().offset_secs, [0.8, 2.5], atol=0.02)


def test_a_change_of_pedal_too_quick_to_leave_a_gap_still_parts_two_presses():
    outputs = perfect_outputs(notes_of([(0.5, 1, 60, 80)], pedal=[(0.6, 2), (2.01, 4)]))
    found = decode([outputs], HALF)
    np.testing.assert_allclose(found.pedal_secs[:, 1], [2, 4], atol=0.02)
    np.testing.assert_allclose(found.offset_secs, [2], atol=0.02)


def test_a_note_and_a_pedal_held_to_the_end_stop_there():
    found = decode([perfect_outputs(notes_of([(1, 99, 60, 80)], pedal=[(2, 99)]), 125)], HALF)
    np.testing.assert_allclose([*found.offset_secs, found.pedal_secs[0, 1]], 4, atol=0.032)


def test_no_outputs_are_no_notes():
    assert len(decode([], HALF)) == 0


def test_the_chosen_threshold_separates_true_peaks_from_false_ones():
    true = notes_of([(1, 2, 60, 80), (3, 4, 64, 80)])
    outputs = perfect_outputs(true)
    false = perfect_outputs(notes_of([(1, 2, 72, 80)]))
    outputs["onset_probs"] = 0.4 * outputs["onset_probs"] + 0.22 * false["onset_probs"]
    assert len(decode([outputs], HALF)) == 0
    chosen = choose_thresholds(resolve_model(None, "harmonic", "").family(), [(outputs, true)])
    assert resolve_model(None, "harmonic", chosen).family().notes([outputs]).pitches.tolist() == [
        60,
        64,
    ]


def velocities_when_evened(rows, share):
    family = resolve_model(None, "harmonic", {"predict_velocity_smoothing": share}).family()
    found = family.decode([perfect_outputs(notes_of([(at, at + 0.1, *x) for at, *x in rows]))])
    return found.velocities.tolist()


def test_velocity_smoothing_draws_a_note_to_its_chord_and_to_those_just_before():
    run = [(0.5, 60, 60), (0.7, 62, 60), (0.9, 64, 90)]
    assert velocities_when_evened(run, 0.0) == [60, 60, 90]
    *before, loud = velocities_when_evened(run, 0.5)
    assert before == [60, 60] and 75 < loud < 85
    soft, loud = velocities_when_evened([(0.5, 60, 40), (0.52, 64, 80)], 0.5)
    assert soft - 40 == 80 - loud > 10


def test_velocity_smoothing_leaves_alone_the_other_hand_and_a_note_after_a_rest():
    rows = [(0.5, 48, 30), (0.6, 72, 100), (2.0, 72, 50)]
    assert velocities_when_evened(rows, 1.0) == [30, 100, 50]


def test_an_end_delay_moves_ends_and_lifts_but_not_past_the_next_strike():
    rows = [(0.5, 1.0, 60, 64), (1.0, 1.5, 60, 64), (2.2, 3.0, 64, 64)]
    outputs = perfect_outputs(notes_of(rows, pedal=[(2.0, 3.0)]))
    plain, late = decode([outputs], HALF), decode([outputs], HALF, end_delay_secs=0.03)
    np.testing.assert_array_equal(late.onset_secs, plain.onset_secs)
    np.testing.assert_allclose(late.offset_secs, [1.0, 1.53, 3.03], atol=0.012)
    np.testing.assert_allclose(late.pedal_secs - plain.pedal_secs, [[0, 0.03]], atol=1e-9)


@pytest.mark.parametrize("threshold", [0.5, 0.01])
def test_live_onsets_come_within_the_stated_frames_even_from_a_key_that_stutters(threshold):
    shaped = perfect_outputs(notes_of([(1, 2, 60, 1)]), 600)
    outputs = {name: np.zeros_like(x) for name, x in shaped.items()}
    outputs["onset_probs"][:, 40] = 2 * threshold * np.random.default_rng(0).random(600)
    decoder = HarmonicLiveDecoder(replace(HALF, onset=threshold), 0, smoothing=0)
    delays, frames = {}, 0
    while frames < 590:
        start, frames = frames, frames + decoder.frames_wanted()
        notes = decoder.add({name: x[start:frames] for name, x in outputs.items()}, False)
        for secs in [] if notes is None else notes.onset_secs:
            delays.setdefault(secs, frames - secs * FRAMES_PER_SEC)
    assert len(delays) > 50 and max(delays.values()) <= decoder.onset_frames
