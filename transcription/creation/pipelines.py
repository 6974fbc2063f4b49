"""The Apache Beam jobs. Files go through Beam's file systems, so they may be in a bucket."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from estimator_trainer.data.patterns import expand_pattern, shard_names
from estimator_trainer.data.tfrecord import MAX_RECORD_BYTES, framed, read_record, record_offsets
from estimator_trainer.errors import UserError, import_extra
from transcription.creation.mixes import choose_mixes, mix
from transcription.creation.parts import (
    Cutting,
    Preprocessor,
    labels_sequence,
    new_record,
    wav_contents,
    with_sustain,
)
from transcription.creation.plans import Plan
from transcription.sources.note_tables import MAX_TABLE_MEGABYTES
from transcription.sources.records import RawRecord, parse_record

try:
    beam = import_extra("apache_beam", "beam")
    FileSystems = import_extra("apache_beam.io.filesystems", "beam").FileSystems
except UserError as error:
    raise UserError(
        f"{error} Training needs no records, and can read the folder or the CSV file as it is."
    ) from None

_log = logging.getLogger(__name__)
_PAIRS_PER_SHARD = 100


class NamedPair(NamedTuple):
    """A record's id, and the files to make it of, on any of Beam's file systems."""

    id: str
    audio: str
    midi: str


class Step(NamedTuple):
    """A data set, the files of each of its sources, and what becomes of each piece."""

    plan: Plan
    files: Sequence[Sequence[str]]
    cutting: Cutting
    preprocessor: Preprocessor | None


def write_pairs(
    prefixes: dict[str, list[NamedPair]], num_shards: int, options: Sequence[str]
) -> None:
    """Writes each list of pairs as whole pieces, in shards named after its prefix."""
    shards = []
    for prefix, pairs in prefixes.items():
        count = num_shards or len(pairs) // _PAIRS_PER_SHARD + 1
        # Pairs are dealt before they are read: Beam's own sharding would hold all of the audio.
        names = shard_names(f"{prefix}@{count}")
        for old in FileSystems.match([f"{prefix}-*-of-*"])[0].metadata_list:
            if not old.path.endswith(f"-of-{count:05}"):  # A glob would find its pieces twice.
                raise UserError(f"{old.path} is of another set of shards: name a new folder.")
        shards += [(name, pairs[index::count]) for index, name in enumerate(names)]
    with _pipeline(options) as pipeline:
        pipeline | beam.Create(shards) | beam.MapTuple(_write_shard)


def write_datasets(steps: Sequence[Step], output_dir: str, options: Sequence[str]) -> None:
    """Writes `<name>.tfrecord-*` for each step."""
    with _pipeline(options) as pipeline:
        for step in steps:
            name = step.plan.name
            sources = [
                pipeline
                | f"list {name} {index}" >> beam.Create(files)
                | f"read {name} {index}" >> beam.FlatMap(_records)
                for index, files in enumerate(step.files)
            ]
            records = _mixed(pipeline, sources, step) if step.plan.num_mixes else sources[0]
            records = records | f"cut {name}" >> beam.FlatMap(_cut, step)
            prefix = FileSystems.join(output_dir, f"{name}.tfrecord")
            records | f"write {name}" >> beam.io.WriteToTFRecord(prefix)


def record_files(pattern: str) -> list[str]:
    """The files of a comma list of names, globs and `name@N`, less those that are empty."""
    files = []
    for part in pattern.split(","):
        check_file_system(part)
        if "://" in part:
            matches = FileSystems.match(shard_names(part) or [part])
            if not all(match.metadata_list for match in matches):
                raise UserError(f"{part} matches nothing or lacks a shard: check its name.")
            files += [f.path for match in matches for f in match.metadata_list if f.size_in_bytes]
        else:
            paths = expand_pattern(part, "its name")
            files += [str(path) for path in paths if path.stat().st_size]
    if not files:
        raise UserError(f"{pattern} is empty: create the records again.")
    return files


def check_file_system(path: str) -> None:
    """Refuses a URL for which Beam has no client."""
    try:
        FileSystems.get_filesystem(path)
        if path.startswith("gs://"):
            importlib.import_module("google.cloud.storage")
    except (ValueError, ImportError):
        raise UserError(
            f"Beam has no client for {path}: use files on this machine (for create_dataset, give "
            "their folder as --dataset_config), or for gs:// pip install 'apache-beam[gcp]'."
        ) from None


@contextlib.contextmanager
def _pipeline(options: Sequence[str]) -> Iterator[Any]:
    parsed = beam.options.pipeline_options.PipelineOptions(list(options))
    standard = parsed.view_as(beam.options.pipeline_options.StandardOptions)
    if (standard.runner or "direct").lower().removesuffix("runner") == "direct":
        # Beam's DirectRunner first tries to download a runner; this is the one that it falls to.
        standard.runner = "FnApiRunner"
    try:
        pipeline = beam.Pipeline(options=parsed)
    except ValueError as error:
        raise UserError(f"--pipeline_options: {error}") from None
    yield pipeline
    try:
        result = pipeline.run()
        result.wait_until_finish()
    except (UserError, OSError, RuntimeError) as error:
        # Beam passes an `OSError`, such as a full disk, on as the text of a `RuntimeError`.
        if isinstance(error, RuntimeError) and "[Errno " not in str(error):
            raise
        raise UserError(re.sub(r"^\w+Error: | \[while running .*", "", str(error))) from None
    counts: dict[str, int] = defaultdict(int)
    for counter in result.metrics().query()["counters"]:
        if counter.key.metric.namespace == __name__:
            counts[counter.key.metric.name] += counter.result
    if counts["skipped"] and not counts["records"]:
        raise UserError(f"All {counts['skipped']} pieces were skipped, for the reasons above.")
    _log.info("Wrote %d records; %d pieces skipped.", counts["records"], counts["skipped"])


def _count(name: str) -> None:
    beam.metrics.Metrics.counter(__name__, name).inc()


@contextlib.contextmanager
def _skipping_bad_pieces() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        _log.warning("Skipped: %s", error)
        _count("skipped")


@contextlib.contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    try:
        with FileSystems.open(path, compression_type="uncompressed") as file:
            yield file
    except OSError:
        raise UserError(f"{path} is missing or can't be read.") from None


def _read(path: str, limit: int) -> bytes:
    with _opened(path) as file:
        file.seek(0, os.SEEK_END)
        if file.tell() > limit:
            raise UserError(f"{path} is over the limit of {limit >> 20} MB: split it.")
        file.seek(0)
        return file.read()


def _records(path: str) -> Iterator[bytes]:
    """Beam's own reader would end the job at one damaged record."""
    with _skipping_bad_pieces(), _opened(path) as file:
        for offset in record_offsets(file, path):
            with _skipping_bad_pieces():
                yield read_record(file, path, offset)


def _write_shard(name: str, pairs: Sequence[NamedPair]) -> None:
    folder, base = FileSystems.split(name)
    partial = FileSystems.join(folder, f".{base}.partial")
    with FileSystems.create(partial) as file:
        for pair in pairs:
            with _skipping_bad_pieces():
                sequence = labels_sequence(pair.midi, _read(pair.midi, MAX_TABLE_MEGABYTES << 20))
                sequence.id, sequence.filename = pair.id, pair.midi
                audio = wav_contents(_read(pair.audio, MAX_RECORD_BYTES), pair.audio)
                file.write(framed(with_sustain(new_record(pair.id, audio, sequence)).serialize()))
                _count("records")
    FileSystems.rename([partial], [name])


def _raw(data: bytes, step: Step) -> RawRecord:
    name = f"A record of {' or '.join(step.plan.paths)}"
    record = parse_record(name, data)
    if not isinstance(record, RawRecord):
        raise UserError(f"{name} is preprocessed already: give raw records.")
    return record


def _cut(data: bytes, step: Step) -> Iterator[bytes]:
    with _skipping_bad_pieces():
        record = _raw(data, step)
        record = new_record(record.id, record.audio, record.sequence)
        for part in map(with_sustain, step.cutting(record)):
            for serialized in step.preprocessor(part) if step.preprocessor else [part.serialize()]:
                _count("records")
                yield serialized


def _mixed(pipeline: Any, sources: Sequence[Any], step: Step) -> Any:
    name = step.plan.name
    keyed = [
        source | f"key {name} {index}" >> beam.Map(lambda r: (hashlib.sha256(r).hexdigest(), r))
        for index, source in enumerate(sources)
    ]
    ids = [beam.pvalue.AsList(k | f"ids {name} {i}" >> beam.Keys()) for i, k in enumerate(keyed)]
    uses = (
        pipeline
        | f"count {name}" >> beam.Create([step.plan.num_mixes])
        | f"choose {name}" >> beam.FlatMap(_uses, *ids)
    )
    return (
        (uses, keyed | f"pool {name}" >> beam.Flatten())
        | f"join {name}" >> beam.CoGroupByKey()
        | f"deal {name}" >> beam.FlatMapTuple(_deal)
        | f"gather {name}" >> beam.GroupByKey()
        | f"mix {name}" >> beam.FlatMap(_mix, step)
    )


def _uses(count: int, *sources: list[str]) -> Iterator[tuple[str, int]]:
    """(a record's id, a mix that it is in)."""
    for number, ids in enumerate(choose_mixes(sources, count)):
        yield from ((id, number) for id in ids)


def _deal(_: str, joined: Any) -> Iterator[tuple[int, bytes]]:
    numbers, copies = joined
    return ((number, next(iter(copies))) for number in numbers)


def _mix(group: tuple[int, Iterable[bytes]], step: Step) -> Iterator[bytes]:
    with _skipping_bad_pieces():
        stems = sorted((_raw(data, step) for data in group[1]), key=lambda record: record.id)
        yield mix(stems, step.cutting.sample_rate).serialize()
