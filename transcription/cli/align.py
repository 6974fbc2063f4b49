"""`onsets_frames_transcription_align`: scores matched to recordings or to performed MIDI."""

from __future__ import annotations

import contextlib
import functools
import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.data.files import file_id
from estimator_trainer.errors import UserError
from estimator_trainer.writing import check_output_folder
from transcription.alignment.aligner import align_evidence, is_midi, of_midi
from transcription.alignment.evidence import of_recording
from transcription.alignment.result import Alignment
from transcription.cli.batch import count_failures
from transcription.cli.model_flags import add_trained_model_flags, open_models
from transcription.inference.output_files import (
    Destination,
    OutputFiles,
    destinations_in,
    list_recordings,
)
from transcription.midi.origin import append_origin, read_origin
from transcription.sources.folders import loose_stem
from transcription.sources.labels import ALIGNED_TAG, is_uncorrected
from transcription.sources.recordings import open_recording
from transcription.sources.scores import SCORE_SUFFIXES, read_score
from transcription.transcriber import open_transcriber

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
        scores = _scores_beside(recordings)
    models = [] if all(map(is_midi, recordings)) else open_models(args)
    settings = [model.fingerprint() for model in models]
    files = OutputFiles(destinations, settings, other_inputs=scores.values(), tag=ALIGNED_TAG)
    writing = threading.Lock()

    def work(destination: Destination) -> None:
        path = destination.recording
        if path not in scores:
            raise UserError(f"{path} has no score of the same name beside it: give --score.")
        score, origin = read(scores[path]), files.origin(destination)
        if transcriber is None or is_midi(path):
            evidence = of_midi(path)
        else:
            with open_recording(path) as source:
                evidence = of_recording(transcriber, source)
        alignment = align_evidence(score, evidence, str(path), origin)
        writers = _writers(alignment, path, save_html=args.save_html)
        with writing:
            paths = [files.write(destination, *x) for x in writers.items()]
        _log.info("%s, %s. Wrote %s.", path, alignment.summary(), ", ".join(map(str, paths)))

    with contextlib.ExitStack() as stack, contextlib.ExitStack() as loaded:
        transcriber = loaded.enter_context(open_transcriber(models)) if models else None
        threads = transcriber.best_threads if transcriber else 1
        failures = count_failures(work, destinations, threads, stack)
    if failures:
        _log.error("%d of %d files could not be aligned.", failures, len(destinations))
    return 1 if failures else 0


def _destinations(args: Args) -> list[Destination]:
    subfolders = list_recordings(args.positional)
    if args.output_dir is None:
        return destinations_in({path: path.parent for path in subfolders}, f".{ALIGNED_TAG}")
    top = check_output_folder(args.output_dir, "--output_dir")
    return destinations_in({path: top / sub for path, sub in subfolders.items()})


def _scores_beside(recordings: Iterable[Path]) -> dict[Path, Path]:
    """The score of each recording that has one of its stem. MusicXML goes before MIDI."""

    @functools.cache
    def by_stem(folder: Path) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        paths = (x for x in folder.glob("*") if x.suffix.lower() in SCORE_SUFFIXES)
        # An .xml file is as likely to be a camera's or a recorder's.
        for path in sorted(paths, key=lambda x: (x.suffix.lower() == ".xml", is_midi(x), x)):
            found.setdefault(loose_stem(path.stem), []).append(path)
        return found

    def choices(recording: Path) -> Iterator[Path]:
        for path in by_stem(recording.parent).get(loose_stem(recording.stem), ()):
            is_ours = (origin := read_origin(path)) and (origin.score or is_uncorrected(path))
            if file_id(path) != file_id(recording) and not (is_midi(path) and is_ours):
                yield path

    return {path: score for path in recordings if (score := next(choices(path), None))}


def _writers(
    alignment: Alignment, performance: Path, *, save_html: bool
) -> dict[str, Callable[[Path], None]]:
    def write_page(path: Path) -> None:
        alignment.write_report(path, performance)
        append_origin(path, alignment.origin)

    return {
        ".mid": alignment.write_midi,
        ".practice.csv": alignment.write_csv,
        ".bars.csv": alignment.write_bars_csv,
        **({".html": write_page} if save_html else {}),
    }


if __name__ == "__main__":
    sys.exit(main())
