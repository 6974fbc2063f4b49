"""Where each recording's results go, so that no label, correction or other result is lost."""

from __future__ import annotations

import contextlib
import functools
import itertools
import logging
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from estimator_trainer.audio.sources import AUDIO_SUFFIXES
from estimator_trainer.data.files import file_id, find_files
from estimator_trainer.errors import UserError
from estimator_trainer.storage import locked
from estimator_trainer.writing import atomic_write
from transcription.midi.origin import Origin, Recording, is_result, read_origin
from transcription.midi.reader import MIDI_SUFFIXES

_log = logging.getLogger(__name__)
_EXTENSIONS = (".mid", ".notes.csv", ".png", ".html", ".musicxml")
_TAG = "transcribed"
_LOCK_TRIES, _LOCK_PAUSE_SECS = 250, 0.02


class Destination(NamedTuple):
    """A recording's results are `folder/<stem><extension>`."""

    recording: Path
    folder: Path
    stem: str

    def path(self, extension: str) -> Path:
        return self.folder / f"{self.stem}{extension}"


def list_recordings(
    arguments: Sequence[str], suffixes: Collection[str] = AUDIO_SUFFIXES
) -> dict[Path, Path]:
    """The files named, and the recordings at any depth in the folders named, each once.

    Each comes with its subfolder: its folder's path from the folder that was named.
    """
    if not arguments:
        raise UserError("Name at least one audio file or folder. See --help.")
    if "" in arguments:  # From an unset shell variable. It would mean the working directory.
        raise UserError("An argument is empty. Name an audio file or a folder.")
    found: dict[str, tuple[Path, Path]] = {}
    for path in map(Path, arguments):
        top, files = (path, find_files(path, suffixes)) if path.is_dir() else (path.parent, [path])
        if not files:
            raise UserError(f"{path} holds no audio files ({', '.join(sorted(suffixes))}).")
        for file in files:
            found.setdefault(Recording(file).real_path, (file, file.parent.relative_to(top)))
    if not any(file.exists() for file, _ in found.values()):
        raise UserError(f"{arguments[0]} does not exist. Check the path.")
    return dict(found.values())


def destinations_in(folders: Mapping[Path, Path], suffix: str = "") -> list[Destination]:
    """A destination of its own for each recording, given the folder that its results go to.

    A recording that has results there keeps their stem. Any other gets its own stem and `suffix`,
    with its extension or its folder's name added if another recording has or wants that stem.
    """
    groups = defaultdict(list)
    for recording, folder in folders.items():
        groups[folder].append(recording)
    stems: dict[Path, str] = {}
    for folder, recordings in groups.items():
        stems |= _stems_in(folder, recordings, suffix)
    return [Destination(path, folder, stems[path] + suffix) for path, folder in folders.items()]


class OutputFiles:
    """The results of one command.

    Args:
        destinations: Those of all its recordings.
        settings: As JSON values, all that decides a result's content besides its recording.
        other_inputs: Files that the command reads besides the recordings. No input is replaced,
            even if it is an unedited result.
        kind: The results' `Origin.kind`. They replace only their own kind. Where a file that must
            stay has a result's name, that gets this word, or `transcribed`, before its extension.
    """

    def __init__(
        self,
        destinations: Sequence[Destination],
        settings: object,
        *,
        other_inputs: Iterable[Path] = (),
        kind: str = "",
    ) -> None:
        self._settings, self._kind, self._tag = settings, kind, kind or _TAG
        inputs = [*(destination.recording for destination in destinations), *other_inputs]
        self._inputs = set(map(file_id, inputs)) - {None}
        self._planned = {str(destination.path("")).casefold() for destination in destinations}
        self._recording = functools.cache(Recording)

    def origin(self, destination: Destination) -> Origin:
        """What the results must carry."""
        recording = self._recording(destination.recording)
        return recording.origin(self._settings)._replace(kind=self._kind)

    def is_done(self, destination: Destination, extension: str) -> bool:
        """Whether this result is there, edited or not, from this recording and these settings."""
        recording, output = self._recording(destination.recording), destination.path(extension)
        origins = _origins(destination.folder, destination.stem, extension, self._tag).values()
        return any(recording.would_repeat(origin, self._settings, output) for origin in origins)

    def write(self, destination: Destination, extension: str, make: Callable[[Path], None]) -> Path:
        """Has `make` write a file, and returns where it was put."""
        recording, wanted = self._recording(destination.recording), destination.path(extension)
        tags = _tags(self._tag)
        tags = (x for x in tags if str(destination.path(x)).casefold() not in self._planned)
        paths = itertools.chain([wanted], (destination.path(tag + extension) for tag in tags))
        with tempfile.TemporaryDirectory() as scratch:
            made = Path(scratch, f"output{extension}")
            make(made)
            with _exclusive(destination.folder):
                others = (path for path in paths if file_id(path) not in self._inputs)
                path = next(path for path in others if _is_free(path, recording, self._kind))
                with made.open("rb") as source, atomic_write(path) as file:
                    shutil.copyfileobj(source, file)
        if path != wanted:
            _log.warning(
                "%s would take the place of a file that is not this command's unedited result for "
                "%s. That file stays, and the new result is %s.",
                wanted,
                destination.recording.name,
                path.name,
            )
        return path


def _stems_in(folder: Path, files: Sequence[Path], suffix: str) -> dict[Path, str]:
    recordings = {file: Recording(file) for file in files}
    stems: dict[Path, str] = {}
    taken: set[str] = set()  # Some file systems ignore letter case.
    inputs = set(map(file_id, files))

    @functools.cache
    def origins(stem: str, extension: str = ".mid") -> list[Origin]:
        found = _origins(folder, stem + suffix, extension, _TAG).items()
        return [origin for path, origin in found if origin.path and file_id(path) not in inputs]

    def earlier(file: Path, is_own: Callable[[Origin], bool]) -> Iterator[str]:
        used = [file.stem, file.name, *itertools.takewhile(origins, _long_stems(file))]
        return (stem for stem in used if any(map(is_own, origins(stem))))

    def unclaimed(file: Path, choices: Iterable[str]) -> Iterator[str]:
        for stem in choices:
            found = (origin for extension in _EXTENSIONS for origin in origins(stem, extension))
            if stem.casefold() not in taken and all(map(recordings[file].is_source_of, found)):
                yield stem

    def assign(file: Path, choices: Iterator[str]) -> None:
        if stem := next(choices, None):
            stems[file] = stem
            taken.add(stem.casefold())

    def remaining() -> list[Path]:
        return [file for file in files if file not in stems]

    # By path first, so that a copy of a recording doesn't take the original's results. Two share a
    # stem only if their commands ran at once, and then the later one's results have a tag.
    for file in files:
        assign(file, earlier(file, recordings[file].has_path_of))
    for file in remaining():
        assign(file, unclaimed(file, earlier(file, recordings[file].is_source_of)))
    stem_counts = Counter(file.stem.casefold() for file in files)
    name_counts = Counter(file.name.casefold() for file in files)
    for file in remaining():
        if stem_counts[file.stem.casefold()] == 1:
            assign(file, unclaimed(file, [file.stem]))
    for file in remaining():
        differs = name_counts[file.name.casefold()] == 1 < stem_counts[file.stem.casefold()]
        choices = itertools.chain([file.name] if differs else [], _long_stems(file))
        assign(file, unclaimed(file, choices))
        _log.warning(
            "%s shares its name with another recording: it goes to %s.*",
            file,
            folder / (stems[file] + suffix),
        )
    return stems


def _long_stems(recording: Path) -> Iterator[str]:
    stem = f"{recording.absolute().parent.name}_{recording.stem}"
    yield stem
    yield from (f"{stem}_{number}" for number in itertools.count(2))


def _tags(tag: str) -> Iterator[str]:
    """What is added to a stem where a file that must stay has the name."""
    yield f".{tag}"
    yield from (f".{tag}{number}" for number in itertools.count(2))


def _origins(folder: Path, stem: str, extension: str, tag: str) -> dict[Path, Origin]:
    """Those of the results that have this stem, with or without a tag."""
    tagged = itertools.takewhile(Path.exists, (folder / (stem + x + extension) for x in _tags(tag)))
    return {x: origin for x in [folder / (stem + extension), *tagged] if (origin := read_origin(x))}


def _is_free(path: Path, recording: Recording, kind: str) -> bool:
    """Whether writing there loses nothing, and puts no second MIDI file beside a label."""
    if path.is_file():
        origin = read_origin(path)
        is_own = origin is not None and origin.kind == kind and recording.is_source_of(origin)
        return path.stat().st_size == 0 or (is_own and is_result(path))
    if path.is_dir():
        return False
    if path.suffix not in MIDI_SUFFIXES:
        return True
    spellings = [spelling for suffix in MIDI_SUFFIXES for spelling in (suffix, suffix.upper())]
    return all(map(is_result, filter(Path.is_file, map(path.with_suffix, spellings))))


@contextlib.contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    """Keeps two commands from choosing one free name. A trainer's lock isn't waited out."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        for _ in range(_LOCK_TRIES):
            with contextlib.suppress(BlockingIOError):
                stack.enter_context(locked(folder))
                break
            time.sleep(_LOCK_PAUSE_SECS)
        yield
