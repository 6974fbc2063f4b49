"""CPU seconds of notation for five minutes and an hour of music, beside MuseScore's MIDI import.

    python scripts/benchmarks/sheet_music.py PERFORMANCE.mid

The performance is repeated to fill the time. The exit status says whether the targets are met.
"""

import dataclasses
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import cost_of

import transcription
from transcription.midi.writer import write_midi
from transcription.notation.performed import read_performed
from transcription.notes import Notes

MOST_SECS, MOST_GROWTH, MOST_OF_MUSESCORE = 1.0, 12, 0.5


def repeated(notes: Notes, secs: float) -> Notes:
    starts = np.arange(0, secs, notes.offset_secs.max() + 1)
    tiled = notes.select(np.tile(np.arange(len(notes)), len(starts)))
    shifts = np.repeat(starts, len(notes))
    pedal = (notes.pedal_secs + starts[:, None, None]).reshape(-1, 2)
    tiled = dataclasses.replace(
        tiled,
        onset_secs=tiled.onset_secs + shifts,
        offset_secs=tiled.offset_secs + shifts,
        pedal_secs=pedal[pedal[:, 1] < secs],
    )
    return tiled.select(tiled.onset_secs < secs)


def stages(midi: Path) -> dict[str, float]:
    marks = [time.process_time()]
    sheet = transcription.notate(midi)
    marks.append(time.process_time())
    for write in sheet.write_musicxml, sheet.write_midi, sheet.write_html:
        write(midi.with_name(f"{midi.stem}.{write.__name__}"))
        marks.append(time.process_time())
    return dict(zip(("reading", "MusicXML", "MIDI", "page"), np.diff(marks), strict=True))


def command_secs(*command: object) -> float:
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    return cost_of(command, capture_output=True, env=environment).cpu_secs


def main(path: str, folder: Path) -> bool:
    notes, totals = read_performed(path).notes, {}
    for minutes in 0.2, 5, 60:  # The first loads the libraries.
        midi, played = folder / f"{minutes}.mid", repeated(notes, 60 * minutes)
        write_midi(midi, played)
        secs = stages(midi)
        totals[minutes] = sum(secs.values())
        each = ", ".join(f"{name} {value:.2f}" for name, value in secs.items())
        print(f"{minutes} minutes, {len(played)} notes: {totals[minutes]:.2f} s ({each})")
    is_met = totals[5] < MOST_SECS and totals[60] <= MOST_GROWTH * totals[5]

    midi = folder / "5.mid"
    notate = sys.executable, "-m", "transcription.cli.notate", f"--output_dir={folder}", midi
    for flags, suffix in (["--nosave_html"], ".musicxml"), ([], ".pdf"):
        ours = command_secs(*notate, *flags)
        print(f"The command {' '.join(flags)}: {ours:.2f} s")
        if musescore := shutil.which("musescore3"):
            theirs = command_secs(musescore, "-o", folder / f"theirs{suffix}", midi)
            print(f"MuseScore to {suffix}: {theirs:.2f} s")
            is_met &= ours < MOST_OF_MUSESCORE * theirs
    return is_met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(sys.argv[1], Path(scratch)))
