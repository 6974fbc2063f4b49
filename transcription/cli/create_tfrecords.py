"""`onsets_frames_transcription_create_tfrecords`: a table of audio and MIDI files as records."""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.errors import UserError
from estimator_trainer.writing import check_output_folder
from transcription.sources.metadata import MetadataRow, read_metadata


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_create_tfrecords",
        "Writes <split>.tfrecord-* of whole pieces for each split of a table, with Apache Beam.",
    )
    flags.path("csv", None, "A table of audio_filename, midi_filename and split.", required=True)
    flags.path("wav_dir", None, "Where audio names start from. Default: the table's folder.")
    flags.path("midi_dir", None, "Where MIDI names start from. Default: the table's folder.")
    flags.integer("num_shards", 0, "Files for each split; 0 chooses.", minimum=0)
    flags.string("expected_splits", "train,validation,test", "The splits that the table must have.")
    flags.boolean("add_wav_glob", False, "Use every file whose name starts with audio_filename.")
    add_beam_flags(flags)
    return run_command(flags, _work, argv)


def add_beam_flags(flags: Flags) -> None:
    flags.path("output_directory", None, "Where Beam writes the records.")
    flags.string("pipeline_options", "--runner=DirectRunner", "Beam's options, joined by commas.")


def check_beam_output(folder: str) -> None:
    """Refuses a local `folder` that can't be written. A URL is left to Beam."""
    if "://" not in folder:
        check_output_folder(folder, "--output_directory")


def _work(args: Args) -> None:
    if not args.output_directory:
        raise UserError("--output_directory is required. See --help.")
    check_beam_output(args.output_directory)
    rows = _checked_rows(Path(args.csv), args.expected_splits)
    wav_dir, midi_dir = (
        os.path.dirname(args.csv) if folder is None else folder
        for folder in (args.wav_dir, args.midi_dir)
    )

    start_tensorflow(args.log)  # First, because it also keeps Beam from taking over the log.
    from transcription.creation.pipelines import (
        FileSystems,
        NamedPair,
        check_file_system,
        write_pairs,
    )

    for folder in args.output_directory, wav_dir, midi_dir:
        check_file_system(folder)
    prefixes: dict[str, list[NamedPair]] = defaultdict(list)
    for row in rows:
        midi, audios = os.path.join(midi_dir, row.midi), [os.path.join(wav_dir, row.audio)]
        if args.add_wav_glob:
            found = FileSystems.match([f"{audios[0]}*"])[0].metadata_list
            audios = sorted(file.path for file in found if file.path != midi) or audios
        prefixes[FileSystems.join(args.output_directory, f"{row.split}.tfrecord")] += [
            NamedPair(f"{audio.removeprefix(wav_dir)}:{midi.removeprefix(midi_dir)}", audio, midi)
            for audio in audios
        ]
    write_pairs(prefixes, args.num_shards, args.pipeline_options.split(","))


def _checked_rows(table: Path, expected_splits: str) -> list[MetadataRow]:
    if not table.is_file():
        raise UserError(f"--csv={table} is not a file on this machine: check its name.")
    rows = read_metadata(table)
    for row in rows:
        # The split becomes a file's name.
        if not (row.audio and row.midi and re.fullmatch(r"\w[\w. -]*", row.split or "")):
            raise UserError(f"{row.place} needs both file names, and a split that is a plain word.")
    found = sorted({row.split or "" for row in rows})
    if found != sorted({split.strip().lower() for split in expected_splits.split(",")}):
        raise UserError(
            f"{table} has the splits {','.join(found)}, not {expected_splits}: "
            "correct it, or set --expected_splits."
        )
    return rows


if __name__ == "__main__":
    sys.exit(main())
