import subprocess
import sys
from pathlib import Path

import pytest

from estimator_trainer.data.files import atomic_write, find_files


def test_finding_files_skips_debris_and_survives_a_loop(tmp_path):
    for name in ["a.WAV", "x/b.wav", "x/._b.wav", "__MACOSX/c.wav", ".git/d.wav", "e.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "x" / "loop").symlink_to(tmp_path)
    assert find_files(tmp_path, {".wav"}) == [tmp_path / "a.WAV", tmp_path / "x/b.wav"]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    with pytest.raises(OSError, match="out"), atomic_write(tmp_path / "out") as file:
        file.write(b"new")
        raise OSError(28, "No space left on device")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_writer_that_is_killed_leaves_the_old_file(tmp_path):
    (tmp_path / "out.mid").write_bytes(b"old")
    program = (
        "import os, sys; from estimator_trainer.data.files import atomic_write\n"
        "with atomic_write(sys.argv[1]) as file:\n"
        "    file.write(b'half'); file.flush(); os.kill(os.getpid(), 9)"
    )
    command = [sys.executable, "-c", program, tmp_path / "out.mid"]
    assert subprocess.run(command, cwd=Path(__file__).parents[3]).returncode == -9
    assert [path.read_bytes() for path in find_files(tmp_path, {".mid"})] == [b"old"]
