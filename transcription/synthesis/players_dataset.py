"""Rendering a data set of players: instruments other than the piano, and singers."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from estimator_trainer.errors import UserError
from transcription.data.midi_writer import write_midi
from transcription.synthesis.dataset import MODELLED, PART_SECS, Recipe, Rendered, Sound
from transcription.synthesis.fluidsynth import DRUM_BANK, FluidSynth
from transcription.synthesis.instruments import INSTRUMENTS
from transcription.synthesis.pairs import write_audio
from transcription.synthesis.players import Stock, Stocked, perform
from transcription.synthesis.soundfont import write_soundfont

__all__ = ["render_players"]

# A sound that was named alone is drawn this much more often than the same one of a whole font.
_NAMED_WEIGHT = 1.5


def render_players(
    recipe: Recipe, players: Sequence[str], output_dir: Path, *, pitch_bends: bool = False
) -> Rendered:
    """Writes pairs named `<number>_<players>`, with the kinds of `players` taking turns."""
    total_secs = 60 * recipe.pattern_minutes
    takes = list(zip(np.arange(0, total_secs, PART_SECS), itertools.cycle(players)))
    pairs, secs = 0, 0.0
    with _open_stock(recipe.sounds) as stock:
        output_dir.mkdir(parents=True, exist_ok=True)
        for number, (start, kind) in enumerate(tqdm(takes, unit="pair", disable=None)):
            rng = np.random.default_rng([recipe.seed, number])
            audio, notes = perform(rng, kind, stock, min(max(total_secs - start, 1), PART_SECS))
            if len(notes):
                path = output_dir / f"{number:05d}_{kind}.{recipe.audio_format}"
                labels = notes if pitch_bends else dataclasses.replace(notes, bend_cents=None)
                write_midi(path.with_suffix(".mid"), labels)
                secs += write_audio(path, audio)
                pairs += 1
    return Rendered(pairs, secs, 0)


@contextlib.contextmanager
def _open_stock(sounds: Sequence[Sound]) -> Iterator[Stock]:
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def opened(font: Path, bank: int, program: int) -> FluidSynth:
            return stack.enter_context(contextlib.closing(FluidSynth(font, bank, program)))

        instruments, drum_kits = [], []
        for index, (path, bank, program) in enumerate(sounds):
            if path == MODELLED:
                instruments += [Stocked(instrument, None) for instrument in INSTRUMENTS.values()]
            elif bank == DRUM_BANK:
                drum_kits.append(opened(path, bank, program))
            elif not (bank or program or path.is_dir()):
                instruments += [Stocked(x, opened(path, 0, i)) for i, x in INSTRUMENTS.items()]
                drum_kits.append(opened(path, DRUM_BANK, 0))
            elif program in INSTRUMENTS:
                instrument = INSTRUMENTS[program]
                instrument = instrument._replace(weight=_NAMED_WEIGHT * instrument.weight)
                if path.is_dir():
                    font = scratch / f"{index}.sf2"
                    write_soundfont(path, font)
                    instruments.append(Stocked(instrument, opened(font, 0, 0)))
                else:
                    instruments.append(Stocked(instrument, opened(path, bank, program)))
            else:
                raise UserError(
                    f"--players must know what instrument {path} is. Add its General MIDI program, "
                    f"as in {path}:40 for a violin: one of {', '.join(map(str, INSTRUMENTS))}."
                )
        yield Stock(instruments, drum_kits)
