import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from note_seq import sequences_lib

from transcription.models.runs import resolve_model

FPS = 31.25
NAMES = ("onset_probs", "frame_probs", "offset_probs", "velocity_values")
seeds, cuts = st.integers(0, 1000), st.lists(st.integers(0, 30), max_size=4)


def decode(hparams, outputs, cuts=(), config="onsets_frames"):
    edges = [0, *sorted(cuts), None]
    blocks = [{k: v[a:b] for k, v in outputs.items()} for a, b in itertools.pairwise(edges)]
    notes = resolve_model(None, config, hparams).family().decode(blocks)
    return sorted(
        zip(notes.onset_secs, notes.offset_secs, notes.pitches, notes.velocities, strict=True)
    )


def random_outputs(seed, frames=30):
    values = np.random.default_rng(seed).random((4, frames, 88), np.float32)
    values[3] = values[3] * 1.4 - 0.2
    return dict(zip(NAMES, values, strict=True))


def listed(sequence):
    return sorted((n.start_time, n.end_time, n.pitch, n.velocity) for n in sequence.notes)


@given(seeds, cuts, st.sampled_from([0, 0.8]), st.sampled_from([0, 70]))
def test_notes_are_note_seqs_wherever_the_blocks_are_cut(seed, cuts, offset_threshold, shortest):
    outputs = random_outputs(seed)
    expected = sequences_lib.pianoroll_to_note_sequence(
        outputs["frame_probs"] > 0.3,
        FPS,
        shortest,
        min_midi_pitch=21,
        onset_predictions=outputs["onset_probs"] > 0.7,
        offset_predictions=outputs["offset_probs"] > 0.8 if offset_threshold else None,
        velocity_values=outputs["velocity_values"].astype(float),
        velocity_scale=90,
        velocity_bias=20,
    )
    hparams = (
        "predict_frame_threshold=0.3,predict_onset_threshold=0.7,velocity_scale=90,"
        f"velocity_bias=20,predict_offset_threshold={offset_threshold},min_duration_ms={shortest}"
    )
    assert decode(hparams, outputs, cuts) == listed(expected)


def test_without_an_onset_threshold_every_run_of_frames_is_a_note():
    outputs = random_outputs(0)
    expected = sequences_lib.pianoroll_to_note_sequence(
        outputs["frame_probs"] > 0.5, FPS, 0, min_midi_pitch=21
    )
    notes = decode("predict_onset_threshold=0", outputs, [7])
    assert [note[:3] for note in notes] == [note[:3] for note in listed(expected)]


@pytest.mark.parametrize("alpha", [0, 0.3, 0.9])
def test_viterbi_finds_the_best_of_all_paths(alpha):
    outputs = random_outputs(1, frames=8)
    paths = np.array(list(itertools.product([False, True], repeat=8)))[:, :, None]
    starts = paths & ~np.pad(paths, [(0, 0), (1, 0), (0, 0)])[:, :-1]
    onset, frame = outputs["onset_probs"], outputs["frame_probs"]
    likelihood = alpha * np.log(np.where(starts, onset, 1 - onset))
    likelihood += (1 - alpha) * np.log(np.where(paths, frame, 1 - frame))
    best = paths[likelihood.sum(axis=1).argmax(axis=0), :, 0].T
    expected = sequences_lib.pianoroll_to_note_sequence(best, FPS, 0, min_midi_pitch=21)
    notes = decode(f"viterbi_decoding=true,viterbi_alpha={alpha}", outputs, [3, 3, 5])
    assert [note[:3] for note in notes] == [note[:3] for note in listed(expected)]


def test_drum_hits_are_note_seqs():
    outputs = random_outputs(2)
    expected = sequences_lib.pianoroll_onsets_to_note_sequence(
        outputs["onset_probs"] > 0.5,
        44100 / 512,
        min_midi_pitch=21,
        velocity_values=outputs["velocity_values"].astype(float),
        velocity_scale=127,
        velocity_bias=0,
    )
    assert decode("", outputs, [11], config="drums") == listed(expected)


def test_the_prediction_map_merges_drums_of_a_kind_and_drops_other_keys():
    outputs = {name: np.zeros((1, 88), np.float32) for name in NAMES}
    for pitch, velocity in {40: 0.5, 48: 1.0, 100: 1.0}.items():
        outputs["onset_probs"][0, pitch - 21] = 0.9
        outputs["velocity_values"][0, pitch - 21] = velocity
    assert decode("drum_prediction_map=3-hit", outputs, config="drums") == [(0, 0.05, 38, 127)]
