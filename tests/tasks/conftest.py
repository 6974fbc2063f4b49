import multiprocessing
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from tests.tasks.commands import EXAMPLE, joined, run_as_process
from tests.transcription.notation.tunes import march, waltz


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    """A folder for each release, with what it wrote. Tests that would change a run take a copy."""
    folder = tmp_path_factory.mktemp("releases")
    with tarfile.open(Path(__file__).with_name("released.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def released(releases):
    """The latest release's folder, with two tunes, and two tables of points classed by x * y."""
    folder, rng = releases / "5ae4005", np.random.default_rng(0)
    for name in "ab":
        points = rng.normal(size=(400, 2))
        table = np.column_stack([points, points.prod(axis=1) > 0])
        np.savetxt(folder / f"table_{name}.csv", table, delimiter=",")
    waltz(4).write(folder / "tunes_a", "waltz")
    march(4).write(folder / "tunes_b", "march")
    return folder


@pytest.fixture(autouse=True)
def in_released(released, monkeypatch):
    monkeypatch.chdir(released)


@pytest.fixture
def task():
    """Tests of our own tasks give this parameter themselves."""
    return EXAMPLE


@pytest.fixture
def command(task, capsys):
    """Runs one of the task's commands, checks its status, and gives what it printed."""

    def run(action, folder, *flags, fails=False, **fields):
        capsys.readouterr()
        status = task.main(task.words(action, folder, *joined(*flags), **fields))
        printed = capsys.readouterr()
        assert status == int(fails), printed.err
        return printed

    return run


@pytest.fixture
def old_run(task, released, tmp_path):
    """A copy of the task's released run."""
    return shutil.copytree(released / "runs" / task.name, tmp_path / "run")


@pytest.fixture(scope="session")
def followed_original(released, tmp_path_factory):
    run = tmp_path_factory.mktemp("followed") / "run"
    flags = EXAMPLE.new_model, "--save_checkpoint_steps=1", "--seed=5"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(released)
        assert EXAMPLE.main(EXAMPLE.words("train", run, *flags, step=4)) == 0
        assert EXAMPLE.main(EXAMPLE.words("follow", run)) == 0
    return run


@pytest.fixture
def followed(followed_original, tmp_path):
    """The example's run with the checkpoints of steps 0 to 4, whose last is scored."""
    return shutil.copytree(followed_original, tmp_path / "run")


@pytest.fixture
def process(released, tmp_path):
    """Runs a command as a process of its own, and gives its exit status and its output."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tensorflow"])

    def run(module, words, *, is_read=True, signal_at=None):
        log_file = tmp_path / "process.log" if is_read else None
        arguments = module, words, released, log_file, signal_at
        child = context.Process(target=run_as_process, args=arguments)
        child.start()
        child.join(120)
        child.kill()
        return child.exitcode, log_file.read_text() if log_file else ""

    return run
