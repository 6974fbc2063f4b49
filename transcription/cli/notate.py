"""`onsets_frames_transcription_notate`: recordings and performed MIDI files to sheet music."""

from __future__ import annotations

import dataclasses
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from estimator_trainer.audio.sources import AUDIO_SUFFIXES
from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.runs.flags import refuse_empty
from estimator_trainer.writing import check_output_folder
from transcription.cli.batch import (
    Writer,
    add_recording_flags,
    with_origin,
    work_through,
    write_results,
)
from transcription.cli.model_flags import add_trained_model_flags, open_models
from transcription.inference.options import Options
from transcription.inference.output_files import (
    Destination,
    OutputFiles,
    destinations_in,
    list_recordings,
)
from transcription.midi.origin import Recording, is_result, read_origin
from transcription.midi.reader import MIDI_SUFFIXES, is_midi
from transcription.notation.hints import parse_hints
from transcription.notation.performed import Performed, read_performed
from transcription.notation.sheet import SheetMusic, notate
from transcription.transcriber import Transcriber

_log = logging.getLogger("transcription.cli.notate")

_HINTS = ("metre", "key", "tempo", "downbeat", "shortest")
_OPTIONS = ("start", "end", "tuning", "monophonic", "instrument", "parts")


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_notate",
        "Turns recordings and performed MIDI files into sheet music. For each it writes\n"
        "<stem>.musicxml to edit, <stem>.html to print, and <stem>.mid for a DAW.\n"
        "Say what you know of the music. The rest is found from the notes.",
        positional="FILE_OR_FOLDER...",
    )
    flags.path("output_dir", None, "Where to write the files.", required=True)
    flags.string("metre", None, "The time signature, such as 3/4, 6/8, C or cut.")
    flags.alias("meter", "metre")
    flags.alias("time_signature", "metre")
    flags.string("key", None, "Such as G, Bb, 'F# minor', Dm or '3 flats'.")
    flags.string("tempo", None, "Roughly, in beats a minute (dotted in 6/8), or such as andante.")
    flags.string("downbeat", None, "When the first whole bar starts, in seconds or as 1:30.")
    flags.alias("first_downbeat", "downbeat")
    flags.string("shortest", None, "The shortest note to write, such as 8, 1/16 or semiquaver.")
    flags.alias("shortest_note", "shortest")
    flags.string("title", None, "What heads the score. By default it is the file's name.")
    flags.boolean("parts", False, "Write voice, bass and other, or a MIDI file's tracks, apart.")
    flags.choice("staves", None, ("1", "2"), "For every part. By default a melody gets one.")
    flags.boolean("quantize", False, "Move the MIDI file's notes to where they are written.")
    flags.boolean("save_html", True, "Engrave the page, which plays and prints.")
    flags.path("notation_model", None, "A run of your own that reads rhythm, hands and spelling.")

    add_recording_flags(flags)
    flags.path("run_dir", None, "The run whose newest checkpoint transcribes recordings.")
    add_trained_model_flags(flags)
    return run_command(flags, _run, argv)


def _run(args: Args) -> int:
    refuse_empty(args, "notation_model")
    hints = {name: getattr(args, name) for name in _HINTS}
    options = Options.parse(**{name: getattr(args, name) for name in _OPTIONS})
    settings = ["notate", repr(parse_hints(**hints)), repr(options), args.title, args.staves]
    destinations = _destinations(args)
    has_audio = not all(is_midi(destination.recording) for destination in destinations)
    models = open_models(args, options.parts) if has_audio else []
    settings += [args.quantize, args.notation_model, *(model.fingerprint() for model in models)]
    files = OutputFiles(destinations, settings, kind="notated")

    def work(destination: Destination, transcriber: Transcriber | None) -> None:
        source = destination.recording
        origin = files.origin(destination)
        known: dict[str, Any] = hints | {
            "title": source.stem.replace("_", " ") if args.title is None else args.title,
            "staves": args.staves and int(args.staves),
            "notation_model": args.notation_model,
        }
        if transcriber and not is_midi(source):
            sheet = transcriber.transcribe(source, options=options).notate(**known)
        else:
            sheet = notate(_read_midi(source, options), **known)
        sheet = dataclasses.replace(sheet, origin=origin)
        paths = write_results(files, destination, _writers(sheet, source, args))
        if not len(sheet.written.notes):
            _log.warning("No notes were found in %s, so its score is empty.", source)
        _log.info("Wrote %s (%s).", paths, sheet.summary())

    return work_through(destinations, work, models, options, "notated")


def _destinations(args: Args) -> list[Destination]:
    top = check_output_folder(args.output_dir, "--output_dir")
    found = list_recordings(args.positional, AUDIO_SUFFIXES | MIDI_SUFFIXES)
    # A folder may hold what we made of another input. That input is notated, and not both.
    named, sources = set(map(Path, args.positional)), {Recording(x).path_hash: x for x in found}
    for path in [x for x in found if is_midi(x) and x not in named and is_result(x)]:
        if (origin := read_origin(path)) and sources.get(origin.path, path) != path:
            del found[path]
    return destinations_in(
        {x: top / sub if args.mirror_folders else top for x, sub in found.items()}
    )


def _read_midi(path: Path, options: Options) -> Performed:
    performed = read_performed(path, parts=options.parts)
    programs = {**performed.programs, **({"": options.program()} if options.instrument else {})}
    return Performed(options.select(performed.notes), programs)


def _writers(sheet: SheetMusic, source: Path, args: Args) -> dict[str, Writer]:
    audio = None if is_midi(source) else source
    page = with_origin(lambda path: sheet.write_html(path, audio), sheet.origin)
    return {
        ".musicxml": with_origin(sheet.write_musicxml, sheet.origin),
        **({".html": page} if args.save_html else {}),
        ".mid": lambda path: sheet.write_midi(path, quantize=args.quantize),
    }


if __name__ == "__main__":
    sys.exit(main())
