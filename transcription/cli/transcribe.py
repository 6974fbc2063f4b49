"""`onsets_frames_transcription_transcribe`: recordings to MIDI files."""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.errors import UserError
from transcription.cli.run_flags import add_trained_model_flags, open_trained_model
from transcription.notes import Notes
from transcription.output_names import list_recordings, midi_paths, set_labels_aside

__all__ = ["main"]

_log = logging.getLogger("transcription.cli.transcribe")


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_transcribe",
        "Transcribes recordings to MIDI. With no run or checkpoint, uses the bundled piano model.",
        positional="FILE_OR_FOLDER...",
    )
    flags.path("run_dir", None, "The run whose newest checkpoint to use.")
    add_trained_model_flags(flags)
    flags.path("output_dir", None, "Write <stem>.mid here, not <file>.midi beside each input.")
    flags.string("transcribed_file_suffix", "", "Text to put before the MIDI file's extension.")
    flags.boolean("save_pianoroll", False, "Also write a picture of the notes, as <MIDI stem>.png.")
    flags.boolean("save_csv", False, "Also write a table of the notes, as <MIDI stem>.notes.csv.")
    flags.boolean("load_audio_with_librosa", False, "Not needed: every format is read one way.")
    return run_command(flags, _run, argv)


def _run(args: Args) -> int:
    recordings = list_recordings(args.positional)
    outputs = midi_paths(recordings, args.output_dir, args.transcribed_file_suffix)
    model = open_trained_model(args, args.run_dir)
    from transcription.transcriber import Transcriber

    failures = 0
    with Transcriber(model) as transcriber:
        for audio_path, midi_path in tqdm(outputs.items(), unit="file", disable=None, leave=False):
            try:
                notes = transcriber.transcribe(audio_path)
                midi_path.parent.mkdir(parents=True, exist_ok=True)
                set_labels_aside(audio_path, midi_path)
                transcriber.write(midi_path, notes)
                _write_extras(args, midi_path, notes)
            except (UserError, OSError) as error:
                if len(outputs) == 1:
                    raise
                failures += 1
                _log.error("%s", error)
            else:
                _log.info("Wrote %s (%d notes).", midi_path, len(notes))
    if failures:
        _log.error("%d of %d files could not be transcribed.", failures, len(outputs))
    return 1 if failures else 0


def _write_extras(args: Args, midi_path: Path, notes: Notes) -> None:
    if args.save_pianoroll or args.save_csv:
        from transcription import report

        if args.save_pianoroll:
            report.save_pianoroll(midi_path.with_suffix(".png"), notes)
        if args.save_csv:
            report.save_notes_csv(midi_path.with_suffix(".notes.csv"), notes)


if __name__ == "__main__":
    sys.exit(main())
