import os

import pytest

from estimator_trainer.cli.flags import Flags
from estimator_trainer.errors import UserError


@pytest.fixture
def flags():
    flags = Flags("program", "Does things.", positional="FILE...")
    flags.path("folder", None, "")
    flags.integer("count", 3, "", minimum=0)
    flags.boolean("fast", True, "")
    return flags


@pytest.mark.parametrize(
    "argv",
    [
        ["--count=5", "--nofast", "a", "b"],
        ["a", "--count", "5", "b", "--fast=false"],
        ["-count=5", "--fast=0", "--alsologtostderr", "--log=info", "--", "a", "b"],
    ],
)
def test_flags_parse_as_absls_do(flags, argv):
    args = flags.parse(argv)
    assert (args.count, args.fast, args.positional, args.log) == (5, False, ["a", "b"], "INFO")


def test_a_path_may_start_with_a_tilde(flags, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    assert flags.parse(["--folder=~/x"]).folder == "/home/someone/x"


@pytest.mark.parametrize(
    "argument, message",
    [("--cuont=1", "Did you mean '--count'"), ("--count=x", "--count"), ("--count=-1", "--count")],
)
def test_a_mistake_names_the_flag(flags, argument, message):
    with pytest.raises(UserError, match=message):
        flags.parse([argument])


def test_an_alias_is_the_same_flag(flags):
    flags.alias("c", "count")
    flags.alias("f", "fast")
    args = flags.parse(["--c=7", "--nof"])
    assert (args.count, args.fast, args.given) == (7, False, {"count", "fast"})


def test_a_repeated_list_of_paths_loses_none(flags):
    flags.paths("files", "")
    assert flags.parse(["--files=a,b", "--files=c"]).files == "a,b,c"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_flag_files_are_read_as_editors_save_them(flags, tmp_path, encoding):
    (tmp_path / "inner").write_text("--count=5\n--nofast")
    text = f"--folder=café\r\n\r\n# Déjà vu\r\n  --flagfile={tmp_path / 'inner'} \r\n"
    (tmp_path / "outer").write_bytes(text.encode(encoding))
    args = flags.parse(["--flagfile", str(tmp_path / "outer"), "--count=6"])
    assert (args.count, args.fast) == (6, False)
    assert os.fsencode(args.folder) == "café".encode(encoding.removesuffix("-sig"))


@pytest.mark.parametrize(
    ("name", "message"),
    [("wide", "save it as UTF-8"), ("loop", "includes itself"), ("no", "No such")],
)
def test_a_flag_file_that_cannot_be_used_is_named(flags, tmp_path, name, message):
    (tmp_path / "wide").write_text("--count=5", "utf-16")
    (tmp_path / "loop").write_text(f"--flagfile={tmp_path / 'loop'}")
    with pytest.raises(UserError, match=f"{name} .*{message}"):
        flags.parse([f"--flagfile={tmp_path / name}"])
