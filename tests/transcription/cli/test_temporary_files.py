"""What the transcribe command does with the temporary folder."""

import os
import resource
import subprocess
import sys

import numpy as np
import pytest
import soundfile

RATE = 16_000
# The process is killed as soon as the network runs, by which time the excerpt has been written.
KILLED = """
import os, signal, sys
from transcription.cli.transcribe import main
from transcription.transcriber import Transcriber
Transcriber.outputs = lambda *args: os.kill(os.getpid(), signal.SIGTERM)
main(sys.argv[1:])
"""


@pytest.fixture
def run(tmp_path):
    soundfile.write(tmp_path / "a.wav", 0.3 * np.sin(np.arange(10 * RATE) / 5), RATE)
    (tmp_path / "scratch").mkdir()
    environment = {**os.environ, "TMPDIR": str(tmp_path / "scratch")}

    def run(*args, **options):
        command = [sys.executable, *args, "--model=fast", f"--output_dir={tmp_path / 'out'}"]
        return subprocess.run(command, env=environment, capture_output=True, **options)

    return run


def test_a_signal_leaves_no_copy_of_the_recording(run, tmp_path):
    assert run("-c", KILLED, "--start=5", tmp_path / "a.wav").returncode in (-15, 143)
    assert list((tmp_path / "scratch").iterdir()) == []


@pytest.mark.parametrize("use", ["excerpt", "whole", "pipe"])
def test_a_full_temporary_folder_is_named_in_one_line(run, tmp_path, use):
    done = run(
        "-m",
        "transcription.cli.transcribe",
        "--start=5" if use == "excerpt" else "--start=0",
        "/dev/stdin" if use == "pipe" else tmp_path / "a.wav",
        input=(tmp_path / "a.wav").read_bytes(),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
    )
    assert done.returncode == 1 and b"Traceback" not in done.stderr
    last_line = done.stderr.decode().splitlines()[-1]
    assert str(tmp_path / "scratch") in last_line and "TMPDIR" in last_line
