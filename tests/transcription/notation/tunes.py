"""Small pieces whose notation is known, as performances and as files to train on."""

from typing import NamedTuple

import numpy as np

from transcription.notes import Notes

NAMES = {0: "C", 2: "D", 4: "E", 5: "F", 7: "G", 9: "A", 11: "B"}
# A bass note, the chord above it and four notes of melody, for each bar of a phrase in C major.
HARMONIES = [
    (36, (52, 55), (76, 74, 72, 76)),
    (41, (53, 57), (77, 76, 74, 72)),
    (43, (53, 59), (74, 76, 77, 71)),
    (36, (52, 55), (72, 74, 76, 79)),
]


class Tune(NamedTuple):
    """A row for each note: its position and value in quarters, its pitch and its staff."""

    rows: np.ndarray
    beats_in_bar: int

    def played(self, period=0.5, transposed=0, rubato=0.0):
        positions, values, pitches, staves = self.rows.T
        rng = np.random.default_rng(0)

        def secs(at):
            return 1 + period * (at + rubato * 16 / (2 * np.pi) * np.sin(2 * np.pi * at / 16))

        onsets = secs(positions) + rng.normal(0, 0.006, len(positions))
        velocities = np.where(staves == 1, 72, 55) + rng.integers(-4, 5, len(positions))
        offsets = secs(positions + 0.92 * values)
        return Notes(onsets, offsets, pitches.astype(int) + transposed, velocities)

    def write(self, folder, name, is_performed=False):
        folder.mkdir(exist_ok=True)
        notes = self.played()
        lines = ["onset,offset,pitch,velocity,position,value,staff,spelling"]
        for index, (position, value, pitch, staff) in enumerate(self.rows):
            times = f"{notes.onset_secs[index]},{notes.offset_secs[index]}" if is_performed else ","
            lines.append(f"{times},{pitch:g},,{position},{value},{staff:g},{NAMES[pitch % 12]}")
        (folder / f"{name}.notes.csv").write_text("\n".join(lines))
        count = self.beats_in_bar
        beats = [f"{x},{x % count + 1},{count}/4,0" for x in range(int(self.rows[:, 0].max()) + 1)]
        (folder / f"{name}.beats.csv").write_text("\n".join(["position,beat,metre,key", *beats]))


def waltz(bars=16):
    rows = []
    for bar in range(bars):
        bass, chord, melody = HARMONIES[bar % 4]
        rows.append((3 * bar, 1, bass, 2))
        rows += [(3 * bar + beat, 1, pitch, 2) for beat in (1, 2) for pitch in chord]
        rhythm = [(0, 1), (1, 0.5), (1.5, 0.5), (2, 1)] if bar % 2 == 0 else [(0, 2), (2, 1)]
        rows += [
            (3 * bar + at, value, x, 1) for (at, value), x in zip(rhythm, melody, strict=False)
        ]
    return Tune(np.array(rows, float), 3)


def march(bars=16):
    """Its melody has a dotted rhythm, over an Alberti bass."""
    rows = []
    for bar in range(bars):
        bass, (third, fifth), melody = HARMONIES[bar % 4]
        figure = [bass + 12, fifth + 12 * (fifth < bass + 13), third, fifth] * 2
        rows += [(4 * bar + index / 2, 0.5, pitch, 2) for index, pitch in enumerate(figure)]
        rhythm = (0, 1.5), (1.5, 0.5), (2, 1), (3, 1)
        rows += [(4 * bar + at, value, x, 1) for (at, value), x in zip(rhythm, melody, strict=True)]
    return Tune(np.array(rows, float), 4)
