"""A piano model's accuracy on real recordings, off concert pitch, and on what is not music.

    scripts/run.sh python scripts/benchmarks/bundled.py DATA [--models=piano,fast,live]
        [--rendered=FOLDER] [--no_notes=FOLDER ...]

DATA holds `maps/validation`, `maps/pedal` with the original labels of some of those pieces, and
`real/webcam`, `real/concert_with_clicks` and `real/mozart`. A model is a bundled one's name or a
run's folder. `--rendered` has pairs, and `--no_notes` speech or noise, that were not trained on.

Scores are means over pieces, with the default options. Each model's line is a JSON object.
"""

import argparse
import dataclasses
import json
import time
from pathlib import Path

import numpy as np

from estimator_trainer.audio.decode import AUDIO_SUFFIXES, read_audio
from estimator_trainer.data.files import find_files
from transcription.data.midi_reader import read_midi
from transcription.inference.options import Options
from transcription.metrics import match_notes, piece_scores
from transcription.models.runs import load_model
from transcription.notes import Notes
from transcription.transcriber import Transcriber

RATE = 16_000
ONSETS = ("note_f1", "repeats_missed")
REPEAT_SECS = 0.3
EVERYTHING = (
    *ONSETS,
    "note_with_offsets_f1",
    "note_with_offsets_velocity_f1",
    "note_with_key_releases_f1",
    "pedal_accuracy",
    "velocity_correlation",
)
# Where the audio is, where the labels are, and what they can tell.
SETS = (
    ("maps/validation", "maps/validation", ONSETS),
    ("real/webcam", "real/webcam", ONSETS),
    ("real/concert_with_clicks", "real/concert_with_clicks", EVERYTHING),
    ("maps/validation", "maps/pedal", EVERYTHING),
    ("real/mozart", "real/mozart", EVERYTHING),
)
# A4 in hertz, and what the model is told.
TUNINGS = {430: None, 450: None, 415: 415}


def score(true: Notes, found: Notes, name: str) -> float:
    if name != "velocity_correlation":
        return piece_scores(true, found).get(f"scores/{name}", np.nan)
    in_true, in_found = match_notes(true, found).T
    return np.corrcoef(true.velocities[in_true], found.velocities[in_found])[0, 1]


def repeats_missed(pieces: list[tuple[Notes, Notes]]) -> float:
    """The share missed of all notes whose key was last struck under `REPEAT_SECS` before."""
    missed = []
    for true, found in pieces:
        true = true.select(np.lexsort((true.onset_secs, true.pitches)))
        repeats = (np.diff(true.pitches) == 0) & (np.diff(true.onset_secs) < REPEAT_SECS)
        missed += list(~np.isin(1 + np.flatnonzero(repeats), match_notes(true, found)[:, 0]))
    return np.mean(missed) if missed else np.nan


def mean_scores(found: dict[str, Notes], labels: Path, names: tuple[str, ...]) -> dict[str, float]:
    pieces = [(read_midi(path).notes(), found[path.stem]) for path in sorted(labels.glob("*.mid"))]
    means = {"repeats_missed": repeats_missed(pieces)}
    for name in set(names) - set(means):  # Over the pieces whose labels have what it needs.
        means[name] = np.nanmean([score(*piece, name) for piece in pieces])
    return {name: round(float(means[name]), 4) for name in names}


def recordings(folder: Path) -> dict[str, np.ndarray]:
    return {path.stem: read_audio(path, RATE) for path in find_files(folder, AUDIO_SUFFIXES)}


def retuned(model: Transcriber, samples: np.ndarray, hertz: int) -> Notes:
    """The onsets of a recording that is played too fast or too slowly, at their original times."""
    notes = model.transcribe(samples, round(RATE * hertz / 440), Options(tuning=TUNINGS[hertz]))
    speed = hertz / 440
    return dataclasses.replace(
        notes, onset_secs=notes.onset_secs * speed, offset_secs=notes.offset_secs * speed
    )


def measure(model: Transcriber, args: argparse.Namespace) -> dict[str, object]:
    result: dict[str, object] = {}
    sets = [*SETS, (args.rendered, args.rendered, EVERYTHING)] if args.rendered else SETS
    found: dict[str, dict[str, Notes]] = {}
    cpu_secs = audio_secs = 0.0
    for audio, labels, names in sets:
        if audio not in found:
            sounds = recordings(args.data / audio)
            started = time.process_time()
            found[audio] = {name: model.transcribe(x, RATE) for name, x in sounds.items()}
            cpu_secs += time.process_time() - started
            audio_secs += sum(map(len, sounds.values())) / RATE
        result[str(labels)] = mean_scores(found[audio], args.data / labels, names)
    mozart = args.data / "real/mozart"
    for hertz in TUNINGS:
        notes = {name: retuned(model, x, hertz) for name, x in recordings(mozart).items()}
        result[f"real/mozart at {hertz} Hz"] = mean_scores(notes, mozart, ONSETS)
    for folder in args.no_notes:
        samples = np.concatenate(list(recordings(folder).values()))
        per_minute = len(model.transcribe(samples, RATE)) / (len(samples) / RATE / 60)
        result[str(folder)] = {"notes_a_minute": round(per_minute, 1)}
    return result | {"cpu_secs_a_second": round(cpu_secs / audio_secs, 5)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", default="piano,fast,live")
    parser.add_argument("--rendered", type=lambda text: Path(text).resolve())
    parser.add_argument("--no_notes", type=Path, action="append", default=[])
    args = parser.parse_args()
    for name in args.models.split(","):
        with Transcriber(load_model(name)) as model:
            print(json.dumps({"model": name} | measure(model, args)), flush=True)


if __name__ == "__main__":
    main()
