"""Builds the small distribution from the full one's sources and `pyproject.toml`.

pip lets two distributions own one file, and deletes it with either. So this one keeps its packages
in a folder of its own, where `forwarder.py` finds them.
"""

import shutil
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

_PACKAGES = ("estimator_trainer", "transcription")
_OWN_FOLDER = "estimator_trainer_skinny"
_FULL_IN_SDIST = "full"

_HERE = Path(__file__).resolve().parent
_FULL = _HERE / _FULL_IN_SDIST if (_HERE / _FULL_IN_SDIST).is_dir() else _HERE.parent
_FULL_PROJECT = tomllib.loads((_FULL / "pyproject.toml").read_text("utf-8"))["project"]


class Metadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["version"] = _FULL_PROJECT["version"]
        metadata["license"] = _FULL_PROJECT["license"]
        metadata["scripts"] = {x: _FULL_PROJECT["scripts"][x] for x in self.config["commands"]}
        metadata["optional-dependencies"] = {"live": _FULL_PROJECT["optional-dependencies"]["live"]}
        metadata["dependencies"] = [
            line
            for line in _FULL_PROJECT["dependencies"]
            if Requirement(line).name not in self.config["leave-out"]
        ]


class Files(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = Path(tempfile.mkdtemp())
        names = [*_PACKAGES, *_FULL_PROJECT["license-files"]]
        if self.target_name == "sdist":
            files = {_FULL / x: f"{_FULL_IN_SDIST}/{x}" for x in [*names, "pyproject.toml"]}
        else:
            files = {_FULL / x: f"{_OWN_FOLDER}/{x}" for x in names}
            for package in _PACKAGES:
                shutil.copy(_HERE / "forwarder.py", self._scratch / f"{package}.py")
            # Type checkers and editors can't follow the forwarder, but they do read this.
            (self._scratch / f"{_OWN_FOLDER}.pth").write_text(f"{_OWN_FOLDER}\n")
            files |= {path: path.name for path in self._scratch.iterdir()}
        build_data["force_include"] |= {str(path): name for path, name in files.items()}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._scratch)
