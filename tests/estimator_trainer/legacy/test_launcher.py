import json
import os
import subprocess
import sys

import pytest

SHOW = """
import json, os, sys
seen = [sys.argv, sys.path, os.environ.get("PYTHONPATH"), __name__, "tensorflow" in sys.modules]
print(json.dumps(seen))
sys.exit(7)
"""


@pytest.mark.parametrize(
    "start", [["code/show.py"], ["-u", "code/show.py"], ["-m", "code_.show"], ["-c", SHOW]]
)
def test_a_program_starts_and_ends_as_under_python(launch, tmp_path, start):
    for folder in "code", "code_":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "show.py").write_text(SHOW)
    arguments = [*start, "--check", "--tensorflow=9", "two words"]
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": "library"}}
    ours = launch(*arguments, **options)
    plain = subprocess.run([sys.executable, *arguments], capture_output=True, **options)
    assert json.loads(ours.stdout) == json.loads(plain.stdout)
    assert ours.returncode == plain.returncode == 7


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name the program"),
        (["--tensorflow=3", "a.py"], "takes 1 or 2"),
        (["--tensorflw=2", "a.py"], "'--tensorflow'"),
        (["--check"], "needs a program"),
        (["--check", "nowhere.py"], "nowhere.py does not exist"),
    ],
)
def test_a_mistake_gives_one_line(launch, arguments, words):
    result = launch(*arguments)
    assert result.returncode == 2
    assert words in result.stderr
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("source", "is_python2"),
    [
        ("print 'hello'", True),
        ("try:\n  pass\nexcept ValueError, error:\n  pass", True),
        ("mode = 0755", True),
        ("for i in xrange(3): pass", True),
        ("import cPickle", True),
        ("print('hello'", False),
        ("import not_installed", False),
    ],
)
def test_python_2_is_named_as_the_cause(launch, tmp_path, source, is_python2):
    (tmp_path / "old.py").write_text(source + "\n")
    result = launch(tmp_path / "old.py")
    assert result.returncode == 1
    assert ("This is Python 2" in result.stderr) == is_python2


def test_old_names_of_numpy_and_the_standard_library_work(launch):
    result = launch(
        "-c",
        """
import array, inspect, random, time
from collections import Mapping
from fractions import gcd
import numpy as np, yaml
assert np.zeros(2, np.int).dtype == int and np.float(1) == 1.0 and np.object is object
assert np.fromstring(np.arange(3.0).tostring()).tolist() == [0, 1, 2]
assert np.fromstring("1 2", int, sep=" ").tolist() == [1, 2]
assert np.asscalar(np.ones(1)) == 1 and np.product([2, 3]) == 6 and np.Inf > 1e308
assert isinstance({}, Mapping) and gcd(4, 6) == 2 and time.clock() > 0
assert inspect.getargspec(lambda a, b=1, **k: 0) == (["a", "b"], None, "k", (1,))
assert array.array("b", [65]).tostring() == b"A"
assert sorted(random.sample({1, 2}, 2)) == [1, 2]
items = [1, 2, 3]
random.shuffle(items, lambda: 0)
assert items == [2, 3, 1]
assert yaml.load("a: [1]") == {"a": [1]}
""",
    )
    assert result.returncode == 0, result.stderr


def test_importing_the_package_changes_nothing_and_a_late_install_says_to_restart():
    program = """
import builtins, os, sys, types
before = builtins.__import__, dict(os.environ)
import estimator_trainer.legacy
assert (builtins.__import__, dict(os.environ)) == before
sys.modules["tensorflow"] = types.ModuleType("tensorflow")
estimator_trainer.legacy.install()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "UserError: TensorFlow is already loaded" in result.stderr
    assert "Restart Python" in result.stderr
