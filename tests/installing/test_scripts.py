"""The scripts' bootstrap, on a stand-in project whose installs are only recorded."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts"

# It makes an environment of copies of itself, and leaves all but installing to the real Python.
PYTHON = """#!/bin/sh
venv="{root}/.venv"
case "$*" in
  "-m venv"*) mkdir -p "$venv/bin"; cp "$0" "$venv/bin/python"; cp "{root}"/commands/* "$venv/bin";;
  *--requirement*)
    for lock; do :; done
    basename "$lock" >> "{root}/installs"
    sleep 0.1
    case "$lock" in */requirements.txt) echo > "$venv/tensorflow.py";; esac
    if rm "{root}/stop" 2>/dev/null; then touch "$venv/half-a-package"; exit 130; fi;;
  "-m "*) ;;
  *) PYTHONPATH="$venv" exec "{python}" -S "$@";;
esac
"""
COMMAND = """#!/usr/bin/env python
import os, sys
if "--own_model" in sys.argv:
    import tensorflow
print(os.getcwd(), *sys.argv[1:], sys.stdin.read(), sep="\\n")
"""


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = tmp_path / "my project"
    shutil.copytree(SCRIPTS, root / "scripts")
    for name in "requirements.txt", "pyproject.toml", "installs":
        (root / name).touch()
    write_program(root / "python", PYTHON.format(root=root, python=sys.executable))
    write_program(root / "commands/pip", "#!/bin/sh\n")
    for name in "train", "transcribe", "score", "compare":
        write_program(root / f"commands/onsets_frames_transcription_{name}", COMMAND)
    monkeypatch.setenv("PYTHON", str(root / "python"))
    monkeypatch.setenv("PATH", f"{root}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    return root


def run(root, script, *arguments, sound=""):
    command = [root / "scripts" / script, *arguments]
    return subprocess.run(command, input=sound, capture_output=True, text=True)


def installs(root):
    return (root / "installs").read_text().split()


def test_scripts_started_together_install_once_and_keep_the_callers_folder(root, tmp_path):
    running = {
        mode: subprocess.Popen(
            [root / "scripts" / script, "--run_dir=a b"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        for mode, script in {"train": "train.sh", "eval": "evaluate.sh", "test": "test.sh"}.items()
    }
    for mode, process in running.items():
        expected = [str(tmp_path), f"--mode={mode}", "--run_dir=a b", ""]
        assert process.communicate()[0].splitlines() == expected
    assert installs(root) == ["requirements.txt"]


@pytest.mark.parametrize("script", ["test.sh", "transcribe.sh"])
def test_an_environment_whose_install_was_stopped_is_made_again(root, script):
    (root / "stop").touch()
    assert [run(root, script).returncode for _ in range(2)] == [130, 0]
    assert not (root / ".venv/half-a-package").exists()


def test_transcribing_and_scoring_do_not_wait_for_tensorflow(root):
    for script in "transcribe.sh", "score.sh", "compare.sh":
        assert run(root, script, "a b").stdout.splitlines()[1] == "a b"
    assert installs(root) == ["requirements-small.txt"]
    assert run(root, "test.sh").returncode == run(root, "transcribe.sh").returncode == 0
    assert installs(root) == ["requirements-small.txt", "requirements.txt"]


def test_a_model_that_needs_tensorflow_gets_it_and_loses_no_piped_sound(root, tmp_path):
    result = run(root, "transcribe.sh", "--own_model", sound="la la")
    assert result.stdout.splitlines() == [str(tmp_path), "--own_model", "la la"]
    assert installs(root) == ["requirements-small.txt", "requirements.txt"]


def test_stopping_that_install_stops_the_command_and_the_next_starts_afresh(root):
    assert run(root, "transcribe.sh").returncode == 0
    (root / "stop").touch()
    assert [run(root, "transcribe.sh", "--own_model").returncode for _ in range(2)] == [130, 0]
    assert not (root / ".venv/half-a-package").exists()


def test_new_pins_reach_the_whole_of_an_environment_that_has_tensorflow(root):
    assert run(root, "test.sh").returncode == 0
    (root / "requirements.txt").write_text("numpy==9")
    assert run(root, "transcribe.sh").returncode == 0
    assert installs(root) == ["requirements.txt", "requirements.txt"]


@pytest.mark.parametrize(
    ("machine", "minor", "newest"),
    [("Linux x86_64", 10, 14), ("Linux x86_64", 15, 14), ("Darwin x86_64", 14, 13)],
)
def test_a_python_without_our_libraries_gets_one_line_that_says_which_to_use(
    root, machine, minor, newest
):
    write_program(root / "uname", f"#!/bin/sh\necho {machine}\n")
    program = f"import sys; sys.version_info = (3, {minor}, 0); $2"
    write_program(root / "python", f'#!/bin/sh\nexec "{sys.executable}" -S -c "{program}"\n')
    result = run(root, "train.sh")
    (line,) = result.stderr.splitlines()
    assert f"Python 3.11 to 3.{newest}" in line
    assert result.returncode == 1
    assert not (root / ".venv").exists()
