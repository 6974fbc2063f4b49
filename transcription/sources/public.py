"""Public data sets, known by the names that they are published under.

A table of these sets has no header, or none that gives its units, so its name says what it holds.

    MAPS       MAPS_MUS-alb_se2_ENSTDkCl.wav     MAPS_MUS-alb_se2_ENSTDkCl.mid
    MusicNet   {train,test}_data/1727.wav        {train,test}_labels/1727.csv
    URMP       AuSep_1_vn_01_Jupiter.wav         Notes_1_vn_01_Jupiter.txt
               AuMix_01_Jupiter_vn_vc.wav        every Notes_*.txt of its folder
    vocadito   Audio/vocadito_1.wav              Annotations/Notes/vocadito_1_notesA1.csv
    GuitarSet  */00_BN1-129-Eb_comp_mic.wav      annotation/00_BN1-129-Eb_comp.jams
    Slakh      Track00001/stems/S00.flac         Track00001/MIDI/S00.mid
               Track00001/mix.flac               the MIDI files of all stems that were rendered
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

#: The header of MusicNet's tables, whose times are samples at `MUSICNET_RATE`.
MUSICNET_COLUMNS = "start_time,end_time,instrument,note,start_beat,end_beat,note_value"
MUSICNET_RATE = 44_100
#: The Disklavier, with close and with room microphones. MAPS's other pianos are software.
MAPS_TEST_PIANOS = ("ENSTDkCl", "ENSTDkAm")
#: The names of MAESTRO's and E-GMD's tables of pieces.
PUBLISHED_TABLES = ("maestro-v*.csv", "e-gmd-v*.csv")

_URMP_NOTES = r"Notes_\d_[a-z]+_\d\d_\w+\.txt"
_GUITARSET_PIECE = r"\d\d_[A-Za-z]+\d-\d+-[A-G][b#]?_(?:comp|solo)"
_SLAKH_TRACK = r"Track\d{5}"
_VOCADITO_NOTES = r"vocadito_\d+_notesA\d\.csv"
_COMPANIONS = (
    rf"{_URMP_NOTES}|(Sco|Vid)_\d\d_\w+\.\w+|{_VOCADITO_NOTES}"
    rf"|{_SLAKH_TRACK}/(all_src|MIDI/S\d\d)\.mid"
)


def published_labels(recording: Path) -> list[Path]:
    """The files that hold the notes of `recording`: none unless it is of one of these sets."""
    folder, stem = recording.parent, recording.stem
    above = Path(os.path.normpath(folder / ".."))
    if found := _ends_with(recording, r"(train|test)_data/\d+\.\w+"):
        return _first(above / f"{found[1]}_labels" / f"{stem}.csv")
    if found := re.fullmatch(r"AuSep_(\d)_[a-z]+_(\d\d)_\w+", stem):
        return _first(*folder.glob(f"Notes_{found[1]}_*_{found[2]}_*.txt"))
    if found := re.fullmatch(r"AuMix_(\d\d)_\w+", stem):
        return sorted(folder.glob(f"Notes_?_*_{found[1]}_*.txt"))
    if re.fullmatch(r"vocadito_\d+", stem):
        # There are two annotators. The second one's notes are used only if the first one's aren't.
        names = [f"{stem}_notesA{annotator}.csv" for annotator in (1, 2)]
        return _first(
            *(at / name for name in names for at in (above / "Annotations/Notes", folder))
        )
    if found := re.fullmatch(rf"({_GUITARSET_PIECE})_(mic|mix|hex|hex_cln)", stem):
        # Its archives have no folders inside, so these are the places where people unpack them.
        tops = folder, above, Path(os.path.normpath(above / ".."))
        places = (top / name for top in tops for name in ("annotation", "annotations", ""))
        return _first(*(place / f"{found[1]}.jams" for place in places))
    if _ends_with(recording, rf"{_SLAKH_TRACK}/stems/S\d\d\.\w+"):
        return _first(above / "MIDI" / f"{stem}.mid")
    if _ends_with(recording, rf"{_SLAKH_TRACK}/mix\.\w+"):
        # all_src.mid is the file that the track was made from, with parts that weren't rendered.
        rendered = {path.stem for path in folder.glob("stems/S??.*")}
        parts = sorted(folder.glob("MIDI/S??.mid"))
        parts = [part for part in parts if part.stem in rendered or not rendered]
        return parts or _first(folder / "all_src.mid")
    return []


def published_columns(table: Path) -> list[str] | None:
    """The columns of URMP's and vocadito's tables of notes."""
    is_known = re.fullmatch(f"{_URMP_NOTES}|{_VOCADITO_NOTES}", table.name)
    return ["onset_secs", "hertz", "duration_secs"] if is_known else None


def published_splits(paths: Sequence[Path]) -> dict[Path, str]:
    """The split of each of `paths` that is a file of MAPS, MusicNet or Slakh.

    MAPS's are its usual "configuration 2". `omitted` has Slakh's duplicates, the Disklavier's
    chords and single notes, and the test's works on MAPS's other pianos.
    """
    maps = {p: m for p in paths if (m := re.fullmatch(r"MAPS_(MUS-)?(.+)_(\w{8})", p.stem))}
    tested = {found[2] for found in maps.values() if found[1] and found[3] in MAPS_TEST_PIANOS}
    splits = {}
    for path in paths:
        if (found := maps.get(path)) and found[3] in MAPS_TEST_PIANOS:
            splits[path] = "test" if found[1] else "omitted"
        elif found:
            splits[path] = "omitted" if found[2] in tested else "train"
        elif found := _ends_with(path, r"(train|test)_(data|labels)/\d+\.\w+") or _ends_with(
            path, rf"(train|validation|test|omitted)/{_SLAKH_TRACK}/.+"
        ):
            splits[path] = found[1]
    return splits


def is_companion(path: Path) -> bool:
    """Whether `path` comes with a set's pieces and needs no partner, as a score or a video does."""
    return bool(_ends_with(path, _COMPANIONS))


def is_slakh_stem(labels: Path) -> bool:
    """Whether `labels` is the MIDI file of a stem of Slakh, whose bass sounds an octave lower."""
    return bool(_ends_with(labels, rf"{_SLAKH_TRACK}/MIDI/S\d\d\.mid"))


def _ends_with(path: Path, pattern: str) -> re.Match[str] | None:
    return re.search(rf"/(?:{pattern})$", Path(os.path.abspath(path)).as_posix())


def _first(*candidates: Path) -> list[Path]:
    return [path for path in candidates if os.path.isfile(path)][:1]
