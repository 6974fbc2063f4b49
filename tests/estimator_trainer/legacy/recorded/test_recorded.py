"""Under the launcher, each case gives what TensorFlow 1.15.5 gave. See `harness.py`."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
RECORDED = {path.stem: json.loads(path.read_text()) for path in sorted(HERE.glob("answers/*.json"))}


@pytest.fixture(scope="module")
def computed(request, tmp_path_factory):
    """Our answers for the topics that pytest selected, from one run of the launcher."""
    selected = [item for item in request.session.items if item.module is request.module]
    topics = sorted({item.callspec.params["topic"] for item in selected})
    folder = tmp_path_factory.mktemp("answers")
    launcher = [sys.executable, "-m", "estimator_trainer.legacy"]
    done = subprocess.run(
        [*launcher, HERE / "harness.py", f"--output_dir={folder}", *topics],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return {topic: json.loads((folder / f"{topic}.json").read_text()) for topic in topics}


@pytest.mark.parametrize(
    ("topic", "case"), [(topic, case) for topic, cases in RECORDED.items() for case in cases]
)
def test_case_gives_the_answer_of_tensorflow_1(computed, topic, case):
    expected = RECORDED[topic][case]
    found = computed[topic].get("*") or computed[topic][case]
    assert "error" not in expected, "the case failed when it was recorded"
    assert "error" not in found, found["error"]
    assert sorted(found) == sorted(expected)
    for path in expected:
        assert_same(found[path], expected[path], path)


def assert_same(found, expected, path):
    if isinstance(expected, dict) and expected["dtype"].startswith("float"):
        assert (found["dtype"], found["shape"]) == (expected["dtype"], expected["shape"]), path
        np.testing.assert_allclose(
            found["values"], expected["values"], rtol=1e-4, atol=2e-5, err_msg=path
        )
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-4, abs=2e-5, nan_ok=True), path
    else:
        assert found == expected, path
