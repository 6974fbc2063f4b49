"""From an original's checkpoint, each case gives the original's answers. See `cases.py`."""

import functools
import json
import runpy
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tf_keras

import estimator_trainer as et
from estimator_trainer.canned import v1
from estimator_trainer.legacy.contrib import estimator as contrib

HERE = Path(__file__).parent
cases = types.SimpleNamespace(**runpy.run_path(HERE / "cases.py"))
API = cases.Api(v1, et, contrib, tf_keras)


# The others are marked as slow.
QUICK = {*list(cases.CASES)[::3], *(name for name in cases.CASES if name.endswith("_estimator"))}


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[] if x in QUICK else pytest.mark.slow) for x in cases.CASES]
)
def test_metrics_predictions_signatures_and_next_weights_are_the_originals(
    name, tmp_path, monkeypatch
):
    # Writing the graph as text takes a tenth of the time, and no answer depends on it.
    monkeypatch.setattr(
        et, "RunConfig", functools.partial(et.RunConfig, checkpoint_save_graph_def=False)
    )
    original, folder = name.split("/")
    for file in zipfile.Path(HERE / f"{original}.zip", f"{folder}/").iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    expected = json.loads((tmp_path / "answers.json").read_text())
    found = cases.observe(name, API, str(tmp_path))
    assert sorted(found) == sorted(expected)
    for key, value in expected.items():
        if np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(found[key], value, 1e-5, 1e-5, err_msg=key, strict=True)
        else:
            assert found[key] == value, key
