"""Trains config drums on rendered patterns, and scores it on patterns that it hasn't heard.

    python scripts/benchmarks/drums.py [--steps=N] [--hparams=...] [--work_dir=FOLDER]

Rendering needs FluidSynth and a General MIDI sound font: see the render command.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from transcription.cli import render, train

# The original's batch is half an hour of audio, for a TPU. This is sized for minutes on a CPU.
HPARAMS = (
    "batch_size=8,splice_n_examples=0,max_expected_train_example_len=50,spec_n_bins=64,"
    "learning_rate=0.004,decay_steps=100,decay_rate=0.85,onset_positive_weight=2,"
    "dropout_keep_amts=[1,1,1],fc_dropout_keep_amt=1,acoustic_rnn_dropout_keep_prob=1"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--hparams", default=HPARAMS)
    parser.add_argument("--work_dir", help="keeps the audio and the run; temporary by default")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(args.work_dir or scratch)
        for name, minutes, seed in ("train", 10, 1), ("unseen", 3, 2):
            flags = ["--drums", f"--pattern_minutes={minutes}", "--vary", f"--seed={seed}"]
            if not (work / name).exists() and render.main([*flags, f"--output_dir={work / name}"]):
                sys.exit(1)
        run = ["--config=drums", f"--model_dir={work}/run"]
        started = time.process_time()
        flags = [f"--hparams={args.hparams}", f"--num_steps={args.steps}", "--seed=0"]
        if train.main([*run, f"--examples_path={work}/train", *flags]):
            sys.exit(1)
        cpu_secs = time.process_time() - started
        if train.main([*run, f"--examples_path={work}/unseen", "--mode=test"]):
            sys.exit(1)
        f1 = json.loads((work / "run/test/metrics.json").read_text())["scores/note_f1"]
    print(f"Onset F1 on unseen clips: {f1:.3f}, after {args.steps} steps in {cpu_secs:.0f} CPU s")


if __name__ == "__main__":
    main()
