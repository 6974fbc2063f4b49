"""What the recipes' benchmarks share: their arguments, and running a command in this process."""

import argparse
import contextlib
import csv
import io
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path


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


def _data_folder(text: str) -> Path:
    path = Path(text).resolve()
    folder = path.parent if path.name == "fsdd" else path
    if not (folder / "fsdd" / "train.csv").is_file():
        raise argparse.ArgumentTypeError(f"there is no fsdd/train.csv in {folder}")
    return folder
