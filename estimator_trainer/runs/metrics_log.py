"""`metrics.jsonl`: a line for each scored checkpoint, and the evaluator's memory."""

import json
import os
from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf

__all__ = ["MetricsLog"]


class MetricsLog:
    """The lines of one evaluation folder. Each is a flat JSON object with `global_step`."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, "metrics.jsonl")

    def read(self) -> list[dict[str, Any]]:
        """Every whole line. One that a kill cut short is passed over."""
        return [line for line in map(_parsed, self._text().splitlines()) if line]

    def append(self, metrics: Mapping[str, Any]) -> None:
        """Adds a line, through a new file, so that a reader never sees part of one."""
        lines = [line for line in self._text().splitlines() if _parsed(line)]
        tf.io.gfile.makedirs(os.path.dirname(self._path))
        with tf.io.gfile.GFile(self._path + ".tmp", "wb") as file:
            file.write(b"\n".join([*lines, json.dumps(metrics).encode(), b""]))
        tf.io.gfile.rename(self._path + ".tmp", self._path, overwrite=True)

    def _text(self) -> bytes:
        if not tf.io.gfile.exists(self._path):
            return b""
        with tf.io.gfile.GFile(self._path, "rb") as file:
            return file.read()


def _parsed(line: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(line)
    except ValueError:
        return None
    return value if isinstance(value, dict) and isinstance(value.get("global_step"), int) else None
