import subprocess
import sys
from pathlib import Path

import pytest

import estimator_trainer as et


def test_every_public_name_exists():
    assert all(getattr(et, name) is not None for name in et.__all__)


def test_plain_python_parts_do_not_import_tensorflow():
    code = (
        "import sys, estimator_trainer as et, estimator_trainer.distributed.local_cluster;"
        "et.HParams, et.UserError, et.RunRecord, et.claim_run, et.ClusterRole;"
        "sys.exit('tensorflow' in sys.modules)"
    )
    root = Path(et.__file__).parents[1]
    assert subprocess.run([sys.executable, "-c", code], cwd=root).returncode == 0


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("BoostedTreesClassifier", "no longer has its kernels"),
        ("feature_column", "Use tf.feature_column"),
        ("tpu", "launcher"),
    ],
)
def test_naming_what_we_lack_says_what_to_use(name, reason):
    assert not hasattr(et, name)
    with pytest.raises(AttributeError, match=reason):
        getattr(et, name)


def test_the_reason_survives_an_import():
    with pytest.raises(ImportError, match="no longer has its kernels"):
        from estimator_trainer import BoostedTreesRegressor  # noqa: F401


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(AttributeError, match="Did you mean 'EstimatorSpec'"):
        _ = et.EstimatorSpeck
