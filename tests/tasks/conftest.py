import multiprocessing
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.tasks.commands import TASKS, joined, run_as_process


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """What release 0.1 wrote. Tests that would change a run take a copy."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("released.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(autouse=True)
def in_released(released, monkeypatch):
    monkeypatch.chdir(released)


@pytest.fixture(scope="session", params=TASKS, ids=lambda task: task.name)
def task(request):
    return request.param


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
def followed_original(task, released, tmp_path_factory):
    run = tmp_path_factory.mktemp("followed") / "run"
    flags = joined(*task.new_model.split(), task.save_flag.format(1), task.seed_flag.format(5))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(released)
        assert task.main(task.words("train", run, *flags, step=4)) == 0
        assert task.main(task.words("follow", run)) == 0
    return run


@pytest.fixture
def followed(followed_original, tmp_path):
    """A new run with the checkpoints of steps 0 to 4, whose last an evaluator has scored."""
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
