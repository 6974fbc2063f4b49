PROGRAM = """\
import tensorflow as tf
from tensorflow.contrib import layers, no_module
slim = tf.contrib.slim
open("ran", "w")

def network(x, layers):
    layers.append(tf.flags.FLAGS.anything)
    return slim.conv2d(x), slim.no_layer(x), tf.estimator.ModeKeys.INFER

layers.no_function  # caf\xe9
"""


def test_check_lists_each_missing_name_with_its_file_and_line(launch, tmp_path):
    (tmp_path / "code/env").mkdir(parents=True)
    (tmp_path / "code/env/pyvenv.cfg").touch()
    (tmp_path / "code/env/library.py").write_text("import tensorflow.nothing\n")
    (tmp_path / "code/model.py").write_text(f"# coding: latin-1\n{PROGRAM}", encoding="latin-1")
    (tmp_path / "code/older.py").write_text("import os\nprint 'hello'\n")
    result = launch("--check", "code", cwd=tmp_path)

    *problems, count = result.stdout.splitlines()
    expected = [
        ("code/model.py:3:", "contrib.no_module"),
        ("code/model.py:9:", "slim.no_layer"),
        ("code/model.py:9:", "INFER"),
        ("code/model.py:11:", "layers.no_function"),
        ("code/older.py:2:", "Python 2"),
    ]
    for problem, (place, name) in zip(problems, expected, strict=True):
        assert problem.startswith(place)
        assert name in problem
    assert count.startswith("5 of 9 uses")
    assert result.returncode == 1
    assert not (tmp_path / "ran").exists()
