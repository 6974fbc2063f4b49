"""Remembering what was measured on this machine, from one process to the next."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from typing import TypeVar

import tensorflow.compat.v1 as tf

from estimator_trainer.cpu import processor
from estimator_trainer.storage import cache_folder

_FOLDER = "kernels-v1"
_Question = TypeVar("_Question")


def remembered(measure: Callable[[_Question], bool]) -> Callable[[_Question], bool]:
    """Keeps each answer as the name of an empty file, which cannot be found half written."""

    @functools.cache
    def answer(question: _Question) -> bool:
        limit = os.environ.get("ONEDNN_MAX_CPU_ISA")
        key = repr((processor(), limit, tf.version.GIT_VERSION, measure.__name__, question))
        stem = cache_folder() / _FOLDER / hashlib.sha256(key.encode()).hexdigest()[:32]
        files = {value: stem.with_suffix(f".{value}") for value in (False, True)}
        for value, file in files.items():
            if os.path.exists(file):
                return value
        value = measure(question)
        with contextlib.suppress(OSError):  # Without a cache, each process measures.
            stem.parent.mkdir(parents=True, exist_ok=True)
            files[value].touch()
        return value

    return answer
