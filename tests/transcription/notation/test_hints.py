import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estimator_trainer.errors import UserError
from transcription.notation.hints import parse_hints
from transcription.notation.written import QUARTER

TYPED = {
    ("metre", "metre"): {
        (3, 4): ["3/4", " 3 / 4 ", "3:4", "3-4", "¾", "3/4 time", (3, 4)],
        (4, 4): ["C", "common time"],
        (2, 2): ["cut", "C|", "alla breve"],
    },
    ("key", "key"): {
        0: ["C", "Am", "a minor", "c major", 0],
        -2: ["Bb", "B♭ major", "B-flat", "b flat major", "gm", "2 flats", "2b", "-2", -2],
        3: ["F# minor", "f♯m", "F sharp min", "AM", "3#", "3 sharps", "A:maj"],
        2: ["Bm", "bm"],
        -5: ["Bbm", "bbm"],
        -3: ["D# major"],
    },
    ("tempo", "tempo"): {
        96: [96, "96", "96 BPM", "♩ = 96", "q.=96", "~96", "ca. 96", "92-100", "96,0"],
        84: ["Andante"],
    },
    ("downbeat", "downbeat_secs"): {90.5: [90.5, "90.5", "1:30.5", "90,5", "90.5 s"]},
    ("shortest", "shortest_ticks"): {
        QUARTER // 4: [16, "1/16", "16th", "16th notes", "sixteenths", "Semiquaver"],
        QUARTER // 8: ["32nd", "thirty-second note"],
        QUARTER // 3: ["triplet eighth", "8t"],
    },
}


def test_hints_are_read_as_musicians_type_them():
    for (name, field), meanings in TYPED.items():
        for expected, spellings in meanings.items():
            for typed in spellings:
                assert getattr(parse_hints(**{name: typed}), field) == expected, typed


def test_a_metronome_mark_is_counted_in_the_metres_beats():
    assert parse_hints(metre="6/8", tempo="♪=180").tempo == 60


@pytest.mark.parametrize(
    ("name", "typed", "cure"),
    [
        ("metre", "3/5", "such as 3/4"),
        ("metre", "", "such as 3/4"),
        ("key", "H", "such as G"),
        ("key", "f#", "Write F# or F#m"),
        ("tempo", "quick", "such as 96"),
        ("tempo", "8=180", "Give the metre"),
        ("downbeat", "soon", "such as 90.5"),
        ("shortest", "12", "such as 8"),
    ],
)
def test_an_unclear_hint_is_refused_with_its_cure(name, typed, cure):
    with pytest.raises(UserError, match=f"{name}=.*{cure}"):
        parse_hints(**{name: typed})


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.sampled_from([name for name, _ in TYPED]), st.text("0123468/:=.,- #bmCdqt♩½²", max_size=6)
)
def test_any_text_is_a_hint_or_a_users_mistake(name, typed):
    with contextlib.suppress(UserError):
        assert parse_hints(**{name: typed}) != parse_hints()
