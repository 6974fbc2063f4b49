"""Under the launcher, each case gives what TensorFlow 1.15.5 gave. See `harness.py` and `api/`."""

import json
import os
import re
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
    items = [item for item in request.session.items if item.module is request.module]
    selected = [item for item in items if "computed" in item.fixturenames]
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


API = HERE / "api"
EXPLAINED = [
    line.split("\t")[0] for line in (API / "explained.txt").read_text().splitlines() if "\t" in line
]
# All the calls take two minutes. These are the ones that the launcher has to mend.
MENDED_CALLS = r"""shuffle\(\d,\d\)|shuffle_and_repeat\(4,2,1\)|batch_dot|ctc_decode|cosine|Huber|
    ^grad.*(\.GRU|\.ConvLSTM2D|Stacked|Peephole|WideDeep|Specificity|Ftrl\(|angle|truncatediv)|
    ^batch.*(_transpose|scatter_nd_|lin_space|random_uniform\()|,'n'\)|per_image_st|_sentinel|
    width_shift_range=.3\)|random_shift|baseline|binary_crossentropy'|isinstance|Conv1D\(2,2,1"""


def unexplained(launch, script, *arguments):
    done = launch(API / script, *arguments)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    return {key: found[key] for key in found if not any(re.search(p, key) for p in EXPLAINED)}


@pytest.mark.slow
def test_public_names_have_the_signatures_of_tensorflow_1(launch):
    assert unexplained(launch, "signatures.py", "compare", API / "signatures.tsv") == {}


def test_public_calls_give_the_answers_of_tensorflow_1(launch):
    """Set API_STRIDE=1 to make every call."""
    stride = os.environ.get("API_STRIDE", "41")
    assert unexplained(launch, "calls.py", API / "calls.tsv", stride, f"(?x){MENDED_CALLS}") == {}
