import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimator_trainer.errors import UserError
from tests.transcription.notation.tunes import NAMES, Tune, march, waltz
from transcription.notation.hints import parse_hints
from transcription.notation.reading import write_down
from transcription.notation.written import QUARTER, Hints, Metre
from transcription.notes import Notes


def notes_at(onsets, pitches, secs=0.2):
    onsets = np.array(onsets, float)
    return Notes(onsets, onsets + secs, np.array(pitches, int), np.full(len(onsets), 64))


def test_a_waltz_with_rubato_is_written_as_its_score():
    tune = waltz()
    written = write_down(tune.played(rubato=0.15))
    positions, values, _, staves = tune.rows.T
    assert {bar[1:] for bar in written.bars} == {(Metre(3, 4), 0)}
    assert written.positions.tolist() == (positions * QUARTER).tolist()
    assert np.mean(written.lengths == values * QUARTER) > 0.9
    assert written.staves.tolist() == staves.tolist()
    assert written.secs_at(written.positions) == pytest.approx(written.notes.onset_secs, abs=0.03)


@pytest.mark.parametrize(("semitones", "key"), [(3, -3), (4, 4)])
def test_notes_are_spelt_in_their_key(semitones, key):
    written = write_down(march().played(transposed=semitones))
    assert {bar.key for bar in written.bars} == {key}
    assert set(written.spellings) == set(range(key - 1, key + 6))


def test_an_upbeat_comes_at_the_end_of_the_first_bar():
    tune = waltz()
    written = write_down(tune.played().select(tune.rows[:, 0] >= 2))
    assert written.positions.min() == 2 * QUARTER


def test_both_hands_do_not_start_with_an_upbeat_of_half_a_bar():
    tune = march()
    notes = tune.played().select(tune.rows[:, 0] >= 2)
    written = write_down(notes)
    assert (written.positions.min(), written.bars[0].metre.beats) == (0, 2)
    told = write_down(notes, Hints(metre=Metre(4, 4)))
    assert told.positions.min() == 2 * QUARTER


def test_a_calmer_passage_in_strict_time_keeps_the_beat():
    # 64 bars of semiquavers, 40 of crotchets and 32 of semiquavers, at 120.
    gaps = np.repeat([0.125, 0.5, 0.125], [64 * 16, 40 * 4, 32 * 16])
    onsets, index = np.cumsum(gaps) - gaps, np.arange(len(gaps))
    roots = np.array([48, 45, 41, 43])[index // 8 % 4]
    broken = roots + np.array([0, 7, 12, 19, 24, 19, 12, 7])[index % 8]
    written = write_down(notes_at([*onsets, *onsets[::4]], [*broken, *roots[::4] + 31]))
    periods = np.diff(written.beat_secs)
    assert periods == pytest.approx(periods[0], rel=0.05)


def test_a_grace_note_is_on_its_main_notes_staff():
    onsets, pitches = [], []
    for start in range(1, 17, 2):
        onsets += [*np.repeat(start + np.arange(8) / 4, 3), start - 0.06, start, start + 1]
        pitches += [*[57, 60, 64] * 8, 66, 67, 70]
    written = write_down(notes_at(onsets, pitches, 0.1))
    graces = np.flatnonzero(written.grace)
    assert len(graces) and written.staves[graces].tolist() == written.staves[graces + 1].tolist()


def test_a_very_fast_scale_is_not_written_as_clusters():
    scale = [72, 74, 76, 77, 79, 81, 83]
    onsets, pitches = [], []
    for bar in range(8):
        onsets += [*(2 * bar + np.arange(4) / 2), *(2 * bar + 0.72 + 0.04 * np.arange(7))]
        pitches += [48, 55, 84, 55, *scale]
    written = write_down(notes_at(onsets, pitches, 0.06))
    in_chords = written.positions[np.isin(pitches, scale) & ~written.grace]
    assert len(set(in_chords)) == len(in_chords)


def in_place_of_the_melody(bar, onsets, lengths, pitches):
    """The march with these notes in one `bar`, over a held bass. They come last."""
    rows = march(8).rows
    rows = np.vstack([rows[rows[:, 0] // 4 != bar], (4 * bar, 4, 43, 2)])
    added = np.column_stack([4 * bar + onsets, lengths, pitches, np.ones(len(onsets))])
    return Tune(np.vstack([rows, added]), 4)


def test_a_long_trill_keeps_its_time():
    tune = in_place_of_the_melody(2, np.arange(28) / 7, np.full(28, 1 / 7), [74, 76] * 14)
    written = write_down(tune.played(), Hints(metre=Metre(4, 4), tempo=120))
    assert written.positions[:-27].tolist() == (tune.rows[:-27, 0] * QUARTER).tolist()
    assert written.lengths[-28] >= 3.5 * QUARTER


def test_a_glissando_rises_to_a_real_note():
    keys = [key for key in range(60, 97) if key % 12 in NAMES]
    tune = in_place_of_the_melody(2, np.arange(22) / 21, [0.06] * 21 + [3], keys)
    written = write_down(tune.played(period=0.6), Hints(metre=Metre(4, 4), tempo=100))
    assert (np.diff(written.positions[-22:]) >= 0).all()
    assert written.lengths[-1] >= 2 * QUARTER


def test_changes_of_metre_and_key_are_found():
    first, second = march(32).played(), waltz(48).played(transposed=4).shifted(64)
    columns = ("onset_secs", "offset_secs", "pitches", "velocities")
    both = Notes(*(np.append(getattr(first, x), getattr(second, x)) for x in columns))
    bars = write_down(both).bars
    assert (bars[0].metre.beats % 2, bars[0].key) == (0, 0)
    assert (bars[-1].metre, bars[-1].key) == (Metre(3, 4), 4)


@pytest.mark.parametrize("metre", [Metre(2, 2), Metre(6, 8), Metre(7, 8), Metre(1, 4)])
def test_a_given_metre_and_key_hold_throughout(metre):
    written = write_down(waltz().played(), Hints(metre=metre, key=-7))
    assert {bar[1:] for bar in written.bars} == {(metre, -7)}


@pytest.mark.parametrize("tempo", [60, 120])
def test_a_rough_tempo_chooses_the_beat(tempo):
    written = write_down(march().played(), Hints(tempo=1.1 * tempo))
    assert 60 / np.median(np.diff(written.beat_secs)) == pytest.approx(tempo, rel=0.05)


def test_a_given_downbeat_moves_all_the_bar_lines():
    tune = waltz()
    written = write_down(tune.played(), Hints(metre=Metre(3, 4), downbeat_secs=1.55))
    assert written.positions.tolist() == ((tune.rows[:, 0] + 2) * QUARTER).tolist()


def test_a_given_downbeat_may_be_a_rest_before_the_first_note():
    written = write_down(waltz().played(), Hints(metre=Metre(3, 4), downbeat_secs=0.5))
    assert written.positions.min() == QUARTER
    with pytest.raises(UserError, match="over a bar before the first note, at 6"):
        write_down(waltz().played().shifted(5), Hints(downbeat_secs=0))


def test_the_shortest_note_chooses_a_beat_that_keeps_notes_apart():
    tune = march()
    written = write_down(tune.played(period=0.3), Hints(shortest_ticks=QUARTER // 2))
    assert written.positions.tolist() == (tune.rows[:, 0] * QUARTER).tolist()


def test_a_tempo_in_dotted_quarters_gives_compound_time():
    written = write_down(waltz().played(), parse_hints(tempo="q.=40"))
    assert written.bars[0].metre in (Metre(6, 8), Metre(12, 8))


def test_no_note_is_shorter_than_the_shortest_given():
    written = write_down(waltz().played(), Hints(shortest_ticks=QUARTER, metre=Metre(3, 4)))
    assert not (written.positions % QUARTER).any()
    assert not (written.lengths % QUARTER).any()


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        (Hints(metre=Metre(3, 5)), "3/5 is no metre"),
        (Hints(tempo=float("nan")), "from 15 to 400"),
        (Hints(downbeat_secs=500), "outside the music"),
    ],
)
def test_an_impossible_hint_is_refused(hints, message):
    with pytest.raises(UserError, match=message):
        write_down(waltz().played(), hints)


def test_silence_is_one_empty_bar_and_one_note_starts_a_plain_one():
    assert write_down(notes_at([], [])).bars == ((0, Metre(4, 4), 0),)
    written = write_down(notes_at([3], [60], secs=1))
    assert (written.positions.tolist(), written.bars[0]) == ([0], (0, Metre(4, 4), 0))


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 0.01, 0.06, 0.13, 0.4, 1.1, 7, 900]), st.integers(0, 127)),
        min_size=1,
        max_size=60,
    ),
    st.sampled_from([0, 0.05, 1, 60]),
    st.builds(
        Hints,
        metre=st.sampled_from([None, None, Metre(9, 16), Metre(5, 8), Metre(3, 1)]),
        tempo=st.sampled_from([None, 15, 400]),
        downbeat_secs=st.sampled_from([None, 0.97, 1]),
        shortest_ticks=st.sampled_from([None, 30, 160, 1920]),
    ),
)
def test_any_playing_gets_whole_bars_that_hold_its_notes_in_order(played, secs, hints):
    gaps, pitches = zip(*played, strict=True)
    notes = notes_at(1 + np.cumsum(gaps) - gaps[0], pitches, secs)
    written = write_down(notes, hints)
    bars, main = written.bars, ~written.grace
    assert [bar.start for bar in bars] == [0, *(bar.end for bar in bars[:-1])]
    assert 0 <= written.positions.min() < bars[0].end
    assert bars[-1].start < (written.positions + written.lengths).max() <= bars[-1].end
    assert (written.lengths[main] > 0).all() and not written.lengths[~main].any()
    assert (np.diff(written.positions[main]) >= 0).all()
    beats = [x for bar in bars for x in range(bar.start, bar.end, bar.metre.beat_ticks)]
    assert written.beat_positions.tolist() == [*beats, bars[-1].end]
    assert (np.diff(written.beat_secs) > 0).all()
    assert (7 * written.spellings % 12 == notes.pitches % 12).all()


def test_it_needs_neither_tensorflow_nor_scipy():
    program = """
import sys
sys.modules.update(tensorflow=None, scipy=None)
from tests.transcription.notation.tunes import waltz
from transcription.notation.reading import write_down
print(write_down(waltz().played()).bars[0].metre)"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "3/4\n"


def test_a_long_piece_keeps_its_bars_to_the_end():
    tune = waltz(640)
    assert write_down(tune.played()).positions.tolist() == (tune.rows[:, 0] * QUARTER).tolist()


def test_the_hands_do_not_cross_within_a_chord():
    rng = np.random.default_rng(0)
    onsets = np.repeat(np.arange(80) / 2, 5)
    pitches = np.concatenate([rng.choice(np.arange(45, 80), 5, replace=False) for _ in range(80)])
    written = write_down(notes_at(1 + onsets, pitches, 0.4))
    for position in np.unique(written.positions):
        chord = np.flatnonzero((written.positions == position) & ~written.grace)
        assert (np.diff(written.staves[chord[pitches[chord].argsort()]]) <= 0).all()
    assert set(written.staves) == {1, 2}
