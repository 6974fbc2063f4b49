"""`onsets_frames_transcription_transcribe`: recordings to MIDI files."""

from __future__ import annotations

import dataclasses
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.errors import UserError
from estimator_trainer.writing import check_output_folder
from transcription.cli.batch import (
    Writer,
    add_recording_flags,
    with_origin,
    work_through,
    write_results,
)
from transcription.cli.model_flags import (
    add_trained_model_flags,
    has_own_weights,
    open_models,
    open_trained_model,
)
from transcription.inference.options import NOTE_ENDS, Options
from transcription.inference.output_files import (
    Destination,
    OutputFiles,
    destinations_in,
    list_recordings,
)
from transcription.inference.result import Transcription
from transcription.sources.recordings import Audio, open_recording
from transcription.transcriber import Transcriber

_log = logging.getLogger("transcription.cli.transcribe")

_EXTRAS = {"save_pianoroll": ".png", "save_csv": ".notes.csv", "save_report": ".html"}


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_transcribe",
        "Transcribes recordings and videos to MIDI.\n"
        "Given - or --microphone, it takes live sound and prints a line for each note.\n"
        "The default, --model=auto, chooses piano or any for each file. Live sound gets live.",
        positional="FILE_OR_FOLDER...",
    )
    flags.path("output_dir", None, "Write <stem>.mid here, not <file>.midi; or a live take.")
    flags.boolean(
        "skip_done", False, "Skip what was made from the same recording, model and flags."
    )
    flags.boolean("save_report", False, "Also write a page that plays it, as <MIDI stem>.html.")
    flags.boolean("save_pianoroll", False, "Also write a picture of the notes, as <MIDI stem>.png.")
    flags.boolean("save_csv", False, "Also write a table of the notes, as <MIDI stem>.notes.csv.")
    flags.string("transcribed_file_suffix", "", "Text to put before the MIDI file's extension.")

    flags.string("microphone", None, "Take live sound from this input: default, or part of a name.")
    flags.string("midi_port", None, "Send live notes to this port: part of its name, or new.")
    flags.string("midi_pipe", None, "Send live notes as MIDI bytes to a pipe, a device or -.")
    flags.choice("print_at", "onset", ("onset", "end"), "When to print a live note.")

    add_recording_flags(flags)
    flags.choice("note_ends", "sound", NOTE_ENDS, "End notes with their sound, or at key release.")
    flags.boolean("pitch_bends", False, "Write each note's vibrato and slides as pitch bends.")
    flags.boolean("parts", False, "Write voice, bass and other as tracks of their own.")
    flags.number("min_note_duration_ms", None, "Leave out shorter notes.")
    flags.string("min_pitch", None, "Leave out lower notes. A MIDI number or a name: 60 is C4.")
    flags.string("max_pitch", None, "Leave out higher notes.")
    flags.number("tempo", None, "The MIDI file's beats a minute, if not 120. It moves no note.")

    flags.path("run_dir", None, "The run whose newest checkpoint to use.")
    add_trained_model_flags(flags)
    flags.boolean("load_audio_with_librosa", False, "Not needed: every format is read one way.")
    return run_command(flags, _run, argv)


def _run(args: Args) -> int:
    options = Options.parse(**{x.name: getattr(args, x.name) for x in dataclasses.fields(Options)})
    if "-" in args.positional or args.microphone is not None:
        _listen(args, options)
        return 0
    if args.midi_port is not None or args.midi_pipe is not None:
        raise UserError("MIDI messages are for live sound. Give - or --microphone, and no files.")
    destinations = _destinations(args)
    extensions = _extensions(args)
    models = open_models(args, options.parts)
    files = OutputFiles(destinations, settings=[*(x.fingerprint() for x in models), repr(options)])

    def missing(destination: Destination) -> list[str]:
        return [x for x in extensions if not (args.skip_done and files.is_done(destination, x))]

    to_do = [destination for destination in destinations if missing(destination)]
    if args.skip_done:
        _log.info(
            "%d of %d files are done already.", len(destinations) - len(to_do), len(destinations)
        )
    if not to_do:
        return 0

    def work(destination: Destination, transcriber: Transcriber | None) -> None:
        assert transcriber
        origin = files.origin(destination)
        with open_recording(destination.recording) as audio:
            notes = dataclasses.replace(
                transcriber.transcribe(audio, options=options), origin=origin
            )
            _save(files, destination, missing(destination), notes, audio)

    return work_through(to_do, work, models, options, "transcribed")


def _listen(args: Args, options: Options) -> None:
    if len(args.positional) + (args.microphone is not None) > 1:
        raise UserError("Live sound comes from - or from --microphone. Give one, without files.")
    for flag in _EXTRAS:
        if getattr(args, flag) and args.output_dir is None:
            raise UserError(f"Live sound is saved only in an --output_dir, so --{flag} needs one.")
    from transcription.cli.listen import listen
    from transcription.inference.live import LIVE_MODEL

    if args.model is None and not has_own_weights(args):
        args.model = LIVE_MODEL
    model = open_trained_model(args, args.run_dir, with_tensorflow=False)
    settings = [model.fingerprint(), repr(options), "live"]

    def save_notes(recording: Path, notes: Transcription) -> None:
        destination = Destination(recording, recording.parent, recording.stem)
        files = OutputFiles([destination], settings)
        notes = dataclasses.replace(notes, origin=files.origin(destination))
        _save(files, destination, _extensions(args), notes, recording)

    listen(args, model, options, save_notes)


def _extensions(args: Args) -> list[str]:
    extras = [extension for flag, extension in _EXTRAS.items() if getattr(args, flag)]
    return [".mid" if args.output_dir else ".midi", *extras]


def _destinations(args: Args) -> list[Destination]:
    suffix = args.transcribed_file_suffix
    if "/" in suffix:
        raise UserError("--transcribed_file_suffix is part of a file's name, so it can't hold a /.")
    subfolders = list_recordings(args.positional)
    if args.output_dir is None:
        if args.mirror_folders:
            raise UserError("--mirror_folders needs an --output_dir to make the folders in.")
        return [Destination(path, path.parent, path.name + suffix) for path in subfolders]
    top = check_output_folder(args.output_dir, "--output_dir")
    folders = {path: top / sub if args.mirror_folders else top for path, sub in subfolders.items()}
    return destinations_in(folders, suffix)


def _save(
    files: OutputFiles,
    destination: Destination,
    extensions: Sequence[str],
    notes: Transcription,
    audio: Audio,
) -> None:
    writers: dict[str, Writer] = {
        ".mid": notes.write_midi,
        ".midi": notes.write_midi,
        ".png": with_origin(notes.write_pianoroll, notes.origin),
        ".notes.csv": notes.write_csv,
        ".html": with_origin(lambda path: notes.write_report(path, audio), notes.origin),
    }
    paths = write_results(files, destination, {x: writers[x] for x in extensions})
    _log.info("Wrote %s (%d notes).", paths, len(notes))


if __name__ == "__main__":
    sys.exit(main())
