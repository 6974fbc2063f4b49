import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from estimator_trainer import UserError
from estimator_trainer.writing import atomic_write, check_output_file, check_output_folder

HALF_A_WRITE = """
import sys
from estimator_trainer.writing import atomic_write
with atomic_write(sys.argv[1]) as file:
    file.write(b"half")
    print(flush=True)
    sys.stdin.read()
"""


def write(path, data=b"new"):
    with atomic_write(path) as file:
        file.write(data)


def start_writer(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", HALF_A_WRITE, path]
    writer = subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes)
    writer.stdout.readline()
    return writer


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    with pytest.raises(OSError, match="/out'"), atomic_write(tmp_path / "out") as file:
        file.write(b"new")
        raise OSError(28, "No space left on device")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(("number", "drafts"), [(signal.SIGTERM, 0), (signal.SIGKILL, 1)])
def test_a_stopped_writer_leaves_the_old_file_and_no_draft_for_good(tmp_path, number, drafts):
    (tmp_path / "out").write_bytes(b"old")
    with start_writer(tmp_path / "out") as writer:
        writer.send_signal(number)
        writer.wait()
    assert len(list(tmp_path.glob(".*"))) == drafts
    write(tmp_path / "other")
    assert sorted(path.read_bytes() for path in tmp_path.iterdir()) == [b"new", b"old"]


def test_the_draft_of_a_living_writer_is_left_alone(tmp_path):
    with start_writer(tmp_path / "slow") as writer:
        write(tmp_path / "quick")
    assert writer.returncode == 0 and (tmp_path / "slow").read_bytes() == b"half"


def test_a_replacement_is_announced_and_keeps_the_link_and_the_mode(tmp_path, caplog):
    link, target = tmp_path / "link", tmp_path / "elsewhere/target"
    link.symlink_to(target)
    write(link, b"first")
    assert not caplog.text
    target.chmod(0o600)
    write(link)
    assert f"Replacing {link}" in caplog.text
    assert link.is_symlink() and target.read_bytes() == b"new"
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        heard = pool.submit((tmp_path / "pipe").read_bytes)
        write(check_output_file(tmp_path / "pipe", "--output"))
    assert heard.result() == b"new" and (tmp_path / "pipe").is_fifo()


def test_a_place_that_cannot_be_written_is_refused_and_nothing_is_made(tmp_path):
    (tmp_path / "file").touch()
    for check, place, cause in [
        (check_output_folder, tmp_path / "file", "is a file"),
        (check_output_file, tmp_path / "file/a/b", "is a file"),
        (check_output_file, tmp_path, "is a folder"),
        (check_output_folder, "ram://out", "is a URL"),
        (check_output_folder, "", "is empty"),
    ]:
        with pytest.raises(UserError, match=f"--out.*{cause}"):
            check(place, "--out")
    assert check_output_folder(f"file://{tmp_path}/a/b", "--out") == tmp_path / "a/b"
    assert os.listdir(tmp_path) == ["file"]
