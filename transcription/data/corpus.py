"""A data set whose features are in the cache, and the order in which training visits it."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Sequence

import numpy as np

from estimator_trainer.audio.decode import AudioSource
from estimator_trainer.data.order import Order
from estimator_trainer.data.workers import map_items
from estimator_trainer.errors import UserError
from transcription.data.cache import FeatureCache
from transcription.data.featurizer import Example, Featurizer
from transcription.data.piece import Piece, PieceRef
from transcription.data.sources import list_pieces
from transcription.data.stored import Stored

__all__ = ["Corpus", "load_corpus"]

_log = logging.getLogger(__name__)
_NAMED = 50


def load_corpus(
    examples_path: str | os.PathLike[str], featurizer: Featurizer, split: str | None = "train"
) -> Corpus:
    """Lists the pieces and prepares those that aren't in the cache. Bad ones are named and left."""
    listing = list_pieces(examples_path, split)
    cache = FeatureCache(featurizer)
    cache.tidy()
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

    _warn([f"Unpaired, so not used: {path}" for path in listing.unpaired])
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
    return Corpus(featurizer, refs, pieces)


class Corpus:
    """A sequence of stored pieces, and the examples that the featurizer makes of them."""

    def __init__(
        self, featurizer: Featurizer, refs: Sequence[PieceRef], pieces: Sequence[Stored]
    ) -> None:
        self.featurizer = featurizer
        self._refs, self._pieces = refs, pieces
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

    def whole(self, index: int) -> Example:
        """A piece's evaluation example, with its true notes."""

        def make() -> Example:
            example = self.featurizer.whole(self[index])
            notes = self[index].notes() if example.notes is None else example.notes
            return example._replace(notes=notes)

        return self._healing(make)

    def excerpt(
        self, position: int, *, seed: int, worker: int = 0, in_order: bool = False
    ) -> tuple[Stored, Example]:
        """The training example at `position` in an endless series that the arguments decide."""
        order = Order(len(self._visits), seed=seed, worker=worker, shuffle=not in_order)
        stored = self[self._visits[order[position]]]

        def make() -> Example:
            rng = order.rng(position)
            return self.featurizer.excerpt(stored, rng, lambda: self.draw(rng))

        return stored, self._healing(make)

    def _healing(self, make: Callable[[], Example]) -> Example:
        """Carries on if the cache is cleared during a run."""
        try:
            return make()
        except OSError as error:
            _log.warning("Preparing features again: %s", error)
        cache = FeatureCache(self.featurizer)
        results = map_items(cache.get, self._refs, "Preparing features")
        for old, new in zip(self._pieces, results, strict=True):
            if isinstance(new, UserError) or new.path != old.path:
                raise UserError(f"{old.id} has changed or gone since the start: start again.")
        return make()


def _warn(lines: Sequence[str]) -> None:
    for line in lines[:_NAMED]:
        _log.warning("%s", line)
    if len(lines) > _NAMED:
        _log.warning("... and %d more like that. The data check lists all.", len(lines) - _NAMED)
