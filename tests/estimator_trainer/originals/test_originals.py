"""Strategies and `model_to_estimator` give what the originals gave. See `programs.py`."""

import functools
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
ARCHIVES = {1: HERE / "tf115.zip", 2: HERE / "tf215.zip"}
RECORDED = {
    generation: json.loads(zipfile.Path(archive, "answers.json").read_text())
    for generation, archive in ARCHIVES.items()
}


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    @functools.cache
    def answers(generation):
        output = tmp_path_factory.mktemp("answers") / "answers.json"
        launcher = [sys.executable, "-m", "estimator_trainer.legacy", f"--tensorflow={generation}"]
        command = [*launcher, HERE / "programs.py", "replay", ARCHIVES[generation], output]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return json.loads(output.read_text())

    return answers


@pytest.mark.parametrize(
    ("generation", "program"), [(g, program) for g in RECORDED for program in RECORDED[g]]
)
def test_a_program_gives_the_originals_figures_and_weights(replayed, generation, program):
    found, expected = replayed(generation)[program], RECORDED[generation][program]
    # The original also saved each replica's copy of a Keras optimizer's slots.
    expected = {name: value for name, value in expected.items() if "/replica_1" not in name}
    assert "error" not in found, found["error"]
    assert sorted(found) == sorted(expected)
    # Under two replicas the original's baseline is below a half, which no baseline can be.
    for name in expected.keys() - {"/evaluation/accuracy_baseline"}:
        np.testing.assert_allclose(found[name], expected[name], 1e-5, 1e-5, err_msg=name)
