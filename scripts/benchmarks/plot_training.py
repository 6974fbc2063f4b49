"""Plots the last lines of runs of harmonic_training.py. It needs matplotlib.

python scripts/benchmarks/plot_training.py training.png RESULT.json...
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt


def main() -> None:
    output, *results = sys.argv[1:]
    figure, axes = plt.subplots(figsize=(6.4, 3.4), layout="constrained")
    for path in results:
        minutes, scores = zip(*json.loads(Path(path).read_text())["curve"], strict=True)
        axes.plot(minutes, scores, "o-", label=f"--max_minutes={minutes[-1]:.0f}")
    axes.set(xlabel="Minutes of training", ylabel="Note F1 on a real piano", xlim=0)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(output, dpi=110)


if __name__ == "__main__":
    main()
