"""Scores the written form of performances against their true notation, and times finding it.

    python scripts/benchmarks/notation.py PIECES [--model=RUN] [--rooms=FOLDER] [--every=N]

PIECES are in the format of docs/training/notation.md, which defines the figures. With --rooms, each
is played on a sampled piano in one of those impulse responses, and transcribed. That needs
FluidSynth. --output_dir gets each piece's MusicXML.
"""

import argparse
import collections
import time
import zlib
from pathlib import Path

import numpy as np

from transcription.notation.pieces import Piece, read_pieces
from transcription.notation.reading import write_down
from transcription.notation.written import QUARTER, WrittenNotes
from transcription.notes import Notes

BEAT_WINDOW_SECS = 0.07
TICKS_OFF = 5  # The labels are rounded.
FIGURES = ("beat", "downbeat", "rhythm", "place", "value", "staff", "spelling", "key")


def heard(piece: Piece, rooms: list[Path], font: Path) -> Notes:
    """What the default piano model makes of the piece, in a room that its name chooses."""
    import tempfile

    import soundfile
    import soxr

    import transcription
    from estimator_trainer.audio.effects import convolve
    from transcription.midi.writer import write_midi
    from transcription.synthesis.dataset import Recipe, Sound, render_dataset

    with tempfile.TemporaryDirectory() as folder:
        write_midi(Path(folder, "keys.mid"), piece.performance())
        render_dataset(Recipe([Sound(font, 0, 0)], [Path(folder, "keys.mid")]), Path(folder))
        audio, rate = soundfile.read(next(Path(folder).glob("*.flac")), dtype="float32")
    room, room_rate = soundfile.read(rooms[zlib.crc32(piece.name.encode()) % len(rooms)])
    room = soxr.resample(room.reshape(len(room), -1)[:, 0], room_rate, rate)
    audio = convolve(audio, room[np.abs(room).argmax() :].astype(np.float32))
    return transcription.transcribe(0.9 * audio / np.abs(audio).max(), rate, model="piano")


def beat_f1(true: np.ndarray, found: np.ndarray, span: np.ndarray) -> float:
    found = found[np.abs(found - span.mean()) <= np.ptp(span) / 2 + BEAT_WINDOW_SECS]
    distances = np.abs(true[:, None] - found).min(axis=1, initial=np.inf)
    return 2 * np.sum(distances <= BEAT_WINDOW_SECS) / max(len(true) + len(found), 1)


def figures(piece: Piece, written: WrittenNotes, partners: np.ndarray) -> dict[str, float]:
    """`partners` has the index in `written` of each true note, or -1 if it was not heard."""
    notes, beats, is_heard = piece.notes, piece.beats, partners >= 0
    is_placed = np.isfinite(notes["position"]) & (notes["value"] != 0)
    true, found = np.nan_to_num(notes["position"]) * QUARTER, written.positions[partners]

    def share(is_right: np.ndarray, is_labelled: np.ndarray) -> float:
        return float(np.mean((is_right & is_heard)[is_labelled])) if is_labelled.any() else np.nan

    def same(a: np.ndarray, b: np.ndarray | int) -> np.ndarray:
        return np.abs(a - b) <= TICKS_OFF

    # A chord is where most of its notes were put.
    chords, votes = np.unique(true[is_placed]), collections.defaultdict(collections.Counter)
    chord = np.searchsorted(chords, true)
    for index in np.flatnonzero(is_placed & is_heard):
        votes[chord[index]][found[index]] += 1
    put = np.array([max(votes[i], key=votes[i].get, default=np.nan) for i in range(len(chords))])
    gaps, true_gaps = found - put[chord - 1], true - chords[chord - 1]
    rhythms = {x: share(same(gaps * x, true_gaps), is_placed & (chord > 0)) for x in (1, 2, 0.5)}
    scale = max(rhythms, key=rhythms.get)

    row = np.maximum(np.searchsorted(beats["position"] * QUARTER, true + TICKS_OFF) - 1, 0)
    true_bar, beat = np.array([(x.bar_ticks, x.beat_ticks) for x in piece.metres])[row].T
    true_place = (beats["beat"][row] - 1) * beat + true - beats["position"][row] * QUARTER
    true_place += true_bar * (true_place < -TICKS_OFF)
    bars = np.array([(bar.start, bar.metre.bar_ticks, bar.key) for bar in written.bars])
    start, length, key = bars[np.searchsorted(bars[:, 0], found, "right") - 1].T
    off = np.abs(true_place - (found - start) * scale)
    shorter, longer = np.sort([true_bar, length * scale], axis=0)
    spellings = written.spellings[partners] - notes["spelling"]
    times = beats["time"]
    return {
        "beat": beat_f1(times, written.beat_secs, times[[0, -1]]),
        "downbeat": beat_f1(times[beats["beat"] == 1], written.secs_at(bars[:, 0]), times[[0, -1]]),
        "rhythm": rhythms[scale],
        "place": share(same(off, 0) | (longer == 2 * shorter) & same(off, shorter), is_placed),
        "value": share(
            same(written.lengths[partners] * scale, notes["value"] * QUARTER), notes["value"] > 0
        ),
        "staff": share(written.staves[partners] == notes["staff"], np.isfinite(notes["staff"])),
        "spelling": max(share(spellings == x, np.isfinite(spellings)) for x in (0, 12, -12)),
        "key": share((key - beats["key"][row]) % 12 == 0, is_placed),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pieces")
    parser.add_argument("--model", help="a run or a checkpoint; the bundled weights by default")
    parser.add_argument("--rooms", type=Path, help="a folder of impulse responses")
    parser.add_argument("--font", type=Path, default="/usr/share/sounds/sf2/FluidR3_GM.sf2")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth piece")
    parser.add_argument("--output_dir", type=Path)
    args = parser.parse_args()
    rooms = (
        sorted(args.rooms.rglob("*.flac")) + sorted(args.rooms.rglob("*.wav")) if args.rooms else []
    )

    results, cpu_secs, music_secs = collections.defaultdict(list), 0.0, 0.0
    for piece in [x for x in read_pieces(args.pieces) if x.is_performed][:: args.every]:
        notes = piece.performance()
        partners = np.arange(len(notes))
        if args.rooms:
            from transcription.metrics.matching import match_notes

            keys, notes = notes, heard(piece, rooms, args.font)
            pairs, partners[:] = match_notes(keys, notes), -1
            partners[pairs[:, 0]] = pairs[:, 1]
        started = time.process_time()
        written = write_down(notes, model=args.model)
        cpu_secs += time.process_time() - started
        music_secs += np.ptp(notes.onset_secs)
        results[piece.source].append(
            figures(piece, written, partners) | {"heard": np.mean(partners >= 0)}
        )
        if args.output_dir:
            from transcription.notation.sheet import SheetMusic

            args.output_dir.mkdir(parents=True, exist_ok=True)
            SheetMusic(written).write_musicxml(args.output_dir / f"{piece.name}.musicxml")
    for source, rows in results.items():
        known = {x: [row[x] for row in rows if np.isfinite(row[x])] for x in (*FIGURES, "heard")}
        print(f"{source} ({len(rows)}):", *(f"{x} {np.mean(v):.3f}" for x, v in known.items() if v))
    print(f"{300 * cpu_secs / music_secs:.2f} CPU s for five minutes of music")


if __name__ == "__main__":
    main()
