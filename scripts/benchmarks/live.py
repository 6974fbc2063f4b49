"""`Listener`, fed 10 ms at a time: its delay, accuracy and cost, and an hour of it.

    scripts/run.sh python scripts/benchmarks/live.py PAIRS... [--model=live] [--rate=44100]
        [--minutes=60]

Each PAIRS is a folder of recordings with MIDI labels. An onset's delay runs from its label to the
end of the block at which it is told, plus the CPU time of that call. Then the first recording is
played over and over for `--minutes`, and the second and the last time round are compared. Each
result is a line of JSON.

The targets: 95% of onsets within 150 ms, under 0.03 CPU seconds a second, and no drift or growth.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
from measuring import show

import transcription
from estimator_trainer.audio.decode import AUDIO_SUFFIXES, read_audio
from estimator_trainer.data.files import find_files
from transcription.data.midi_reader import read_midi
from transcription.metrics import piece_scores
from transcription.metrics.matching import match_notes
from transcription.notes import Notes

BLOCK_SECS, TARGET_SECS = 0.01, 0.15
SCORES = "scores/note_f1", "scores/note_with_offsets_f1"


def play(
    listener: transcription.Listener, samples: np.ndarray, rate: int
) -> tuple[list, list, float]:
    """Each onset and each note with the time at which it was told, and the CPU seconds."""
    started, finished, size = [], [], round(rate * BLOCK_SECS)
    first = before = time.process_time()
    for start in range(0, len(samples), size):
        heard = listener.feed(samples[start : start + size])
        now = time.process_time()
        told_secs, before = (start + size) / rate + now - before, now
        started += [(*onset, told_secs) for onset in heard.started]
        finished += [(*note, told_secs) for note in heard.finished]
    return started, finished, before - first


def label_delays(labels: Notes, started: list, start_secs: float = 0) -> np.ndarray:
    """For each labelled note that was found, its error in time and the delay until it was told."""
    onsets, pitches, velocities, told = map(np.array, zip(*started, strict=True))
    onsets = np.maximum(onsets - start_secs, 0)
    true, found = match_notes(labels, Notes(onsets, onsets + 1, pitches, velocities)).T
    return np.array([onsets[found], told[found]]) - labels.onset_secs[true]


def score(folder: Path, model: str, rate: int) -> None:
    delays, end_delays, live, whole, cpu_secs, secs = [], [], [], [], 0.0, 0.0
    for path in find_files(folder, AUDIO_SUFFIXES):
        samples, labels = read_audio(path, rate), read_midi(path.with_suffix(".mid")).notes()
        listener = transcription.Listener(rate, model)
        started, finished, cost = play(listener, samples, rate)
        cpu_secs, secs = cpu_secs + cost, secs + len(samples) / rate
        delays += label_delays(labels, started)[1].tolist()
        end_delays += [told - offset for _, offset, _, _, told in finished]
        rows = [*(row[:4] for row in finished), *listener.finish().finished]
        live.append(piece_scores(labels, Notes(*map(np.array, zip(*rows, strict=True)))))
        whole.append(piece_scores(labels, transcription.transcribe(path, run_dir=model)))
    show(
        pairs=str(folder),
        stated_delay_secs=listener.delay_secs,
        share_in_time=float(np.mean(np.array(delays) <= TARGET_SECS)),
        **{f"delay_{p}": float(np.percentile(delays, p)) for p in (50, 95)},
        **{f"end_delay_{p}": float(np.percentile(end_delays, p)) for p in (50, 95)},
        **{
            f"{kind}_{name.removeprefix('scores/')}": float(np.mean([x[name] for x in scores]))
            for kind, scores in (("live", live), ("file", whole))
            for name in SCORES
        },
        cpu_secs_a_sec=cpu_secs / secs,
    )


def endure(path: Path, model: str, rate: int, minutes: float) -> None:
    samples, labels = read_audio(path, rate), read_midi(path.with_suffix(".mid")).notes()
    secs, listener = len(samples) / rate, transcription.Listener(rate, model)
    rounds = max(int(np.ceil(60 * minutes / secs)), 2)
    for index in range(rounds):
        started, _, cpu_secs = play(listener, samples, rate)
        if index in (1, rounds - 1):
            errors, delays = label_delays(labels, started, index * secs)
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            show(
                minutes=(index + 1) * secs / 60,
                notes_found=len(errors),
                mean_error_secs=float(errors.mean()),
                delay_95=float(np.percentile(delays, 95)),
                cpu_secs_a_sec=cpu_secs / secs,
                resident_mb=pages * resource.getpagesize() / 2**20,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, nargs="+")
    parser.add_argument("--model", default="live")
    parser.add_argument("--rate", type=int, default=44_100)
    parser.add_argument("--minutes", type=float, default=60)
    args = parser.parse_args()
    for folder in args.pairs:
        score(folder, args.model, args.rate)
    if args.minutes:
        endure(find_files(args.pairs[0], AUDIO_SUFFIXES)[0], args.model, args.rate, args.minutes)


if __name__ == "__main__":
    main()
