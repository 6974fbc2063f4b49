"""Rendering a data set: which notes are played on which sound, and what the files are called."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import logging
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from estimator_trainer.errors import UserError
from transcription.data.midi_reader import read_midi
from transcription.notes import Notes
from transcription.synthesis.acoustics import play_acoustically
from transcription.synthesis.fluidsynth import DRUM_BANK, FluidSynth, Voicing, load_library
from transcription.synthesis.pairs import write_pair
from transcription.synthesis.patterns import drum_pattern, piano_pattern
from transcription.synthesis.piano import AdditivePiano
from transcription.synthesis.soundfont import write_soundfont
from transcription.synthesis.variation import cut_part, lift_fingers, vary_playing

_log = logging.getLogger(__name__)
PART_SECS = 30
# The name of the sound that is no font: another `AdditivePiano` for each pair.
MODELLED = Path("modelled")


class Sound(NamedTuple):
    """A program of a sound font, or of the piano made from a folder of samples."""

    path: Path
    bank: int
    program: int

    @classmethod
    def parse(cls, text: str, *, drums: bool = False) -> Sound:
        """Reads `PATH`, `PATH:PROGRAM` or `PATH:BANK:PROGRAM`."""
        name, *numbers = re.split(r":(?=(?:\d{1,5}:)?\d{1,5}$)", text.strip())
        path = Path(name).expanduser()
        if path == MODELLED and not (numbers or drums):
            return cls(path, 0, 0)
        if not name or not path.exists():
            raise UserError(f"The sound font {name!r} does not exist: check --sound_fonts.")
        bank = int(numbers[0]) if len(numbers) == 2 else DRUM_BANK * drums
        return cls(path, bank, int(numbers[-1]) if numbers else 0)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What to render. With `midi_minutes` at 0, every file is played whole on every sound."""

    sounds: Sequence[Sound]
    midi_files: Sequence[Path] = ()
    midi_minutes: float = 0
    pattern_minutes: float = 0
    drums: bool = False
    vary: bool = False
    seed: int = 0
    audio_format: str = "flac"

    def pattern_secs(self) -> list[float]:
        """The length of each generated piece."""
        total = 60 * self.pattern_minutes
        return [min(max(total - start, 1), PART_SECS) for start in np.arange(0, total, PART_SECS)]


class Rendered(NamedTuple):
    pairs: int
    secs: float
    skipped_files: int


def render_dataset(recipe: Recipe, output_dir: Path) -> Rendered:
    """Writes audio and MIDI pairs named `<number>_<source>_<sound>`, the same for one recipe."""
    load_library()
    rng = np.random.default_rng(recipe.seed)
    from_midi, skipped = midi_takes(recipe, rng, repeats=len(recipe.sounds))
    generate = drum_pattern if recipe.drums else piano_pattern
    patterns = [("pattern", generate(rng, secs)) for secs in recipe.pattern_secs()]
    takes = [x for kind in (from_midi, patterns) for x in zip(kind, itertools.cycle(recipe.sounds))]
    pairs, secs, silent = 0, 0.0, 0
    with _open_synths(recipe.sounds) as synths:
        output_dir.mkdir(parents=True, exist_ok=True)
        for number, ((name, keys), sound) in enumerate(tqdm(takes, unit="pair", disable=None)):
            if synth := synths.get(sound):
                if recipe.vary:
                    synth.set_voicing(Voicing.draw(rng, drums=recipe.drums))
                audible, play = synth.audible(keys), synth.play
            else:
                audible, play = keys, AdditivePiano(int(rng.integers(2**31))).play
            if recipe.vary and not recipe.drums:
                play = functools.partial(play_acoustically, keys=audible, play=play, rng=rng)
            silent += len(keys) - len(audible)
            if len(audible):
                stem = (
                    f"{number:05d}_{name[:80]}_{sound.path.stem[:40]}-{sound.bank}-{sound.program}"
                )
                path = output_dir / f"{stem}.{recipe.audio_format}"
                if not recipe.drums:
                    audible = dataclasses.replace(audible, parts=np.full(len(audible), "piano"))
                secs += write_pair(path, audible, play, drums=recipe.drums)
                pairs += 1
    if silent:
        _log.warning("Notes left out because their font has no sound for them: %d.", silent)
    return Rendered(pairs, secs, skipped)


def midi_takes(
    recipe: Recipe, rng: np.random.Generator, repeats: int = 1
) -> tuple[list[tuple[str, Notes]], int]:
    """What to play of the recipe's MIDI files, each with its stem, and how many files are skipped.

    That is random excerpts for `midi_minutes`, or else every file whole, `repeats` times in a row.
    """

    def played(keys: Notes) -> Notes:
        return vary_playing(keys, rng, drums=recipe.drums) if recipe.vary else keys

    pieces = list(_read_pieces(recipe, rng))
    if recipe.midi_files and not pieces:
        raise UserError("None of the files in --midi_path can be rendered: see the lines above.")
    skipped = len(recipe.midi_files) - len(pieces)
    if not recipe.midi_minutes:
        return [(name, played(keys)) for name, keys in pieces for _ in range(repeats)], skipped
    parts = [
        (name, keys, start)
        for name, keys in pieces
        for start in np.unique(keys.onset_secs // PART_SECS) * PART_SECS
    ]
    # No part comes twice until all have come once.
    order = itertools.cycle(rng.permutation(len(parts)))
    takes, secs_left = [], 60 * recipe.midi_minutes
    while secs_left > 0:
        name, keys, start = parts[next(order)]
        part = played(cut_part(keys, start, start + PART_SECS))
        secs_left -= part.offset_secs.max(initial=1)
        takes.append((name, part))
    return takes, skipped


def _read_pieces(recipe: Recipe, rng: np.random.Generator) -> Iterator[tuple[str, Notes]]:
    for path in recipe.midi_files:
        try:
            performance = read_midi(path)
        except (UserError, OSError) as error:
            _log.warning("Skipped: %s", error)
            continue
        keys = performance.keys.select(performance.is_drum == recipe.drums)
        if len(keys) and recipe.vary and not recipe.drums:
            in_order = keys.select(np.argsort(keys.onset_secs, kind="stable"))
            yield path.stem, lift_fingers(in_order, performance.notes(sustain=True), rng)
        elif len(keys):
            yield path.stem, keys
        elif recipe.drums:
            _log.warning("Skipped: %s has no notes on the drum channel, 10.", path)
        else:
            _log.warning("Skipped: %s has no pitched notes; drums need --drums.", path)


@contextlib.contextmanager
def _open_synths(sounds: Sequence[Sound]) -> Iterator[dict[Sound, FluidSynth]]:
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        synths = {}
        for index, sound in enumerate(dict.fromkeys(sounds)):
            font = sound.path
            if font == MODELLED:
                continue
            if font.is_dir():
                if sound.bank or sound.program:
                    raise UserError(f"{font} makes one piano: give it no program and no --drums.")
                _log.info("Building a sound font from the samples in %s.", font)
                font = scratch / f"{index}.sf2"
                write_soundfont(sound.path, font)
            synths[sound] = FluidSynth(font, sound.bank, sound.program)
            stack.callback(synths[sound].close)
        yield synths
