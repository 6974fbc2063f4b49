"""Trains `harmonic` from scratch for a number of minutes, and scores the run as it went.

    scripts/run.sh python scripts/benchmarks/harmonic_training.py MAPS RUN --minutes=10

MAPS holds `train/` and `validation/`. Hparams and thresholds are the defaults. The last line is a
JSON object, whose `curve` is (minutes of training, note F1) for some of the run's checkpoints.
"""

import argparse
import json
import subprocess
from pathlib import Path

from measuring import cost_of

SCRIPTS = Path(__file__).resolve().parents[1]


def score(checkpoint: Path, run: Path, pieces: Path) -> dict[str, float]:
    flags = [f"--examples_path={pieces}", f"--run_dir={run}", f"--checkpoint_path={checkpoint}"]
    subprocess.run([SCRIPTS / "test.sh", *flags], check=True, stdout=subprocess.DEVNULL)
    return json.loads((run / "test/metrics.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path)
    parser.add_argument("run", type=Path, help="a new folder")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--points", type=int, default=4, help="how many checkpoints to score")
    args = parser.parse_args()
    args.run.mkdir(parents=True)

    flags = [f"--examples_path={args.maps / 'train'}", f"--run_dir={args.run}", "--config=harmonic"]
    cost = cost_of([SCRIPTS / "train.sh", *flags, f"--max_minutes={args.minutes}"])

    saved = {path.stat().st_mtime: path for path in args.run.glob("train/*.index")}
    first, *later = sorted(saved)
    curve = []
    for when in later[:: -max(len(later) // args.points, 1)][::-1]:
        scores = score(saved[when], args.run, args.maps / "validation")
        curve.append([round((when - first) / 60, 1), round(scores["scores/note_f1"], 4)])
    result = {
        "note_f1": scores["scores/note_f1"],
        "steps": scores["global_step"],
        "wall_secs": round(cost.wall_secs),
        "cpu_secs": round(cost.cpu_secs),
        "peak_mb": cost.peak_mb,
        "curve": curve,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
