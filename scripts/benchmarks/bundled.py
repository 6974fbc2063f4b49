"""The bundled weights' accuracy, and their speed beside basic-pitch.

    scripts/run.sh python scripts/benchmarks/bundled.py MAPS [--rendered=FOLDER] [--basic_pitch=EXE]

MAPS holds `validation/`, and `pedal/` with the original labels of some of its pieces. FOLDER has
rendered pairs that were not trained on. EXE is `bin/basic-pitch` of an environment of its own:

    pip install --no-deps basic-pitch
    pip install onnxruntime librosa mir_eval pretty_midi 'resampy<0.4.3' 'setuptools<80'

Every score is of the MIDI files that the commands write. The last line is a JSON object.
"""

import argparse
import json
import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from transcription.data.midi_reader import read_midi
from transcription.metrics import match_notes, piece_scores
from transcription.notes import Notes

TRANSCRIBE = Path(__file__).resolve().parents[1] / "transcribe.sh"


def cpu_secs(*command: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([str(word) for word in command], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return round(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, 1)


def pairs(labels: Path, written: Path, suffix: str = "") -> list[tuple[Notes, Notes]]:
    return [
        (read_midi(path).notes(), read_midi(written / f"{path.stem}{suffix}.mid").keys)
        for path in sorted(labels.glob("*.mid"))
    ]


def mean_score(pieces: list[tuple[Notes, Notes]], name: str) -> float:
    return round(float(np.mean([piece_scores(*piece)[f"scores/{name}"] for piece in pieces])), 4)


def median_onset_error_ms(pieces: list[tuple[Notes, Notes]]) -> float:
    errors = []
    for true, found in pieces:
        in_true, in_found = match_notes(true, found).T
        errors.extend(found.onset_secs[in_found] - true.onset_secs[in_true])
    return round(1000 * float(np.median(errors)), 2)


def measure(args: argparse.Namespace, out: Path) -> dict[str, float]:
    validation = args.maps / "validation"
    result = {"cpu_secs": cpu_secs(TRANSCRIBE, f"--output_dir={out}", validation)}
    result["note_f1"] = mean_score(pairs(validation, out), "note_f1")
    for name in "note_with_offsets_f1", "note_with_offsets_velocity_f1", "frame_f1":
        result[f"pedal_{name}"] = mean_score(pairs(args.maps / "pedal", out), name)
    if args.rendered:
        cpu_secs(TRANSCRIBE, f"--output_dir={out}", args.rendered)
        result["rendered_note_f1"] = mean_score(pairs(args.rendered, out), "note_f1")
        result["rendered_onset_error_ms"] = median_onset_error_ms(pairs(args.rendered, out))
    if args.basic_pitch:
        files = sorted(validation.glob("*.flac"))
        command = [args.basic_pitch, "--model-serialization=onnx"]
        # Its first run compiles and caches some functions, which users pay for only once.
        cpu_secs(*command, tempfile.mkdtemp(dir=out), min(files, key=lambda f: f.stat().st_size))
        result["basic_pitch_cpu_secs"] = cpu_secs(*command, out, *files)
        result["basic_pitch_note_f1"] = mean_score(
            pairs(validation, out, "_basic_pitch"), "note_f1"
        )
        result["cpu_ratio"] = round(result["cpu_secs"] / result["basic_pitch_cpu_secs"], 3)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path)
    parser.add_argument("--rendered", type=Path)
    parser.add_argument("--basic_pitch", type=Path)
    with tempfile.TemporaryDirectory() as out:
        print(json.dumps(measure(parser.parse_args(), Path(out))))


if __name__ == "__main__":
    main()
