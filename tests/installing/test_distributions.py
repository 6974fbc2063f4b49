"""What is built and installed. scripts/check_install.py tries other Pythons and libraries."""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import soundfile
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from estimator_trainer import UserError
from estimator_trainer.cli import runtime

ROOT = Path(__file__).parents[2]
PACKAGES = ("estimator_trainer", "transcription")
FULL, SKINNY = "estimator_trainer", "estimator_trainer_skinny"

# The usual names that Python's manual gives for Unix only.
AS_ON_WINDOWS = """
import os, select, signal, sys
import av, numpy.random, onnx, soundfile, soxr  # Their builds for Unix may use these as they load.
for module, names in {
    os: "O_DIRECTORY O_NOFOLLOW O_NONBLOCK chown fchmod fdatasync fork getegid geteuid getgid "
    "getloadavg getpgid getuid killpg lockf mkfifo nice posix_fadvise posix_fallocate pread preadv "
    "pwrite pwritev readv register_at_fork sched_getaffinity set_blocking setsid statvfs sysconf "
    "writev getxattr setxattr",
    select: "epoll poll",
    signal: "SIGALRM SIGCHLD SIGHUP SIGKILL SIGPIPE SIGQUIT SIGUSR1 alarm pthread_sigmask",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios"]))
"""
ONLY_THESE_MODULES = """
class Missing:
    def find_spec(name, path=None, target=None):
        if name in {absent}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Missing)
"""
TRANSCRIBE = """
import transcription
from importlib.metadata import entry_points
main = entry_points(group="console_scripts")["onsets_frames_transcription_transcribe"].load()
assert main(["a4.wav", "--save_report", "--save_csv", "--save_pianoroll", "--output_dir=out"]) == 0
assert main(["-"]) == 0
notate = entry_points(group="console_scripts")["onsets_frames_transcription_notate"].load()
assert notate(["a4.wav", "--output_dir=sheets"]) == 0
print(*transcription.transcribe("a4.wav").to_pretty_midi().instruments[0].notes, transcription)
"""
# Python 3.11 can't have PyAV 19, so this gives the installed release 19's number and `open`.
READ_WITH_PYAV_19 = """
import av, sys
def open_19(file, mode, format=None, options=None, container_options=None, buffer_size=32768,
            timeout=None, io_open=None, hwaccel=None, installed=av.open):
    return installed(file, mode, format, options, container_options, buffer_size=buffer_size)
av.open, av.__version__ = open_19, "19.1.0"
from estimator_trainer.audio.decode import read_audio
print(len(read_audio(sys.argv[1], 8000)))
"""


def links_and_bytecode(folder, names):
    return [name for name in names if name == "__pycache__" or Path(folder, name).is_symlink()]


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """Both sdists, and the wheels made from them, of a checkout without links, as on Windows."""
    checkout, dist = tmp_path_factory.mktemp("checkout"), tmp_path_factory.mktemp("dist")
    for name in *PACKAGES, "skinny", "docs":
        shutil.copytree(ROOT / name, checkout / name, ignore=links_and_bytecode)
    for file in filter(Path.is_file, ROOT.glob("[!.]*")):
        shutil.copy(file, checkout)
    for source in checkout, checkout / "skinny":
        command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", dist, source]
        subprocess.run(command, check=True, capture_output=True)
    return dist


def wheel(dist, name):
    (path,) = dist.glob(f"{name}-*.whl")
    return path


def described(dist, name):
    (folder,) = (x for x in zipfile.Path(wheel(dist, name)).iterdir() if "dist-info" in x.name)
    return metadata.PathDistribution(folder)


def needs(distribution):
    """The requirements that hold here, without extras."""
    requirements = map(Requirement, distribution.requires or [])
    return [x for x in requirements if not x.marker or x.marker.evaluate({"extra": ""})]


def with_their_needs(requirements):
    names, waiting = set(), list(requirements)
    while waiting:
        if (name := canonicalize_name(waiting.pop().name)) not in names:
            names.add(name)
            waiting += needs(metadata.distribution(name))
    return names


def pins(lock):
    lines = (ROOT / lock).read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]


def make_environment(folder):
    """It sees our libraries, after what is installed in it. Returns its Python."""
    venv.create(folder, symlinks=True)
    (site_packages,) = folder.glob("lib/*/site-packages")
    (site_packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/python"


def run(python, *arguments, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command, folder = [python, *arguments], python.parents[2]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, **options)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode()


def install(python, *wheels):
    run(python, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "-I", *wheels)


@pytest.mark.parametrize("name", [FULL, SKINNY])
def test_the_sdist_and_the_wheel_hold_the_code_weights_pages_and_licences(dist, name):
    files = [path for package in PACKAGES for path in (ROOT / package).rglob("*") if path.is_file()]
    wanted = {x.relative_to(ROOT).as_posix() for x in files if "__pycache__" not in x.parts}
    wanted |= {"LICENSE", "model-card.md", "notation.md"}
    with tarfile.open(*dist.glob(f"{name}-*.tar.gz")) as sdist:
        in_sdist = sdist.getnames()
    for held in in_sdist, zipfile.ZipFile(wheel(dist, name)).namelist():
        endings = {path.split("/", n)[-1] for path in held for n in range(path.count("/") + 1)}
        assert wanted - endings == set()


def test_the_distributions_have_one_version_and_no_file_in_common(dist):
    assert described(dist, FULL).version == described(dist, SKINNY).version
    full, skinny = (set(zipfile.ZipFile(wheel(dist, x)).namelist()) for x in (FULL, SKINNY))
    assert not full & skinny


@pytest.mark.parametrize(("removed", "kept"), [(FULL, SKINNY), (SKINNY, FULL)])
def test_removing_either_distribution_leaves_the_others_code(dist, tmp_path, removed, kept):
    python = make_environment(tmp_path / "venv")
    install(python, wheel(dist, kept), wheel(dist, removed))
    where = "import transcription as t, estimator_trainer as e; print(t.__file__, e.__file__)"
    assert SKINNY not in run(python, "-c", where).replace(str(tmp_path), "")
    run(python, "-m", "pip", "uninstall", "--yes", removed)
    folder = "site-packages" if kept == FULL else SKINNY
    files = [Path(file) for file in run(python, "-c", where).split()]
    assert [(tmp_path in x.parents, x.parents[1].name) for x in files] == [(True, folder)] * 2


def test_the_small_distribution_transcribes_with_its_own_libraries_and_no_unix_calls(
    dist, tmp_path
):
    secs = np.arange(32000) / 16000
    tone = sum(np.sin(2 * np.pi * 440 * n * secs) / n**2 for n in (1, 2, 3)) * np.exp(-3 * secs)
    soundfile.write(tmp_path / "a4.wav", np.r_[np.zeros(8000), tone / 3], 16000)
    python = make_environment(tmp_path / "venv")
    install(python, wheel(dist, SKINNY))
    own = with_their_needs(needs(described(dist, SKINNY))) | {"estimator-trainer"}
    absent = {
        module
        for module, owners in metadata.packages_distributions().items()
        if own.isdisjoint(map(canonicalize_name, owners))
    }
    assert {"tensorflow", "scipy"} <= absent
    program = AS_ON_WINDOWS + ONLY_THESE_MODULES.format(absent=absent) + TRANSCRIBE
    printed = run(python, "-c", program, input=(tmp_path / "a4.wav").read_bytes())
    assert ",69," in printed and "pitch=69" in printed and str(tmp_path / "venv") in printed
    assert {x.suffix for x in tmp_path.glob("out/a4*")} == {".mid", ".html", ".csv", ".png"}
    assert {x.suffix for x in tmp_path.glob("sheets/a4*")} == {".mid", ".html", ".musicxml"}


def test_every_library_that_we_import_is_declared_with_a_lower_bound(dist):
    requirements = list(map(Requirement, described(dist, FULL).requires))
    bounded = {canonicalize_name(x.name) for x in requirements if ">=" in str(x.specifier)}
    assert {canonicalize_name(x.name) for x in requirements} == bounded
    imported = set()
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        if path.parent.name == "shims":  # Each is used only if an old program brings its library.
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    owners = metadata.packages_distributions()
    libraries = imported - {*sys.stdlib_module_names, *PACKAGES}
    assert not [x for x in libraries if bounded.isdisjoint(map(canonicalize_name, owners[x]))]


@pytest.mark.parametrize(
    ("lock", "name"), [("requirements.txt", FULL), ("requirements-small.txt", SKINNY)]
)
def test_a_lock_pins_every_package_within_the_bounds_and_as_the_checks_have_it(dist, lock, name):
    checked = {(x.name, x.specifier) for x in pins("requirements-dev.txt")}
    assert {(x.name, x.specifier) for x in pins(lock)} <= checked
    here = [x for x in pins(lock) if not x.marker or x.marker.evaluate()]
    versions = {x.name: str(x.specifier).removeprefix("==") for x in here}
    direct = needs(described(dist, name))
    assert with_their_needs(direct) <= versions.keys()
    assert all(versions[x.name] in x.specifier for x in direct)


def test_pip_refuses_a_python_that_tensorflow_lacks_and_asks_an_intel_mac_for_no_tensorflow(dist):
    full = described(dist, FULL)
    pythons = SpecifierSet(full.metadata["Requires-Python"])
    assert [minor for minor in range(9, 17) if f"3.{minor}.0" in pythons] == [11, 12, 13, 14]
    mac = {"sys_platform": "darwin", "platform_machine": "x86_64", "extra": ""}
    requirements = map(Requirement, full.requires)
    names = {x.name for x in requirements if not x.marker or x.marker.evaluate(mac)}
    assert "onnxruntime" in names and names.isdisjoint({"tensorflow", "tf-keras"})


@pytest.mark.parametrize(
    ("system", "cure"), [("Darwin", "no release for Intel Macs"), ("Linux", "full distribution")]
)
def test_a_command_that_lacks_tensorflow_says_what_to_use(monkeypatch, system, cure):
    monkeypatch.delitem(sys.modules, "tensorflow", raising=False)
    monkeypatch.setattr(runtime, "has_tensorflow", lambda: False)
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    with pytest.raises(UserError, match=cure):
        runtime.start_tensorflow("INFO")


def test_audio_is_read_with_only_the_arguments_that_the_newest_pyav_takes(tmp_path):
    soundfile.write(tmp_path / "a.flac", np.sin(np.arange(1234)) / 2, 8000)
    command = [sys.executable, "-c", READ_WITH_PYAV_19, tmp_path / "a.flac"]
    assert subprocess.check_output(command, cwd=ROOT, text=True) == "1234\n"
