"""A data set whose features are in the cache, and the order in which training visits it."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from estimator_trainer.audio.decode import AudioSource
from estimator_trainer.data.order import Order
from estimator_trainer.data.workers import map_items
from estimator_trainer.errors import UserError
from transcription.data.cache import FeatureCache
from transcription.data.featurizer import Featurizer, LabelledFrames
from transcription.data.rows import DamageError
from transcription.data.stored import Stored
from transcription.sources.labels import FilePair
from transcription.sources.listing import list_pieces
from transcription.sources.piece import Piece, PieceRef

_log = logging.getLogger(__name__)
_MOST_NAMED = 50
_MOST_REPAIRS = 3
_MOST_NAMED_IN_ERROR = 5
# Records are short and many, and a user can't take one out, so we leave a few out.
_TOLERATED_SHARE_OF_RECORDS = 0.1


def load_corpus(
    examples_path: str | os.PathLike[str],
    featurizer: Featurizer,
    split: str | None = "train",
    *,
    check_alignment: bool = False,
) -> CachedCorpus:
    """Lists the pieces and prepares those that aren't in the cache. Bad ones are named and left.

    With `check_alignment`, labels that are misaligned with their audio are a `UserError`,
    but for a few records, which are left too.
    """
    listing = list_pieces(examples_path, split)
    cache = FeatureCache(featurizer)
    if check_alignment:
        misaligned = _misaligned_records(cache, listing.refs)
        listing.refs = [ref for ref in listing.refs if ref not in misaligned]
        listing.problems += misaligned.values()
    refs, pieces, problems = [], [], listing.problems
    results = map_items(cache.get, listing.refs, "Preparing features")
    for ref, result in zip(listing.refs, results, strict=True):
        if isinstance(result, UserError):
            problems.append(str(result))
        else:
            refs.append(ref)
            pieces.append(result)
    if not pieces:
        raise UserError(f"No piece in {os.fspath(examples_path)} can be used. {problems[-1]}")
    cache.trim(in_use=pieces)

    _warn([f"{piece.id}: {warning}" for piece in pieces for warning in piece.warnings])
    if not any(piece.has_notes for piece in pieces):
        raise UserError(
            f"The labels in {os.fspath(examples_path)} have no notes on the 88 keys: check them."
        )
    _warn([f"{piece.id} has labels with no notes." for piece in pieces if not piece.has_notes])
    _warn([f"Unpaired, so not used: {line}" for line in listing.unpaired_lines()])
    _warn([f"Skipped: {problem}" for problem in problems])
    _warn(
        [
            f"{piece.id}: {piece.num_off_keyboard} notes outside the 88 keys are ignored."
            for piece in pieces
            if piece.num_off_keyboard
        ]
    )
    _log.log(
        logging.WARNING if problems else logging.INFO,
        "%s: %d pieces, %.1f minutes; %d skipped, %d unpaired.",
        os.fspath(examples_path),
        len(pieces),
        sum(piece.secs for piece in pieces) / 60,
        len(problems),
        len(listing.unpaired),
    )
    return CachedCorpus(featurizer, refs, pieces)


class CachedCorpus:
    """A sequence of stored pieces, and the examples that the featurizer makes of them."""

    def __init__(
        self, featurizer: Featurizer, refs: Sequence[PieceRef], pieces: Sequence[Stored]
    ) -> None:
        self.featurizer = featurizer
        self._refs, self._pieces = refs, list(pieces)
        # An epoch visits each piece as often as excerpts fit into it, so all audio counts alike.
        excerpt_secs = featurizer.excerpt_secs or np.inf
        visits = [max(1, round(piece.secs / excerpt_secs)) for piece in pieces]
        self._visits = np.repeat(np.arange(len(pieces), dtype=np.int32), visits)

    def __len__(self) -> int:
        return len(self._pieces)

    def __getitem__(self, index: int) -> Stored:
        return self._pieces[index]

    def audio(self, index: int) -> AudioSource | None:
        """A piece's recording, unless it came preprocessed."""
        piece = self._refs[index].load()
        return piece.audio if isinstance(piece, Piece) else None

    def draw(self, rng: np.random.Generator) -> Stored:
        """A piece, with a chance in proportion to its length."""
        return self[self._visits[rng.integers(len(self._visits))]]

    def whole(self, index: int) -> LabelledFrames:
        """A piece's evaluation example, with its true notes."""

        def make() -> LabelledFrames:
            example = self.featurizer.whole(self[index])
            notes = self[index].notes() if example.notes is None else example.notes
            return example._replace(notes=notes)

        return self._repairing_cache(make)

    def excerpt(
        self, position: int, *, seed: int, worker: int = 0, in_order: bool = False
    ) -> tuple[Stored, LabelledFrames]:
        """The training example at `position` in an endless series that the arguments decide."""
        order = Order(len(self._visits), seed=seed, worker=worker, shuffle=not in_order)
        index = self._visits[order[position]]

        def make() -> LabelledFrames:
            rng = order.rng(position)
            return self.featurizer.excerpt(self[index], rng, lambda: self.draw(rng))

        return self[index], self._repairing_cache(make)

    def _repairing_cache(self, make: Callable[[], LabelledFrames]) -> LabelledFrames:
        """Carries on if files of the cache are damaged or removed during a run."""
        failures: Counter[Path] = Counter()
        while True:
            try:
                return make()
            except (DamageError, FileNotFoundError) as error:
                path = error.path if isinstance(error, DamageError) else Path(error.filename)
                failures[path] += 1
                if failures[path] > _MOST_REPAIRS:
                    raise
                _log.warning("Preparing features again: %s", error)
                path.unlink(missing_ok=True)
                self._prepare_missing()

    def _prepare_missing(self) -> None:
        cache = FeatureCache(self.featurizer)
        for index, new in enumerate(map_items(cache.get, self._refs, "Preparing features")):
            old = self._pieces[index]
            if isinstance(new, UserError) or new.file.path != old.file.path:
                raise UserError(f"{old.id} has changed or gone since the start: start again.")
            self._pieces[index] = new


def _misaligned_records(cache: FeatureCache, refs: Sequence[PieceRef]) -> dict[PieceRef, str]:
    """A line for each record to leave out. Misaligned files, or many records, are refused."""
    verdicts = map_items(cache.misalignment, refs, "Checking alignment")
    # A piece that can't be read is reported when its features are prepared.
    wrong = [(r, v) for r, v in zip(refs, verdicts, strict=True) if v and isinstance(v, str)]
    lines = [f"{ref.name} ({verdict})" for ref, verdict in wrong]
    has_files = any(isinstance(ref, FilePair) for ref, _ in wrong)
    if has_files or len(wrong) > _TOLERATED_SHARE_OF_RECORDS * len(refs):
        more = ", and more that the data check lists" * (len(lines) > _MOST_NAMED_IN_ERROR)
        raise UserError(
            f"In {len(wrong)} of {len(refs)} pieces the labels are misaligned with the audio: "
            f"{', '.join(lines[:_MOST_NAMED_IN_ERROR])}{more}. If they are scores, run "
            "scripts/align.sh on their folder first. Otherwise correct or remove them, or give "
            "--allow_misaligned_labels to train on them anyway."
        )
    return {ref: f"{ref.name} is misaligned: {verdict}." for ref, verdict in wrong}


def _warn(lines: Sequence[str]) -> None:
    for line in lines[:_MOST_NAMED]:
        _log.warning("%s", line)
    if len(lines) > _MOST_NAMED:
        _log.warning(
            "... and %d more like that. The data check lists all.", len(lines) - _MOST_NAMED
        )
