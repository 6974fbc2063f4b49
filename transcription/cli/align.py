"""`onsets_frames_transcription_align`: scores matched to recordings or to performed MIDI."""

from __future__ import annotations

import functools
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.data.files import file_id, find_files
from estimator_trainer.errors import UserError
from estimator_trainer.writing import check_output_folder
from transcription.alignment.aligner import align_evidence
from transcription.alignment.evidence import of_midi, of_recording
from transcription.alignment.result import Alignment
from transcription.cli.batch import Writer, with_origin, work_through, write_results
from transcription.cli.model_flags import add_trained_model_flags, open_models
from transcription.inference.options import Options
from transcription.inference.output_files import (
    Destination,
    OutputFiles,
    destinations_in,
    list_recordings,
)
from transcription.midi.origin import is_result, read_origin
from transcription.midi.reader import is_midi
from transcription.sources.folders import loose_stem, pair_scores
from transcription.sources.labels import ALIGNED_TAG, MUSICXML_SUFFIXES, is_uncorrected
from transcription.sources.recordings import open_recording
from transcription.sources.scores import SCORE_SUFFIXES, read_score
from transcription.transcriber import Transcriber

_log = logging.getLogger("transcription.cli.align")


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_align",
        "Matches a score to recordings, or to performed MIDI files, note by note.\n"
        "Each gets <stem>.mid, which is the score at its times and can be trained on, and the\n"
        "tables <stem>.practice.csv and <stem>.bars.csv, which say what was played and how.",
        positional="FILE_OR_FOLDER...",
    )
    flags.path("score", None, "MusicXML or MIDI. By default, the one of each recording's name.")
    flags.path("output_dir", None, "Write here, and not <stem>.aligned.* beside each recording.")
    flags.boolean("save_html", True, "Write the practice page, <stem>.html.")
    flags.path("run_dir", None, "The run whose newest checkpoint to listen with.")
    add_trained_model_flags(flags)
    return run_command(flags, _run, argv)


def _run(args: Args) -> int:
    destinations = _destinations(args)
    recordings = [destination.recording for destination in destinations]
    read = functools.lru_cache(maxsize=2)(read_score)
    if args.score is not None:
        scores = dict.fromkeys(recordings, Path(args.score))
        read(Path(args.score))  # A bad score is one mistake, not one for each recording.
    else:
        scores = _scores_named_alike(recordings, args.positional)
    models = [] if all(map(is_midi, recordings)) else open_models(args)
    settings = [model.fingerprint() for model in models]
    files = OutputFiles(destinations, settings, other_inputs=scores.values(), kind=ALIGNED_TAG)

    def work(destination: Destination, transcriber: Transcriber | None) -> None:
        path = destination.recording
        if path not in scores:
            raise UserError(f"{path} has no score of the same name, or several: give --score.")
        score, origin = read(scores[path]), files.origin(destination)
        if transcriber is None or is_midi(path):
            evidence = of_midi(path)
        else:
            with open_recording(path) as source:
                evidence = of_recording(transcriber, source)
        alignment = align_evidence(score, evidence, str(path), origin)
        writers = _writers(alignment, path, save_html=args.save_html)
        paths = write_results(files, destination, writers)
        _log.info("%s, %s. Wrote %s.", path, alignment.summary(), paths)

    return work_through(destinations, work, models, Options(), "aligned")


def _destinations(args: Args) -> list[Destination]:
    subfolders = list_recordings(args.positional)
    for path in subfolders:
        if path.suffix.lower() in MUSICXML_SUFFIXES:
            raise UserError(f"{path} is a score: give it as --score, and name only performances.")
    if args.output_dir is None:
        return destinations_in({path: path.parent for path in subfolders}, f".{ALIGNED_TAG}")
    top = check_output_folder(args.output_dir, "--output_dir")
    return destinations_in({path: top / sub for path, sub in subfolders.items()})


def _scores_named_alike(performances: list[Path], arguments: Sequence[str]) -> dict[Path, Path]:
    """The score of each that has one of its stem, beside it or in the folders that were named."""
    paths = {x for folder in {path.parent for path in performances} for x in folder.glob("*")}
    for folder in filter(Path.is_dir, map(Path, arguments)):
        paths.update(find_files(folder, SCORE_SUFFIXES))
    stems = {loose_stem(path.stem) for path in performances}
    named = (x for x in paths if x.suffix.lower() in SCORE_SUFFIXES and loose_stem(x.stem) in stems)
    # MusicXML goes before MIDI, but an .xml file is as likely to be a camera's or a recorder's.
    scores = sorted(
        (path for path in named if not _is_ours(path)),
        key=lambda x: (x.suffix.lower() == ".xml", is_midi(x), x),
    )
    played = set(map(file_id, filter(is_midi, performances)))
    others = [path for path in scores if file_id(path) not in played]
    found = pair_scores(filter(is_midi, performances), others)
    return found | pair_scores((path for path in performances if not is_midi(path)), scores)


def _is_ours(path: Path) -> bool:
    """Our own notes would only confirm themselves, and then pass for labels."""
    if not is_midi(path):
        return is_result(path)
    origin = read_origin(path)
    return origin is not None and (bool(origin.score) or is_uncorrected(path))


def _writers(alignment: Alignment, performance: Path, *, save_html: bool) -> dict[str, Writer]:
    page = with_origin(lambda path: alignment.write_report(path, performance), alignment.origin)
    return {
        ".mid": alignment.write_midi,
        ".practice.csv": alignment.write_csv,
        ".bars.csv": alignment.write_bars_csv,
        **({".html": page} if save_html else {}),
    }


if __name__ == "__main__":
    sys.exit(main())
