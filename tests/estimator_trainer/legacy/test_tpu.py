import json
from pathlib import Path

import numpy as np
import pytest

PROGRAM = Path(__file__).parent / "programs/tpu_regression.py"


@pytest.fixture(scope="module")
def result(launch, tmp_path_factory):
    result = launch(PROGRAM, tmp_path_factory.mktemp("run"))
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def seen(result):
    return json.loads(result.stdout.splitlines()[-1])


def test_each_mode_gets_its_batch_size_and_an_export_none(seen):
    own = {"own": 1, "use_tpu": False}
    assert seen["train"] == [own | {"batch_size": 8}]
    assert seen["eval"] == [own | {"batch_size": 4}]
    assert seen["infer"] == [own | {"batch_size": 2}, own]


def test_it_trains_evaluates_and_serves_as_gradient_descent_says(seen):
    x, slope = np.arange(8), 0.0
    for _ in range(3):
        slope -= 0.01 * np.mean(2 * (slope - 3) * x * x)
    assert seen["error"] == pytest.approx(np.mean((3 - slope) * x), rel=1e-5)
    assert seen["served"] == pytest.approx([slope] * 3, rel=1e-5)


def test_the_parts_that_were_put_off_are_run(seen):
    assert seen["scaffolds"] == 2
    assert seen["host_calls"] == 3


def test_the_log_has_the_evaluations_figures(result):
    assert "error = 2.88" in result.stderr
    assert "global_step = 3" in result.stderr
