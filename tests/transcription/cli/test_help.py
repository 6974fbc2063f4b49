import os
import subprocess
import sys

import pytest


def test_help_and_mistakes_are_answered_without_tensorflow(tmp_path):
    program = """
import sys
from transcription.cli import export, infer, train, transcribe
assert [command.main(["--help"]) for command in (export, infer, train, transcribe)] == [0] * 4
for mistake in "--num_stpes=1", "--config=drum", "--hparams=batch_sise=1", "--use_tpu", "--seed=1":
    assert train.main(["--examples_path=nothing*", "--run_dir", sys.argv[1], mistake]) == 1
assert "tensorflow" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expected = ["'--num_steps'", "'drums'", "'batch_size'", "TPUs", "nothing*"]
    for line, word in zip(done.stderr.splitlines(), expected, strict=True):
        assert word in line


@pytest.mark.parametrize(
    "module", ["transcription.cli.train", "estimator_trainer.recipes.speech.cli"]
)
def test_help_into_a_pipe_that_nobody_reads_ends_quietly(module):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        command = [sys.executable, "-m", module, "--help"]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (0, "")
