"""New pieces made by playing one record from each of several sources at once."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from estimator_trainer.audio.decode import wav_bytes
from estimator_trainer.errors import UserError
from transcription.creation.parts import new_record, padded_samples
from transcription.midi.note_sequences import mark_unlabelled, note_seq, unlabelled_in
from transcription.models.onsets_frames.spectra import to_int16
from transcription.sources.records import RawRecord

_TRIES_PER_MIX = 100


def choose_mixes(sources: Sequence[Sequence[str]], count: int) -> list[tuple[str, ...]]:
    """`count` different mixes of ids, or as many as there are, which use every id at least once."""
    pools = [sorted(set(source)) for source in sources]
    if not all(pools):
        raise UserError("A source of the mix has no usable records: check its path.")
    rng = np.random.default_rng(0)
    mixes: dict[tuple[str, ...], None] = {}
    used: set[str] = set()

    def add(ids: list[str]) -> None:
        if len(set(ids)) == len(ids):  # Sources may share records, and none is mixed with itself.
            mixes[tuple(sorted(ids))] = None
            used.update(ids)

    def drawn() -> list[str]:
        return [pool[rng.integers(len(pool))] for pool in pools]

    shuffled = [rng.permutation(pool).tolist() for pool in pools]
    for index in range(max(map(len, pools))):
        add([pool[index % len(pool)] for pool in shuffled])
    for source, pool in enumerate(pools):
        for id in pool:
            for _ in range(_TRIES_PER_MIX):
                if id in used:
                    break
                ids = drawn()
                add([*ids[:source], id, *ids[source + 1 :]])
    if len(mixes) > count:
        raise UserError(f"num_mixes={count} can't use every record: raise it to {len(mixes)}.")
    count = min(count, math.prod(map(len, pools)))
    for _ in range(_TRIES_PER_MIX * count):
        if len(mixes) == count:
            break
        add(drawn())
    return list(mixes)


def mix(records: Sequence[RawRecord], sample_rate: int) -> RawRecord:
    """The records at equal peaks and top velocities, the shorter ones repeated to the longest."""
    stems = [padded_samples(record, sample_rate) for record in records]
    count = max(map(len, stems))
    end_secs = count / sample_rate
    mixed = note_seq().NoteSequence(
        id="::".join(["mixed", *(record.sequence.id or record.id for record in records)]),
        filename="::".join(["mixed", *(record.sequence.filename for record in records)]),
        ticks_per_quarter=note_seq().STANDARD_PPQ,
    )
    for record, stem in zip(records, stems, strict=True):
        notes = note_seq().apply_sustain_control_changes(record.sequence).notes
        loudest = max([1, *(note.velocity for note in notes)])
        repeat_starts = range(0, count, len(stem)) if len(stem) else [0]
        regions = unlabelled_in(record.sequence, record.id)
        for start in repeat_starts if len(regions) else ():
            mark_unlabelled(mixed, regions, -start / sample_rate, end_secs - start / sample_rate)
        for start, note in itertools.product(repeat_starts, notes):
            if note.start_time + start / sample_rate < end_secs:
                added = mixed.notes.add()
                added.CopyFrom(note)
                added.start_time += start / sample_rate
                added.end_time = min(note.end_time + start / sample_rate, end_secs)
                added.velocity = note.velocity * 127 // loudest
                mixed.total_time = max(mixed.total_time, added.end_time)
    samples = np.mean([np.resize(stem, count) for stem in stems], axis=0)
    samples /= np.abs(samples).max(initial=0) or 1
    return new_record(mixed.id, wav_bytes(to_int16(samples), sample_rate), mixed)
