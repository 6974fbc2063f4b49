"""What `transcribe`, `notate` and `align` share: working through many files."""

from __future__ import annotations

import contextlib
import logging
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from estimator_trainer.cli.flags import Flags
from estimator_trainer.errors import UserError
from transcription.inference.options import Options
from transcription.inference.output_files import Destination, OutputFiles
from transcription.midi.origin import Origin, append_origin
from transcription.models.runs import Model
from transcription.transcriber import Transcriber, open_transcriber

_log = logging.getLogger(__name__)
_writing = threading.Lock()

#: Writes one result to the path that it is given.
Writer = Callable[[Path], None]


def add_recording_flags(flags: Flags) -> None:
    """The flags that `transcribe` and `notate` both have."""
    flags.boolean("mirror_folders", False, "Repeat the inputs' subfolders in --output_dir.")
    flags.string("start", None, "Where to start, in seconds or as 1:30. Notes keep their times.")
    flags.string("end", None, "Where to end.")
    flags.number("tuning", None, "The pitch of A4 in Hz, such as 415. By default it is estimated.")
    flags.boolean("monophonic", False, "Keep one note at a time, for a voice or a wind instrument.")
    flags.string("instrument", None, "The General MIDI instrument that plays it, such as violin.")


def work_through(
    destinations: Sequence[Destination],
    work: Callable[[Destination, Transcriber | None], None],
    models: Sequence[Model],
    options: Options,
    participle: str,
) -> int:
    """Does `work` on each file, and returns the command's exit status.

    A user's mistake is logged and stops no other file. That of a lone file is raised.

    Args:
        destinations: The files.
        work: Gets one of them, and the transcriber if there are `models`.
        models: As `open_models` gives them.
        options: Are refused at once if the models can't follow them.
        participle: Ends the sentence "2 of 5 files could not be".
    """

    def fails(destination: Destination) -> bool:
        try:
            work(destination, transcriber)
        except (UserError, OSError) as error:
            if len(destinations) == 1:
                raise
            _log.error("%s", error)
            return True
        return False

    # The models close before the threads are waited for, so an interrupt stops each at its next
    # chunk.
    with (
        contextlib.ExitStack() as threads,
        open_transcriber(models) if models else contextlib.nullcontext() as transcriber,
    ):
        results: Iterable[bool] = map(fails, destinations)
        if transcriber:
            transcriber.check(options)
            if min(transcriber.best_threads, len(destinations)) > 1:
                pool = ThreadPoolExecutor(transcriber.best_threads)
                threads.callback(pool.shutdown, cancel_futures=True)
                results = pool.map(fails, destinations)
        if sys.stderr.isatty():
            from tqdm import tqdm

            results = tqdm(results, total=len(destinations), unit="file", leave=False)
        failures = sum(results)
    if failures:
        _log.error("%d of %d files could not be %s.", failures, len(destinations), participle)
    return 1 if failures else 0


def write_results(
    files: OutputFiles, destination: Destination, writers: Mapping[str, Writer]
) -> str:
    """Writes a result for each extension in `writers`, and lists their paths for the log."""
    with _writing:
        return ", ".join(str(files.write(destination, *item)) for item in writers.items())


def with_origin(write: Writer, origin: Origin) -> Writer:
    """For a page, a picture or a score, whose own writer doesn't mark it as a result."""

    def write_and_mark(path: Path) -> None:
        write(path)
        append_origin(path, origin)

    return write_and_mark
