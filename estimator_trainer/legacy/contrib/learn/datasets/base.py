"""Small tables in CSV files."""

import csv
import os
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

__all__ = [
    "Dataset",
    "Datasets",
    "load_csv_with_header",
    "load_csv_without_header",
    "maybe_download",
]


class Dataset(NamedTuple):
    data: np.ndarray
    target: np.ndarray


class Datasets(NamedTuple):
    train: Any
    validation: Any
    test: Any


def load_csv_with_header(
    filename: str, target_dtype: Any, features_dtype: Any, target_column: int = -1
) -> Dataset:
    """The features and targets of the rows after the first."""
    return _table(_rows(filename)[1:], target_dtype, features_dtype, target_column)


def load_csv_without_header(
    filename: str, target_dtype: Any, features_dtype: Any, target_column: int = -1
) -> Dataset:
    """The features and targets of every row."""
    return _table(_rows(filename), target_dtype, features_dtype, target_column)


def maybe_download(filename: str, work_directory: str, source_url: str) -> str:
    """The path of a file that is there already."""
    path = os.path.join(work_directory, filename)
    if not tf.io.gfile.exists(path):
        raise UserError(f"{path} is missing, and nothing is downloaded. Copy it from {source_url}.")
    return path


def _rows(filename: str) -> list[list[str]]:
    with tf.io.gfile.GFile(filename, "rb") as file:
        return [row for row in csv.reader(file.read().decode("utf-8-sig").splitlines()) if row]


def _table(rows: list[list[str]], target_dtype: Any, features_dtype: Any, column: int) -> Dataset:
    targets = [row.pop(column) for row in rows]
    return Dataset(np.array(rows, features_dtype), np.array(targets, target_dtype))
