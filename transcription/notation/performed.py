"""The notes to write down, with what their file says of who played them."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.sources import AUDIO_SUFFIXES
from estimator_trainer.errors import UserError
from transcription.midi.reader import MidiFile
from transcription.notes import Notes

HANDS = ("right hand", "left hand")
_HAND_NAMES = {
    hand: rf"(?<![a-z])({side}(hand)?|{side[0]}\.? ?h)(?![a-z])"
    for hand, side in zip(HANDS, ("right", "left"), strict=True)
}


@dataclasses.dataclass(frozen=True, eq=False)
class Performed:
    """`programs` has each part's General MIDI instrument. The parts may be a pianist's `HANDS`."""

    notes: Notes
    programs: Mapping[str, int] = dataclasses.field(default_factory=dict)


def read_performed(path: str | os.PathLike[str], *, parts: bool = False) -> Performed:
    """A MIDI file's notes, without its drums. Its own tempo map and signatures are not used.

    With `parts`, a part is a named track or else a channel. Otherwise one player has all the notes,
    and tracks that are named for the right and the left hand keep to their staves.
    """
    if Path(path).suffix.lower() in AUDIO_SUFFIXES:
        raise UserError(f"{os.fspath(path)} is a recording. Use transcribe(path).notate().")
    midi = MidiFile.read(path)
    performance = midi.performance()
    if len(performance.keys) and performance.is_drum.all():
        raise UserError(f"{midi.name} has only drums, on channel 10. Give it pitched notes.")
    performance = performance.select(~performance.is_drum).with_sostenuto()
    performance = performance.select(np.argsort(performance.keys.onset_secs, kind="stable"))
    notes, channels = performance.keys, performance.instruments.tolist()
    tracks = [""] * len(notes) if notes.parts is None else notes.parts.tolist()
    names = _part_names(tracks, channels, midi.programs) if parts else [""] * len(notes)
    programs = {name: midi.programs.get(x, 0) for name, x in zip(names, channels, strict=True)}
    if len(programs) > 1:
        return Performed(dataclasses.replace(notes, parts=np.array(names)), programs)
    in_use = {midi.programs.get(channel, 0) for channel in channels}
    program = in_use.pop() if len(in_use) == 1 else 0
    return Performed(dataclasses.replace(notes, parts=_hands(tracks)), {"": program})


def _part_names(tracks: list[str], channels: list[int], programs: Mapping[int, int]) -> list[str]:
    from pretty_midi import program_to_instrument_name

    players = list(zip(tracks, channels, strict=True))
    if len(set(tracks)) > 1:
        players = [(track, -1 if track else channel) for track, channel in players]
    names: dict[tuple[str, int], str] = {}
    for track, channel in sorted(set(players)):
        name = (
            track if channel < 0 else program_to_instrument_name(programs.get(channel, 0)).lower()
        )
        names[track, channel] = f"{name} {len(names) + 1}" if name in names.values() else name
    return [names[player] for player in players]


def _hands(tracks: list[str]) -> NDArray[np.str_] | None:
    """Each note's hand, if every track is named for one and both play."""
    names = set(tracks)
    hands = {x: hand for x in names for hand, words in _HAND_NAMES.items() if re.search(words, x)}
    if hands.keys() != names or set(hands.values()) != set(HANDS):
        return None
    return np.array([hands[track] for track in tracks])
