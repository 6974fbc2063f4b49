"""What the recipes' benchmarks share: their arguments, running a command, and a baseline."""

import argparse
import contextlib
import csv
import io
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np


def parser(doc: str) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=doc.splitlines()[0])
    result.add_argument("data", type=_data_folder, help="the folder that holds fsdd, or fsdd")
    result.add_argument("--work_dir", type=Path, help="keeps the runs; temporary by default")
    result.add_argument(
        "--validation",
        action="store_true",
        help="for tuning: hold out takes 5 to 9 of train.csv, and leave test.csv alone",
    )
    return result


@contextlib.contextmanager
def work_folder(args: argparse.Namespace) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(args.work_dir or scratch)
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):  # A run would resume, and so get more than its minutes.
            sys.exit(f"{folder} is not empty. Name a new --work_dir.")
        yield folder


def fsdd_manifests(args: argparse.Namespace, work: Path) -> tuple[Path, Path]:
    """What to train on, and what to score. They are named train.csv and test.csv."""
    fsdd = args.data / "fsdd"
    if not args.validation:
        return fsdd / "train.csv", fsdd / "test.csv"
    rows = read_rows(fsdd / "train.csv")
    for name, is_held_out in ("train", False), ("test", True):
        with (work / f"{name}.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["wav_filename", "transcript"])
            for row in rows:
                path = fsdd / row["wav_filename"]
                if (int(path.stem.rpartition("_")[2]) < 10) == is_held_out:
                    writer.writerow([path, row["transcript"]])
    return work / "train.csv", work / "test.csv"


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def run(main: Callable[[list[str]], int], action: str, **flags: object) -> dict[str, float]:
    """Runs a command, and returns the `name: value` lines that it prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if main([action, *(f"--{name}={value}" for name, value in flags.items())]):
            sys.exit(1)
    pairs = (line.split(": ") for line in printed.getvalue().splitlines())
    return {name: float(value) for name, value in pairs}


def flags_of(words: str) -> dict[str, str]:
    return dict(word.split("=") for word in words.split())


def ridge(inputs: np.ndarray, targets: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """Predictions for `unseen`. The penalty is the best by generalised cross-validation."""
    centre, offset = inputs.mean(0), targets.mean(0)
    left, sizes, right = np.linalg.svd((inputs - centre).astype(np.float64), full_matrices=False)
    along = left.T @ (targets - offset)
    total, explained = np.square(targets - offset).sum(), np.square(along).sum(1)

    def score(penalty: float) -> float:
        kept = sizes**2 / (sizes**2 + penalty)
        return (total - (kept * (2 - kept)) @ explained) / (len(inputs) - kept.sum()) ** 2

    penalty = min(np.logspace(-3, 5, 33), key=score)
    return (unseen - centre) @ right.T * (sizes / (sizes**2 + penalty)) @ along + offset


def _data_folder(text: str) -> Path:
    path = Path(text).resolve()
    folder = path.parent if path.name == "fsdd" else path
    if not (folder / "fsdd" / "train.csv").is_file():
        raise argparse.ArgumentTypeError(f"there is no fsdd/train.csv in {folder}")
    return folder
