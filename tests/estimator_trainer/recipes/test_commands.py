import subprocess
import sys


def test_help_and_mistakes_are_answered_without_tensorflow(tmp_path):
    program = """
import sys
from estimator_trainer.recipes.distillation.cli import main as distill
from estimator_trainer.recipes.inversion.cli import main as invert
from estimator_trainer.recipes.speech.cli import main as speech
for main in speech, distill, invert:
    assert main(["--help"]) == main(["train", "--help"]) == main(["eval", "-h"]) == 0
assert speech(["trian"]) == 1
assert speech(["train", "--manifest=none.csv", "--run_dir=r", "--hparams=batch_sise=1"]) == 1
assert speech(["train", "--manifest=none.csv", "--run_dir=r"]) == 1
assert distill(["train", "--file_pattern=x", "--logdir=r", "--output_dimension=4"]) == 1
assert invert(["prepare", "--output_dir=o", "--layer_name=pool5"]) == 1
assert "tensorflow" not in sys.modules
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    expected = ["'train'", "'batch_size'", "none.csv", "--bottleneck_dimension", "pool4"]
    for line, word in zip(done.stderr.splitlines(), expected, strict=True):
        assert word in line
    assert not list(tmp_path.iterdir())
