"""A model beside basic-pitch on real instruments and voices, and its pitch curves on rendered ones.

    scripts/run.sh python scripts/benchmarks/instruments.py DATA [--models=any]
        [--basic_pitch=ENV/bin/basic-pitch] [--curves=FOLDER ...] [--rendered=FOLDER ...]
        [--backings=FOLDER ...]

DATA holds `real/quartet`, `real/solo`, `real/voice` and `maps/validation`. A model is a bundled
one's name or a run's folder. inference.py says how to make ENV. `--curves` names pairs from
`render --players --pitch_bends` that were not trained on, and `--rendered` any such pairs. Each
singer is also mixed 3 dB above the recordings in `--backings`, and the part `voice` is scored.

Scores are means over pieces, with every system's default options. Each result is a line of JSON.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pretty_midi
from measuring import show

import transcription
from estimator_trainer.audio.decode import AUDIO_SUFFIXES, read_audio
from estimator_trainer.data.files import find_files
from transcription.data.midi_reader import read_midi
from transcription.metrics import match_notes, piece_scores
from transcription.notes import BEND_STEP_SECS, MAX_BEND_CENTS, BentNotes, Notes

SETS = ("real/quartet", "real/solo", "real/voice", "maps/validation")
RATE, VOICE_DB = 16_000, 3
# A note has vibrato if it lasts this long, and swings this far either way at 4 to 8 Hz.
VIBRATO_SECS, VIBRATO_CENTS = 0.5, 20
# It has a slide if its pitch covers this much.
SLIDE_CENTS = 80


def scores(recordings: list[Path], found: list[Notes]) -> dict[str, float]:
    labels = [read_midi(path.with_suffix(".mid")).notes() for path in recordings]
    pieces = [piece_scores(*pair) for pair in zip(labels, found, strict=True)]
    names = ("note_f1", "note_with_offsets_f1")
    return {name: float(np.mean([piece[f"scores/{name}"] for piece in pieces])) for name in names}


def voice_in_mixes(model: str, singers: list[Path], folder: Path) -> dict[str, float]:
    backings, found = find_files(folder, AUDIO_SUFFIXES), []
    for index, path in enumerate(singers):
        voice = read_audio(path, RATE)
        backing = np.resize(read_audio(backings[index % len(backings)], RATE), len(voice))
        mix = voice + backing * voice.std() / backing.std() * 10 ** (-VOICE_DB / 20)
        notes = transcription.transcribe(mix / np.abs(mix).max(), RATE, run_dir=model, parts=True)
        found.append(notes.select(notes.parts == "voice"))
    return scores(singers, found)


def by_basic_pitch(command: str, recordings: list[Path]) -> list[Notes]:
    with tempfile.TemporaryDirectory() as folder:
        arguments = [command, "--model-serialization=onnx", folder, *recordings]
        subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)
        return [read_midi(Path(folder, f"{x.stem}_basic_pitch.mid")).notes() for x in recordings]


def as_played(midi: pretty_midi.PrettyMIDI) -> BentNotes:
    """The notes of a MIDI file, with the curves that a synthesizer would give them."""
    rows, curves = [], []
    for channel in midi.instruments:
        times, wheel = np.array([(0, 0), *((x.time, x.pitch) for x in channel.pitch_bends)]).T
        for note in channel.notes:
            # A millisecond late, since messages are rounded to ticks.
            secs = np.arange(note.start, note.end, BEND_STEP_SECS) + 0.001
            curves.append(wheel[np.searchsorted(times, secs) - 1] / 8192 * MAX_BEND_CENTS)
            rows.append((note.start, note.end, note.pitch, note.velocity))
    return BentNotes(*map(np.array, zip(*rows, strict=True)), bend_cents=curves)


def has_vibrato(cents: np.ndarray) -> bool:
    if len(cents) < VIBRATO_SECS / BEND_STEP_SECS:
        return False
    taper = np.hanning(len(cents))
    swings = 2 * np.abs(np.fft.rfft((cents - np.median(cents)) * taper, 1000)) / taper.sum()
    hz = np.fft.rfftfreq(1000, BEND_STEP_SECS)
    return bool(swings[(hz >= 4) & (hz <= 8)].max() >= VIBRATO_CENTS)


def curve_figures(model: str, folder: Path) -> dict[str, object]:
    """Errors over the notes with vibrato or a slide that were found, and how many stay whole."""
    errors, unbent_errors, pieces_per_vibrato = [], [], []
    for path in find_files(folder, AUDIO_SUFFIXES):
        true = as_played(pretty_midi.PrettyMIDI(str(path.with_suffix(".mid"))))
        written = transcription.transcribe(path, run_dir=model, pitch_bends=True)
        found = as_played(written.to_pretty_midi())
        matches = match_notes(true, found)
        for i, j in matches:
            truth, curve = true.bend_cents[i], found.bend_cents[j]
            if has_vibrato(truth) or np.ptp(truth) >= SLIDE_CENTS:
                lead = round((found.onset_secs[j] - true.onset_secs[i]) / BEND_STEP_SECS)
                pairs = list(zip(truth[max(lead, 0) :], curve[max(-lead, 0) :], strict=False))
                errors += [abs(a - b) for a, b in pairs]
                unbent_errors += [abs(a) for a, _ in pairs]
        strays = found.select(np.setdiff1d(np.arange(len(found)), matches[:, 1]))
        for i in np.flatnonzero([has_vibrato(curve) for curve in true.bend_cents]):
            within = (strays.onset_secs > true.onset_secs[i] + 0.1) & (
                strays.onset_secs < true.offset_secs[i] - 0.1
            )
            pieces_per_vibrato.append(
                1 + (within & (abs(strays.pitches - true.pitches[i]) < 2)).sum()
            )
    return {
        "median_cents": float(np.median(errors)),
        "ninetieth_percentile_cents": float(np.percentile(errors, 90)),
        "median_cents_without_bends": float(np.median(unbent_errors)),
        "notes_with_vibrato": len(pieces_per_vibrato),
        "of_them_split": int(np.sum(np.array(pieces_per_vibrato) > 1)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=lambda text: text.split(","), default="any")
    parser.add_argument("--basic_pitch")
    for name in "--curves", "--rendered", "--backings":
        parser.add_argument(name, type=lambda x: Path(x).resolve(), action="append", default=[])
    args = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for name in [*SETS, *map(str, args.rendered)]:
        recordings = find_files(args.data / name, AUDIO_SUFFIXES)
        for model in args.models:
            found = [transcription.transcribe(path, run_dir=model) for path in recordings]
            show(recordings=name, model=model, **scores(recordings, found))
        if args.basic_pitch:
            found = by_basic_pitch(args.basic_pitch, recordings)
            show(recordings=name, model="basic-pitch", **scores(recordings, found))
    singers = find_files(args.data / "real/voice", AUDIO_SUFFIXES)
    for folder in args.backings:
        for model in args.models:
            show(backings=str(folder), model=model, **voice_in_mixes(model, singers, folder))
    for folder in args.curves:
        for model in args.models:
            show(recordings=str(folder), model=model, **curve_figures(model, folder))


if __name__ == "__main__":
    main()
