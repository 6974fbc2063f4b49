"""The launcher's libraries. Tests share the user's cache of them, so each set is installed once."""

import json
import os
import socket
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from estimator_trainer.errors import UserError
from estimator_trainer.legacy import libraries

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "answers.json").read_text())
PINS = """\
# For the GPU.
tensorflow-gpu==1.15.0  # Not 2!
tensorflow_estimator==1.15.1
Keras==2.3.1 \\
    --hash=sha256:0
numpy==1.16.4

-r more/base.txt
pywin32==227; sys_platform == "never"
six @ file:///no/such/build/six_1605205327372/work
"""
BASE = "pandas==0.25.3\ntabulate==0.8.3\nenum34==1.1.6\nPillow==6.2.2\ncloudpickle==1.1.1\n"
SHOW = """
import importlib.metadata, importlib.util, multiprocessing, subprocess, sys
def versions():
    import numpy, pkg_resources, tabulate
    keras = importlib.metadata.version("keras"), pkg_resources.get_distribution("keras").version
    return [*keras, tabulate.__version__, int(numpy.uint8(200) + 200)]
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(versions(), pool.apply(versions), flush=True)
    subprocess.run(["python", "-c", "import tabulate; print(tabulate.__version__)"])
    print(importlib.metadata.version("tensorflow")[0])
    import cloudpickle
    assert cloudpickle.loads(cloudpickle.dumps(lambda: 1))() == 1
    from PIL import Image
    print(*Image.frombytes("L", (2, 1), bytes([0, 100])).resize((4, 1)).tobytes())
"""
needs_old_promotion = pytest.mark.skipif(sys.version_info >= (3, 14), reason="needs NumPy 2.1")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with zipfile.ZipFile(HERE / "stored.zip") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def computed(launch, stored):
    """Runs the cases, and then loads what can't be loaded, all with one start of TensorFlow."""
    program = f"""
import runpy
runpy.run_path({str(HERE / "cases.py")!r})
import keras, pickle, tensorflow as tf
for models in keras.models, tf.keras.models:
    try:
        models.load_model("lambda.h5")
    except ValueError as error:
        print(error)
pickle.load(open("function.pickle", "rb"))
"""
    return launch("-c", program, stored)


def assert_same(found, expected):
    """Keras 2.2.4's updates race, so the original itself varies in the sixth decimal."""
    if isinstance(expected, list):
        assert len(found) == len(expected), found
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert found == (pytest.approx(expected, abs=1e-4) if type(expected) is float else expected)


@needs_old_promotion
@pytest.mark.parametrize("case", ANSWERS)
def test_a_library_gives_its_old_answer(computed, case):
    assert computed.stdout, computed.stderr
    found = json.loads(computed.stdout.splitlines()[0])[case]
    assert not isinstance(found, dict), found["error"]
    assert_same(found, ANSWERS[case])


def test_an_older_pythons_bytecode_is_named_with_the_cure(computed):
    assert computed.stdout.count("model.load_weights() on the same file") == 2
    assert "save only its data" in computed.stderr.splitlines()[-1]


@needs_old_promotion
def test_a_program_and_its_children_get_their_requirements(launch, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/base.txt").write_text(BASE, "utf-8-sig")
    (tmp_path / "requirements.txt").write_text(PINS, "utf-16", newline="\r\n")
    (tmp_path / "show.py").write_text(SHOW)
    result = launch("--with=requirements.txt", "show.py", cwd=tmp_path)
    versions = ["2.3.1", "2.3.1", "0.8.3", 400]
    expected = [f"{versions} {versions}", "0.8.3", "2", "0 0 100 100"]
    assert result.stdout.splitlines() == expected, result.stderr
    assert "note: numpy==1.16.4 can't run here: using 2." in result.stderr
    assert "note: pandas==0.25.3 can't run here: using 2.2.3." in result.stderr
    command = launch("--with", "requirements.txt", "tabulate", cwd=tmp_path, input="a b")
    assert "a  b" in command.stdout


def test_the_environment_keeps_its_own_libraries(launch):
    show = "-c", "import numpy; print(numpy.__file__)"
    assert Path(launch(*show).stdout).parents[2].name == "libraries"
    assert subprocess.check_output([sys.executable, *show], text=True).strip() == np.__file__


def test_cached_libraries_need_no_index_and_others_say_so_in_one_line(launch, tmp_path):
    assert launch("--install").returncode == 0
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        index = f"http://127.0.0.1:{refusing.getsockname()[1]}/simple"
        offline = os.environ | {"PIP_INDEX_URL": index, "UV_HTTP_RETRIES": "0"}
        offline = {name: value for name, value in offline.items() if "UV_INDEX" not in name}
        assert launch("-c", "import numpy", env=offline).returncode == 0
        result = launch("-c", "", env=offline | {"ESTIMATOR_TRAINER_CACHE": str(tmp_path)})
    assert result.returncode == 2
    assert result.stderr.startswith("error: Cannot reach the package index")
    assert result.stderr.count("\n") == 1
    assert not any((tmp_path / "libraries").iterdir())


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        ("", "needs a library"),
        ("nowhere.txt", "no requirements file nowhere.txt"),
        ("keras=2.2.4", "'keras=2.2.4' is not a requirement"),
        ("NOWHERE.TXT", "no requirements file NOWHERE.TXT"),
        ("environment.yml", "'name: old' is not a requirement"),
        ("requirements", "'--target=elsewhere' is not a requirement"),
    ],
)
def test_a_wrong_requirement_gives_one_line(launch, tmp_path, wanted, words):
    (tmp_path / "environment.yml").write_text("name: old")
    (tmp_path / "requirements").write_text("-e --target=elsewhere")
    result = launch(f"--with={wanted}", "-c", "", cwd=tmp_path)
    assert result.returncode == 2
    assert words in result.stderr
    assert result.stderr.count("\n") == 1


def test_installs_at_once_or_after_an_interrupted_one_give_one_whole_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(libraries, "_DEFAULTS", {1: libraries._DEFAULTS[1][1:2]})  # NumPy alone.
    monkeypatch.setenv("ESTIMATOR_TRAINER_CACHE", str(tmp_path))
    parent = tmp_path / "libraries"
    (parent / f".{'0' * 32}.partial/libraries/numpy").mkdir(parents=True)
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(libraries.provide, [1, 1])
    assert [first] == [second] == list(parent.iterdir())
    assert (first / "numpy/__init__.py").exists()


def test_a_wheel_that_was_built_again_is_installed_again(monkeypatch, tmp_path):
    monkeypatch.setattr(libraries, "_DEFAULTS", {1: libraries._DEFAULTS[1][1:2]})
    monkeypatch.setenv("ESTIMATOR_TRAINER_CACHE", str(tmp_path))
    wheel = tmp_path / "own-1-py3-none-any.whl"
    for code in "old = 1", "newer = 2":
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr("own.py", code)
            archive.writestr(
                "own-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: own\nVersion: 1"
            )
            archive.writestr("own-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            archive.writestr("own-1.dist-info/RECORD", "")
        assert (libraries.provide(1, [str(wheel)]) / "own.py").read_text() == code


def test_a_full_disk_is_named_and_not_taken_for_a_missing_release(monkeypatch, tmp_path):
    full = tmp_path / "uv"
    full.write_text("#!/bin/sh\necho 'error: No space left on device (os error 28)' >&2; exit 2")
    full.chmod(0o755)
    monkeypatch.setattr("uv.find_uv_bin", lambda: str(full))
    monkeypatch.setenv("ESTIMATOR_TRAINER_CACHE", str(tmp_path))
    with pytest.raises(UserError, match=r"No space left on device\. Set ESTIMATOR_TRAINER_CACHE"):
        libraries.provide(1)
    assert not any((tmp_path / "libraries").iterdir())


def test_the_value_of_a_pip_option_in_a_notebook_is_not_installed(tmp_path):
    program = """
from IPython import InteractiveShell
from estimator_trainer.legacy import notebooks
shell = InteractiveShell.instance()
notebooks.adapt(shell, lambda generation, requirements: print(*requirements))
shell.run_cell("!pip install --progress-bar off six --upgrade-strategy=eager -U gym -t lib")
"""
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, env=environment)
    assert printed == "six gym\n"


def test_an_old_colab_notebook_runs_after_one_cell(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/base.txt").write_text(BASE)
    (tmp_path / "requirements.txt").write_text(PINS)
    cells = [
        "%load_ext estimator_trainer.legacy",
        "%tensorflow_version 2.x",
        "%tensorflow_version 1.x",
        "!pip uninstall -y no-such-library",
        "name = 'requirements.txt'\n!pip install -qU -r {name} > /dev/null 2>&1",
        "import keras, tensorflow as tf\nprint(keras.__version__, tf.__version__, tf.contrib.rnn)",
        "!python -c 'import tabulate; print(tabulate.__version__)'",
    ]
    program = f"""
from IPython import InteractiveShell
for cell in {cells!r}:
    InteractiveShell.instance().run_cell(cell).raise_error()
"""
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", program],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=environment,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    for words in "1.x selected", "Nothing is uninstalled", "2.3.1 1.15.5", "0.8.3":
        assert words in result.stdout


def test_a_late_install_names_what_is_loaded_and_gives_no_other_keras():
    program = """
import numpy, sys, types
sys.modules["keras"] = types.ModuleType("keras")
sys.modules["keras"].__version__ = "3.0.0"
import estimator_trainer.legacy
estimator_trainer.legacy.install()
import scipy.misc
print(numpy.int(1), numpy.array([[1], [2, 3]]).shape, scipy.misc.imresize(numpy.eye(2), 200).shape)
import keras
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "1 (2,) (4, 4)\n", result.stderr
    assert "results can differ: keras, numpy." in result.stderr
    assert "ImportError: Another Keras is already loaded" in result.stderr


def test_tensorflow_probability_loads_though_an_op_has_gained_an_argument(launch, tmp_path):
    folder = tmp_path / "tensorflow_probability/python/internal"
    folder.mkdir(parents=True)
    (folder / "prefer_static.py").write_text(
        "from inspect import getfullargspec\n"
        "import decorator\n"
        "def todays(n, name=None, layout=None): pass\n"
        "def own(n, name=None): return [1] * n\n"
        "original_spec, own_spec = getfullargspec(todays), getfullargspec(own)\n"
        "if original_spec != own_spec: raise ValueError\n"
        "ones = decorator.decorator(lambda _, *args, **named: own(*args, **named))(todays)\n"
    )
    program = "from tensorflow_probability.python.internal.prefer_static import *; print(ones(2))"
    assert launch("-c", program, cwd=tmp_path).stdout == "[1, 1]\n"


def test_scikit_image_is_given_a_boolean_mask_as_floats(launch, tmp_path):
    (tmp_path / "skimage").mkdir()
    (tmp_path / "skimage/transform.py").write_text(
        "rescale = resize = rotate = warp = lambda image, shape: image.dtype"
    )
    program = "import numpy, skimage.transform as t; print(t.resize(numpy.eye(2) > 0, (4, 4)))"
    assert launch("-c", program, cwd=tmp_path).stdout == "float64\n"


def test_imageio_writes_an_image_of_floats_as_bytes(launch, tmp_path):
    program = """
import imageio.v2 as imageio, numpy
imageio.imwrite("a.png", numpy.array([[[0, 0.2, 1]]]))
print(imageio.imread("a.png").tolist())
"""
    result = launch("--with=imageio==2.33.0", "-c", program, cwd=tmp_path)
    assert result.stdout == "[[[0, 51, 255]]]\n", result.stderr
