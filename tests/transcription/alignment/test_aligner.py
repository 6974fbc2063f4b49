"""A performance is followed through its score, and each note gets the right verdict."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import transcription
from estimator_trainer.errors import UserError
from transcription.midi.writer import write_midi
from transcription.notes import Notes
from transcription.sources.scores import read_score
from transcription.synthesis.piano import AdditivePiano


@pytest.fixture(scope="module")
def piece(tmp_path_factory, compose):
    path = tmp_path_factory.mktemp("piece") / "score.mid"
    notes = compose(path)
    return read_score(path), notes


def with_note(notes, secs, pitch):
    columns = notes.onset_secs, notes.offset_secs, notes.pitches, notes.velocities
    return Notes(*map(np.append, columns, (secs, secs + 0.05, pitch, 80)))


def mistaken(played):
    """Bar 2 starts on a wrong note, bar 3 lacks its first bass note, and bar 4 has one too many."""
    played.pitches[13] += 1
    played = with_note(played, played.onset_secs[39], 61)
    return played.select(np.arange(len(played)) != 24)


def mistakes_of(alignment):
    return [
        (alignment.bars[x.bar].number, round(x.beat), x.verdict, x.pitch, x.played_pitch)
        for x in alignment.notes
        if x.verdict not in ("played", "unsure")
    ]


@pytest.mark.parametrize(
    ("stretches", "bars"),
    [
        ([(0, 16)], "1-8"),
        ([(6, 12)], "4-6"),
        ([(0, 3), (0, 16)], "1-2, 1-8"),
        ([(0, 8), (0, 8), (8, 16)], "1-4, 1-8"),
        ([(0, 4), (12, 16)], "1-2, 7-8"),
    ],
    ids=["whole", "excerpt", "false start", "unwritten repeat", "cut"],
)
def test_each_note_is_found_at_its_time(piece, perform, stretches, bars):
    score, notes = piece
    played = perform(notes, stretches)
    alignment = transcription.align(score, played)
    assert alignment.summary() == f"bars {bars}: {len(played)} played"
    assert [x.onset_secs for x in alignment.notes] == played.onset_secs.tolist()


@pytest.mark.parametrize("semitones", [-12, -1, 7])
def test_a_transposition_is_found_and_the_labels_have_the_pitches_that_sound(
    piece, perform, semitones
):
    played = perform(dataclasses.replace(piece[1], pitches=piece[1].pitches + semitones))
    alignment = transcription.align(piece[0], played)
    assert alignment.transposition == semitones
    assert sorted(alignment.labels.pitches) == sorted(played.pitches)


def test_one_hand_alone_is_matched_to_its_staff(piece, perform):
    score, notes = piece
    staves = np.where(score.notes.pitches > 60, 1, 2)
    score = dataclasses.replace(score, notes=score.notes._replace(staves=staves))
    alignment = transcription.align(score, perform(notes.select(notes.pitches < 60)))
    assert alignment.summary() == "bars 1-8: 32 played"


@pytest.mark.parametrize(
    ("stretches", "bars"),
    [([(0, 4), (0, 2), (4, 16)], "121345678"), ([(0, 2), (4, 16)], "1345678")],
)
def test_a_written_repeat_may_be_taken_or_not(piece, perform, stretches, bars):
    # Bar 2 is a first ending, and bar 3 a second.
    score = dataclasses.replace(piece[0], jumps=((0, 2), (1, 0)))
    alignment = transcription.align(score, perform(piece[1], stretches, pause_secs=0.3))
    assert "".join(bar.number for bar in alignment.bars) == bars
    assert not mistakes_of(alignment)


@pytest.mark.parametrize(
    ("stretch", "slip", "summary"),
    [
        ((0, 14), 0, "bars 1-7: 74 played"),
        ((2, 16), 0, "bars 2-8: 73 played"),
        ((0, 16), 1, "bars 1-8: 74 played, 1 wrong"),
    ],
    ids=["stops early", "starts late", "ends on a slip"],
)
def test_an_outer_bar_is_reached_only_if_a_note_is_struck_in_it(
    piece, perform, tmp_path, stretch, slip, summary
):
    secs = piece[1].onset_secs
    is_last_note = (secs == 14) & (piece[1].pitches > 60)
    notes = piece[1].select((secs == 0) | (secs >= 2) & (secs < 14) | is_last_note)
    write_midi(tmp_path / "score.mid", notes)
    played = perform(notes, [stretch])
    played.pitches[-1] += slip
    assert transcription.align(tmp_path / "score.mid", played).summary() == summary


def test_another_piece_is_refused(piece, perform, compose, tmp_path):
    for seed in 1, 2:
        other = perform(compose(tmp_path / f"{seed}.mid", bars=4, seed=seed))
        with pytest.raises(UserError, match=r"doesn't follow .*score\.mid"):
            transcription.align(piece[0], other)


def test_mistakes_are_shown_with_their_bar_and_beat(piece, perform):
    score, notes = piece
    assert mistakes_of(transcription.align(score, mistaken(perform(notes)))) == [
        ("2", 1, "wrong", notes.pitches[13], notes.pitches[13] + 1),
        ("3", 1, "missed", notes.pitches[24], None),
        ("4", 2, "added", None, 61),
    ]


def test_the_notes_of_a_written_trill_are_no_mistakes(piece, perform):
    score, notes = piece
    played = perform(notes)
    played = with_note(played, played.onset_secs[13] + 0.08, notes.pitches[13] + 2)
    assert transcription.align(score, played).counts()["added"] == 1
    marked = score.notes._replace(is_ornamented=np.arange(len(notes)) == 13)
    counts = transcription.align(dataclasses.replace(score, notes=marked), played).counts()
    assert (counts["added"], counts["ornament"]) == (0, 1)


def test_each_bar_has_its_tempo_and_its_dynamics(piece):
    score, notes = piece
    onsets = np.interp(notes.onset_secs, [0, 8, 16], [1, 9, 25])
    played = Notes(onsets, onsets + 0.1, notes.pitches, np.where(onsets < 9, 90, 40))
    bars = transcription.align(score, played).bars
    assert [bar.tempo for bar in bars] == pytest.approx([120] * 4 + [60] * 4)
    assert [bar.velocity for bar in bars] == [90] * 4 + [40] * 4
    assert [bar.start_secs for bar in bars] == pytest.approx([1, 3, 5, 7, 9, 13, 17, 21])


def test_a_recording_gives_the_same_mistakes_after_other_sound(piece, perform):
    score, notes = piece
    played = mistaken(perform(notes, [(0, 10)])).shifted(3)
    for secs, pitch in (0.3, 59), (0.9, 63), (1.2, 54), (2, 71):
        played = with_note(played, secs, pitch)
    alignment = transcription.align(score, AdditivePiano().play(played), 16_000, model="piano")
    assert [x[:3] for x in mistakes_of(alignment)] == [
        ("2", 1, "wrong"),
        ("3", 1, "missed"),
        ("4", 2, "added"),
    ]
    true = perform(notes, [(0, 10)]).onset_secs + 3
    assert [x.onset_secs for x in alignment.notes if x.pitch] == pytest.approx(true, abs=0.04)
    assert alignment.doubtful_secs[0] == pytest.approx((0, 3.9), abs=0.05)


def test_onsets_under_the_threshold_count_and_then_no_note_is_called_missed(piece, perform):
    score, notes = piece
    samples = AdditivePiano().play(mistaken(perform(notes, [(0, 10)])))
    deaf = {"model": "piano", "hparams": "predict_onset_threshold=0.9"}
    counts = transcription.align(score, samples, 16_000, **deaf).counts()
    assert len(transcription.transcribe(samples, 16_000, **deaf)) < 50
    assert counts["played"] == 58 and counts["missed"] == 0 and counts["unsure"] > 0


def test_labels_owe_nothing_to_the_scores_lengths(piece, perform):
    score, notes = piece
    played = dataclasses.replace(perform(notes), pedal_secs=np.array([[30.0, 31.0]]))
    longer = score.notes._replace(end_secs=score.notes.end_secs + 1)
    labels = transcription.align(dataclasses.replace(score, notes=longer), played).labels
    played = played.select(np.argsort(played.onset_secs))
    for name in "onset_secs", "offset_secs", "velocities", "pedal_secs":
        assert getattr(labels, name) == pytest.approx(getattr(played, name))
    assert labels.is_labelled().all()


_NOTE = st.tuples(st.integers(0, 40), st.sampled_from([0, 60, 61, 64, 127]))


@given(st.lists(_NOTE, min_size=1, max_size=12), st.lists(_NOTE, max_size=6), st.booleans())
def test_any_notes_are_aligned_consistently_or_refused(tmp_path_factory, written, more, has_own):
    def notes_of(pairs):
        steps, pitches = np.array(pairs, np.int64).reshape(-1, 2).T
        return Notes(steps / 8, steps / 8 + 0.1, pitches, np.full(len(pitches), 64))

    path = tmp_path_factory.mktemp("any") / "score.mid"
    transcription.Transcription(**vars(notes_of(written))).write_midi(path)
    played = sorted({*more, *(written if has_own else [])})
    try:
        alignment = transcription.align(path, notes_of(played))
    except UserError:
        assert not has_own or more
        return
    heard = [(x.onset_secs * 8, x.played_pitch) for x in alignment.notes if x.velocity]
    assert len(set(heard)) == len(heard) and set(heard) <= set(played)
    assert all(bar.start_secs <= bar.end_secs for bar in alignment.bars)
    alignment.write_midi(path.with_name("labels.mid"))
