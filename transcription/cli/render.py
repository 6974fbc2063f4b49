"""`onsets_frames_transcription_render`: training data from MIDI files and generated patterns."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.data.files import find_files
from estimator_trainer.errors import UserError
from transcription.midi.reader import MIDI_SUFFIXES

_DESCRIPTION = """
Renders pairs of 16 kHz audio and MIDI to train on, from MIDI files and from generated patterns.
It needs FluidSynth: `sudo apt-get install fluidsynth fluid-soundfont-gm` on Debian or Ubuntu,
`brew install fluid-synth` on macOS.
"""
_MAX_MINUTES = 60_000
_PLAYERS = (
    *("solo", "ensemble", "guitar", "bass", "sub_bass", "synth", "pad", "voice", "drums"),
    *("band", "backing"),
)


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags("onsets_frames_transcription_render", _DESCRIPTION)
    flags.path("output_dir", None, "A new or empty folder for the pairs.", required=True)
    flags.path("midi_path", None, "A MIDI file, or a folder of them.")
    flags.number(
        "midi_minutes",
        0,
        "Render this much in random 30-second parts of the MIDI files, with the sounds taking "
        "turns. With 0, every file is rendered whole on every sound.",
        minimum=0,
    )
    flags.number("pattern_minutes", 0, "Render this much of generated patterns.", minimum=0)
    flags.string(
        "sound_fonts",
        "/usr/share/sounds/sf2/FluidR3_GM.sf2",
        "Comma-separated sounds: FONT, FONT:PROGRAM or FONT:BANK:PROGRAM, counted from 0. A font "
        "is an .sf2 or .sf3 file, or a folder of piano samples named like F#2v7.wav. "
        "'modelled' is another synthetic piano for each pair.",
    )
    flags.string(
        "players",
        "",
        f"Render --pattern_minutes of players in place of a piano: any of {', '.join(_PLAYERS)}, "
        "with commas, taking turns. They choose among all instruments of a General MIDI font, and "
        "FONT:PROGRAM or FOLDER:PROGRAM adds one. 'guitar' also plays --midi_path.",
    )
    flags.boolean("pitch_bends", False, "With --players, put the true pitch curves in the MIDI.")
    flags.boolean("drums", False, "Render the drum channel and drum patterns, on a drum kit.")
    flags.boolean("vary", False, "Vary the playing, and the piano with its noises, by pair.")
    flags.integer("seed", 0, "Seeds the parts, the patterns and the variation.", minimum=0)
    flags.choice("audio_format", "flac", ("flac", "wav"), "The audio files' format.")
    return run_command(flags, _render, argv)


def _render(args: Args) -> int:
    from transcription.synthesis.dataset import Recipe, Sound, render_dataset
    from transcription.synthesis.fluidsynth import load_library
    from transcription.synthesis.players import render_players

    players = _players(args)
    if not args.midi_path and (args.midi_minutes or not args.pattern_minutes):
        raise UserError("Give --midi_path, or only --pattern_minutes, to say what to render.")
    if not args.midi_minutes + args.pattern_minutes <= _MAX_MINUTES:
        raise UserError(f"--midi_minutes and --pattern_minutes may add up to {_MAX_MINUTES:,}.")
    output_dir = Path(args.output_dir)
    refuse_used_folder(output_dir)
    load_library()  # Its message covers the default font too, so it comes first.
    recipe = Recipe(
        sounds=[Sound.parse(text, drums=args.drums) for text in args.sound_fonts.split(",")],
        midi_files=_midi_files(Path(args.midi_path)) if args.midi_path else (),
        midi_minutes=args.midi_minutes,
        pattern_minutes=args.pattern_minutes,
        drums=args.drums,
        vary=args.vary,
        seed=args.seed,
        audio_format=args.audio_format,
    )
    if players:
        rendered = render_players(recipe, players, output_dir, pitch_bends=args.pitch_bends)
    else:
        rendered = render_dataset(recipe, output_dir)
    pairs, secs, skipped = rendered
    if not pairs:
        raise UserError("No note has a sound in --sound_fonts: choose another font or program.")
    print(f"Wrote {pairs} pairs, {secs / 60:.1f} minutes, to {output_dir}.")
    if skipped:
        raise UserError(f"{skipped} of {len(recipe.midi_files)} MIDI files were skipped.")
    return 0


def refuse_used_folder(output_dir: Path) -> None:
    """Keeps generated files from overwriting, or mixing with, what is already there."""
    if output_dir.exists() and any(output_dir.iterdir()):
        raise UserError(f"--output_dir {output_dir} is not empty: name a new folder.")


def _players(args: Args) -> list[str]:
    players = [name.strip() for name in args.players.split(",") if name.strip()]
    for name in players:
        if name not in _PLAYERS:
            raise UserError(f"--players has no {name!r}: choose from {', '.join(_PLAYERS)}.")
    if players and args.drums:
        raise UserError("--players bring their own drums: leave out --drums.")
    if players and args.midi_path and players != ["guitar"]:
        raise UserError("Of the --players only guitar plays MIDI files: give it alone.")
    if args.pitch_bends and not players:
        raise UserError("Only --players bend their notes: add it, or leave out --pitch_bends.")
    return players


def _midi_files(path: Path) -> list[Path]:
    files = [path] if path.is_file() else find_files(path, MIDI_SUFFIXES)
    if not files:
        raise UserError(f"--midi_path {path} has no MIDI files: give a .mid file or its folder.")
    return files


if __name__ == "__main__":
    sys.exit(main())
