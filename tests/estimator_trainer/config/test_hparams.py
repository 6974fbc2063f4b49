import copy
import time

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from estimator_trainer import HParams, UserError


def defaults():
    return HParams(a=1, b=[1, 2], c=False, rate=0.5, name="x", rates=[0.5])


def test_parse_takes_types_from_the_defaults():
    values = defaults().parse("a=3,b=[2,3],c=true,b[0]=4,rate=2,name=a b,rates=[1, 1e-3]").values()
    assert values == {
        "a": 3,
        "b": [4, 3],
        "c": True,
        "rate": 2.0,
        "name": "a b",
        "rates": [1.0, 0.001],
    }
    assert isinstance(values["rate"], float)


@pytest.mark.parametrize(
    "text",
    [
        "a=2, c=True, b=[3, 4]",
        " a = 2 ,c=TRUE,b = [3 4] , ",
        "\ufeffa=2\r\nb=[3,4]\r\n\r\nc=1\r\n",
        "a=2,,c=true,b[1]=4,b[0]=3",
    ],
)
def test_strings_as_people_type_them_mean_the_same(text):
    assert defaults().parse(text).values() == defaults().parse("a=2,b=[3,4],c=true").values()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rte=1", "Did you mean 'rate'"),
        ("RATE=1", "Did you mean 'rate'"),
        ("zzzzzz=1", "Known: a, b"),
        ("a=1.5", "'a'.*whole number"),
        ("a=", "'a'.*whole number"),
        ("a=1;c=true", "commas"),
        ("name=y;a=2", "commas"),
        ("name=y a=2", "commas"),
        ("rate=0,5", "Cannot read.*'5'"),
        ("rate=nan", "a number"),
        ("c=maybe", "true or false"),
        ("a=[1]", "single value"),
        ("b=1", "a list"),
        ("b=[1,2", "Cannot read"),
        ("b[999999999]=1", "out of range"),
        ("a[0]=1", "not a list"),
        ("a=1,a=2", "set twice"),
        ("b[0]=1,b=[2]", "set twice"),
        ("a=" + "9" * 5000, "whole number"),
        ("a=1," * 30_000, "limit is 100,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_string_is_named_and_changes_nothing(text, message):
    hparams = defaults()
    with pytest.raises(UserError, match=message):
        hparams.parse("rates=[9]," + text)
    assert hparams.values() == defaults().values()


@pytest.mark.parametrize("text", ["a" + " " * 99_000, "b=[" + "1 " * 49_000, "a" * 99_000 + "=1"])
def test_long_bad_strings_are_refused_without_backtracking(text):
    started = time.process_time()
    with pytest.raises(UserError) as error:
        defaults().parse(text)
    assert time.process_time() - started < 2 and len(str(error.value)) < 300


PIECES = [*"abc=[],; \n01-.e\x00٣", "rate", "rates", "name", "true", "inf", "b[0]=", "=[1]"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES)).map("".join) | st.text())
@example("a\n=1")
def test_any_string_parses_to_the_right_types_or_gives_one_line(text):
    try:
        parsed = defaults().parse(text)
    except UserError as error:
        assert "\n" not in str(error)
    else:
        assert defaults().parse_json(parsed.to_json()).values() == parsed.values()


@given(st.integers(), st.lists(st.floats(allow_nan=False), min_size=1), st.booleans())
def test_printed_values_parse_back(number, rates, flag):
    parsed = defaults().parse(f"a={number},rates={rates},c={flag}")
    assert (parsed.a, parsed.rates, parsed.c) == (number, rates, flag)


@pytest.mark.parametrize(
    "values", [{"a": True}, {"a": 1.0}, {"c": 1}, {"name": 1}, {"rate": "1"}, {"a": None}]
)
def test_setting_a_value_of_another_type_is_refused(values):
    with pytest.raises(UserError, match=next(iter(values))):
        defaults().override_from_dict(values)


def test_adding_setting_and_deleting():
    hparams = defaults()
    hparams.add_hparam("new", 1.0)
    hparams.set_hparam("new", 2)
    hparams.a = 7
    hparams.del_hparam("b")
    assert (hparams.new, hparams.values()["a"], hparams.get("b", "none")) == (2.0, 7, "none")
    for reserved in ("a", "values"):
        with pytest.raises(ValueError, match="is taken"):
            hparams.add_hparam(reserved, 1)


def test_a_copy_is_independent():
    original = defaults()
    copy.copy(original).parse("b[0]=9").add_hparam("new", 1)
    assert original.values() == defaults().values()


@pytest.mark.parametrize("text", ["{", "[1]", "[" * 100_000], ids=["cut", "list", "deep"])
def test_bad_json_is_refused(text):
    with pytest.raises(UserError, match="JSON"):
        defaults().parse_json(text)
