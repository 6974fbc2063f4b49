"""A comment such as `# will: NAME` gives the heading under which its line must be listed."""

import re

import pytest

HEADINGS = {
    "will": "Will fail",
    "may": "Fails if the line runs, which depends",
    "differs": "Runs, but not as",
    "then": "Fails if the line runs, as it did",
    "never": "Never reached",
}
ON_TENSORFLOW = {
    "train.py": """\
import sys, os
import numpy as np
import tensorflow as tf
from tensorflow.contrib import layers, tensor_forest  # will: scikit-learn
sys.path.append(os.path.join(os.path.dirname(__file__), "lib"))
import network
open("ran", "w")
slim = tf.contrib.slim
tf.flags.DEFINE_bool("export", False, "")
tf.flags.DEFINE_string("mode", "eval", "")
FLAGS = tf.flags.FLAGS
try:
    from tensorflow.contrib import ffmpeg  # never: ffmpeg
except ImportError:
    tf.contrib.kafka  # will: contrib.kafka
if tf.__version__.startswith("0.") or hasattr(tf, "pack"):
    tf.unpack  # never: unpack
if sys.version_info[0] == 2:
    import cPickle
    range = xrange  # never: xrange

def unused(layers):
    layers.append(np.int, tf.contrib.ignite)  # never: ignite

def main(_):
    if FLAGS.mode == "train":
        tf.estimator.Estimator(network.builder())
    if FLAGS.export:
        tf.contrib.kinesis  # may: kinesis
        slim.conv2e(tf.estimator.ModeKeys.INFER)  # then: INFER; conv2e
    tf.contrib.image.connected_components(0)  # differs: cannot be exported
    np.no_function()  # will: no_function
    os.makedirs("a", exists_ok=True)  # will: exists_ok

if __name__ == "__main__":
    tf.app.run()
""",
    "lib/network.py": """\
import tensorflow as tf
class Network:
    def __init__(self):
        self.build()
    def build(self):
        tf.contrib.bigtable  # will: bigtable
    def export(self):
        tf.contrib.hadoop  # may: hadoop
def builder():
    def model_fn():
        Network()
        tf.pack  # will: 1.15 lacked it too
    return model_fn
if __name__ == "__main__":
    tf.contrib.libsvm  # never: libsvm
""",
    "not_imported.py": "import tensorflow.nothing\n",
}
PACKAGE = {
    "tool/__init__.py": "open('ran', 'w')\nfrom .parts import *\nfrom . import plugins\n",
    "tool/plugins/__init__.py": """\
import pkgutil
FOR_EDITORS = True
globals()["FOR_EDITORS".upper()] = False
if FOR_EDITORS:
    import cv2  # may: opencv
for each in pkgutil.iter_modules(__path__):
    __import__(each.name, globals(), level=1)
""",
    "tool/plugins/old.py": "open('a', 'rU')  # may: mode U\n",
    "tool/parts.py": """\
REGISTRY = {}
def register(function):
    REGISTRY[function.__name__] = function
@register
def plot():
    import a_plotting_library  # may: a_plotting_library
def unused():
    from . import nothing  # never: nothing
""",
    "tool/__main__.py": """\
import argparse
from tool import REGISTRY
parser = argparse.ArgumentParser()
parser.add_argument("--show-video", action="store_true")
if parser.parse_args().show_video:
    from . import video
""",
    "tool/video.py": "import sonnet  # may: --with=dm-sonnet\n",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def assert_listed_as_commented(output, files):
    listed = [
        (heading, *line.split(": ", 1))
        for heading, *lines in (part.splitlines() for part in output.split("\n\n")[:-1])
        for line in lines
    ]
    expected = [
        (HEADINGS[comment[1]], f"{name}:{number}", words)
        for name, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
        if (comment := re.search(r"# (\w+): (.*)", line))
        for words in comment[2].split("; ")
    ]
    for heading, place, words in expected:
        found = [a for a, b, text in listed if b == place and words in text]
        assert found and found[0].startswith(heading), f"{place} {words}\n{output}"
    assert len(listed) == len(expected), output


def test_check_sorts_a_programs_lines_by_whether_they_run_and_ran_before(launch, tmp_path):
    write(tmp_path, ON_TENSORFLOW)
    result = launch("--check", "train.py", "--mode", "train", cwd=tmp_path)

    assert_listed_as_commented(result.stdout, ON_TENSORFLOW)
    assert result.stdout.splitlines()[-1].startswith("Read 2 files. It will fail, at 6 lines.")
    assert result.returncode == 1
    assert not (tmp_path / "ran").exists()


def test_a_module_passes_unless_its_flags_lead_to_what_is_missing(launch, tmp_path):
    write(tmp_path, PACKAGE)
    result = launch("--check", "-m", "tool", cwd=tmp_path)
    assert_listed_as_commented(result.stdout, PACKAGE)
    assert "It should run" in result.stdout
    assert result.returncode == 0

    result = launch("--check", "-m", "tool", "--show-video", cwd=tmp_path)
    assert result.stdout.startswith("Will fail:\ntool/video.py:1: No module named 'sonnet'.")
    assert result.returncode == 1
    assert not (tmp_path / "ran").exists()


def test_in_a_folder_every_function_counts_and_no_environment_is_read(launch, tmp_path):
    files = {
        "code/older.py": "import os\nprint 'hello'  # will: Python 2\n",
        "code/model.py": "def load():\n    import cv3  # may: cv3\n",
        "code/env/pyvenv.cfg": "",
        "code/env/library.py": "import nothing\n",
    }
    write(tmp_path, files)
    (tmp_path / "code/latin.py").write_bytes(b"# coding: latin-1\nname = 'caf\xe9'\n")
    result = launch("--check", "code", cwd=tmp_path)

    assert_listed_as_commented(result.stdout, files)
    assert "Read 3 files." in result.stdout
    assert result.returncode == 1


@pytest.mark.parametrize("arguments", [["nothing.py"], ["-m", "nothing"], []])
def test_a_missing_program_is_one_line(launch, tmp_path, arguments):
    result = launch("--check", *arguments, cwd=tmp_path)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
