"""What a data set holds and what is wrong with it, found before a long run."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from estimator_trainer.audio.faults import collected_faults
from estimator_trainer.data.workers import map_items
from estimator_trainer.errors import UserError
from transcription.data.label_timing import MAX_OFFSET_SECS, Alignment, estimate_alignment
from transcription.sources.labels import FilePair
from transcription.sources.listing import Listing
from transcription.sources.piece import Piece, PieceRef, clean_labels, late_notes_fault

# With fewer notes than this, chance decides which shift fits best, and whether any does.
_NOTES_FOR_OFFSET, _NOTES_FOR_MISMATCH, _NOTES_FOR_DRIFT = 8, 40, 200


class PieceCheck(NamedTuple):
    """`secs` is 0 and `offset_secs` None for a preprocessed record, which has no audio."""

    name: str
    secs: float
    num_notes: int
    num_off_keyboard: int
    pitch_range: tuple[int, int] | None
    pedal_secs: float
    offset_secs: float | None
    faults: list[str]
    has_velocities: bool = True


@dataclasses.dataclass(frozen=True)
class DataCheck:
    pieces: list[PieceCheck]
    unpaired: list[str]
    unreadable: list[str]

    @property
    def problems(self) -> list[str]:
        return [
            *(f"unpaired: {name}" for name in self.unpaired),
            *(f"unreadable: {problem}" for problem in self.unreadable),
            *(fault for piece in self.pieces for fault in piece.faults),
        ]

    def summary(self) -> dict[str, str]:
        pieces = self.pieces
        secs = sum(piece.secs for piece in pieces)
        pitches = [pitch for piece in pieces for pitch in piece.pitch_range or ()]
        pedal = f"{sum(piece.pedal_secs > 0 for piece in pieces)} of {len(pieces)} pieces"
        if secs:
            pedal += f", down {sum(piece.pedal_secs for piece in pieces) / secs:.0%} of the time"
        offsets = [1000 * p.offset_secs for p in pieces if p.offset_secs is not None]
        offset = "not measured"
        if offsets:
            low, median, high = np.percentile(offsets, [0, 50, 100])
            offset = f"median {median:+.0f} ms, from {low:+.0f} to {high:+.0f}"
        return {
            "pieces": f"{len(pieces)}",
            "hours": f"{secs / 3600:.3f}",
            "notes": f"{sum(piece.num_notes for piece in pieces)}",
            "pitch range": f"{min(pitches)} to {max(pitches)}" if pitches else "none",
            "notes outside the 88 keys": f"{sum(piece.num_off_keyboard for piece in pieces)}",
            "sustain pedal": pedal,
            "labels lack": self._lacks(),
            "audio later than MIDI": offset,
            "problems": f"{len(self.problems)}",
        }

    def _lacks(self) -> str:
        """What is unlabelled, and so can't be learned. That is no fault."""
        counts = {
            "varied velocities": sum(not piece.has_velocities for piece in self.pieces),
            "the pedal": sum(not piece.pedal_secs for piece in self.pieces),
        }
        lacks = [f"{what} in {n} of {len(self.pieces)} pieces" for what, n in counts.items() if n]
        advice = ". Fine-tuning a bundled model keeps its predictions of those"
        if self.pieces and counts["the pedal"] == len(self.pieces):
            advice += (
                ". Give --warm_start_from=piano for a piano, and --warm_start_from=any for a "
                "voice or another instrument, which needs no pedal"
            )
        return " and ".join(lacks) + advice if lacks else "nothing"


def check_data(listing: Listing, *, tolerance_ms: float = 50) -> DataCheck:
    """Reads every piece to its end. A pair is misaligned if off by more than `tolerance_ms`."""
    results = list(map_items(lambda ref: _check(ref, tolerance_ms), listing.refs, "Checking"))
    return DataCheck(
        [result for result in results if isinstance(result, PieceCheck)],
        listing.unpaired_lines(),
        listing.problems + [str(result) for result in results if isinstance(result, UserError)],
    )


def _check(ref: PieceRef, tolerance_ms: float) -> PieceCheck:
    piece = ref.load()
    name = ref.name if piece.id == ref.name else f"{ref.name}, {piece.id}"
    # With no config to say so, a piece is taken for a drummer's if it has nothing else.
    drums = bool(piece.performance.is_drum.all())
    performance, changes = clean_labels(piece.performance, drums=drums)
    notes = performance.keys
    # In a mix of several parts, drums and unisons are no fault.
    is_mix = isinstance(ref, FilePair) and bool(ref.more_labels)
    faults = [f"extra notes: {name}: {change}" for change in changes if not is_mix]
    if not len(notes):
        faults.append(f"no notes: {name}")
    secs, offset_secs = 0.0, None
    if isinstance(piece, Piece):
        with collected_faults() as audio_faults:
            alignment = estimate_alignment(piece.audio, performance)
        faults += [f"bad audio: {name}: {fault}" for fault in audio_faults]
        secs = alignment.audio_secs
        offset_secs = alignment.offset_secs if len(notes) >= _NOTES_FOR_OFFSET else None
        if fault := _timing_fault(name, alignment, len(notes), tolerance_ms):
            faults.append(fault)
        if fault := late_notes_fault(performance, secs):
            faults.append(f"cut short: {name}: {fault}")
    off_keyboard = len(notes) - len(notes.on_keyboard())
    return PieceCheck(
        name,
        secs,
        len(notes),
        off_keyboard,
        (int(notes.pitches.min()), int(notes.pitches.max())) if len(notes) else None,
        float(np.diff(np.minimum(notes.pedal_secs, secs or np.inf)).sum()),
        offset_secs,
        faults,
        has_velocities=len(np.unique(notes.velocities)) > 1,
    )


def _timing_fault(name: str, found: Alignment, num_notes: int, tolerance_ms: float) -> str | None:
    if found.silent:
        return f"silent: {name}"
    first, second = found.halves_secs
    drift_ms = 0 if first is None or second is None else 1000 * abs(second - first)
    if first and second and num_notes >= _NOTES_FOR_DRIFT and drift_ms > tolerance_ms:
        return (
            f"misaligned: {name}: the offset drifts from {1000 * first:+.0f} ms in the first "
            f"half to {1000 * second:+.0f} ms in the second"
        )
    if found.offset_secs is None:
        if num_notes < _NOTES_FOR_MISMATCH and not found.misaligned:
            return None
        return f"no match: {name}: its notes fit at no offset within {MAX_OFFSET_SECS} s"
    offset_ms = 1000 * found.offset_secs
    if num_notes >= _NOTES_FOR_OFFSET and abs(offset_ms) > tolerance_ms:
        side = "later" if offset_ms > 0 else "earlier"
        return f"misaligned: {name}: the audio is {abs(offset_ms):.0f} ms {side} than the MIDI"
    return f"no match: {name}: many of its notes don't fit the audio" if found.misaligned else None
