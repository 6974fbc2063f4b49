"""How well and how quickly scores are aligned, beside parangonar and synctoolbox.

    scripts/run.sh python scripts/benchmarks/alignment.py DATA MEASURE... [--split=validation]
        [--peers=ENV/bin/python] [--every=1] [--font=SF2] [--folder=D]

midi      Performances in DATA/notation/SPLIT, against MIDI scores written from their positions.
audio     DATA/real/{mozart,webcam,quartet}, against their labels made into scores.
labels    The same for DATA/maps/train, by the command. `--folder` then holds data to train on.
mistakes  Performances with planted mistakes, rendered with `--font` in a room.
pieces    Whether a performance is refused for the scores of other pieces.
hour      The CPU time and memory of the two commands, on an hour of DATA/maps/train.

ENV is made by `python -m venv ENV && ENV/bin/pip install parangonar synctoolbox tqdm`.
`--every=N` takes every Nth piece. Each result is a line of JSON.
"""

import argparse
import dataclasses
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
from measuring import cost_of, show

import transcription
from estimator_trainer.audio.decode import AUDIO_SUFFIXES, read_audio
from estimator_trainer.data.files import find_files
from estimator_trainer.errors import UserError
from transcription.metrics import match_notes
from transcription.midi.reader import MidiFile
from transcription.midi.writer import midi_bytes, write_midi
from transcription.notation.pieces import read_pieces
from transcription.notes import Notes
from transcription.sources.labels import read_labels
from transcription.sources.scores import read_score

RATE = 16_000
# Onsets this close to a chord's first are struck with it in a score. An ensemble is less together.
CHORD_SECS = {"real/mozart": 0.05, "real/webcam": 0.05, "real/quartet": 0.1}
LEFT_OUT_SHARE, PLANTED_SHARE, RENDERED_SECS = 0.03, 0.03, 40


def seeded(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


def written(onsets, offsets, pitches, path):
    """These notes as a score's file, and for each its index in the score that is read back."""
    path.unlink(missing_ok=True)
    write_midi(path, Notes(onsets, offsets, pitches, np.full(len(pitches), 64)))
    score = read_score(path)
    keys = score.notes.pitches * 1e5 + score.notes.secs
    order = np.argsort(keys)
    at = np.searchsorted(keys[order], pitches * 1e5 + onsets - 0.003)
    return score, order[at.clip(0, len(keys) - 1)]


def as_score(notes, rng, chord_secs=0.05):
    """The indices of the notes that are kept, and their onsets and offsets in a score."""
    onsets = notes.onset_secs.copy()
    for at in range(1, len(onsets)):
        if onsets[at] - onsets[at - 1] < chord_secs:
            onsets[at] = onsets[at - 1]
    # The tempo is up to a third off, and drifts by 15% every 5 s.
    grid = np.arange(0, notes.offset_secs.max() + 10, 0.1)
    drift = np.interp(grid, grid[::50], rng.normal(0, 0.15, len(grid[::50])))
    clock = np.cumsum(0.1 * np.exp(drift + rng.uniform(-0.3, 0.3)))
    kept = np.flatnonzero(rng.random(len(notes)) >= LEFT_OUT_SHARE)
    starts, ends = (np.interp(x[kept], grid, clock) for x in (onsets, notes.offset_secs))
    return kept, starts - starts[0], ends - starts[0]


def performances(args):
    """(piece, what was played, which of its notes have a position)."""
    pieces = (x for x in read_pieces(args.data / "notation" / args.split) if x.is_performed)
    for piece in itertools.islice(pieces, 0, None, args.every):
        yield piece, piece.performance(), np.flatnonzero(np.isfinite(piece.notes["position"]))


def score_of(piece, which, path):
    """At 120 quarter notes a minute. A grace note is a 64th note before its position."""
    positions, values = (piece.notes[x][which] for x in ("position", "value"))
    starts = positions - np.floor(positions.min()) + 1 - (values == 0) / 16
    lengths = np.maximum(np.nan_to_num(values, nan=0.25), 1 / 16)
    pitches = piece.notes["pitch"][which].astype(np.int64)
    return written(starts / 2, (starts + lengths) / 2, pitches, path)


def by_peer(args, name, jobs):
    program = Path(__file__).with_name("alignment_peers.py")
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    run = {"input": json.dumps(jobs), "text": True, "check": True, "env": environment}
    done = subprocess.run([args.peers, program, name], stdout=subprocess.PIPE, **run)
    return json.loads(done.stdout.splitlines()[-1])


def f1(found, true):
    return 2 * len(found & true) / (len(found) + len(true))


def midi(args, scratch):
    rows, jobs, truths = [], [], []
    for piece, played, which in performances(args):
        score, indices = score_of(piece, which, scratch / "score.mid")
        strikes = list(zip(played.onset_secs.tolist(), played.pitches.tolist(), strict=True))
        true = {(index, strikes[at]) for index, at in zip(indices.tolist(), which, strict=True)}
        start = time.process_time()
        notes = transcription.align(score, played).notes
        secs = time.process_time() - start
        found = {
            (x.index_in_score, (x.onset_secs, x.pitch)) for x in notes if x.verdict == "played"
        }
        rows.append((piece.source, "ours", f1(found, true), secs))
        is_grace = np.isin(
            np.arange(len(score.notes.secs)), indices[piece.notes["value"][which] == 0]
        )
        lengths = (score.notes.end_positions - score.notes.positions) * ~is_grace
        columns = score.notes.positions + is_grace / 16, lengths, score.notes.pitches
        heard = played.onset_secs, played.offset_secs, played.pitches, played.velocities
        jobs.append([np.transpose(columns).tolist(), np.transpose(heard).tolist()])
        truths.append((piece.source, strikes, true))
    if args.peers:
        results = by_peer(args, "parangonar", jobs)
        for (source, strikes, true), (pairs, secs) in zip(truths, results, strict=True):
            rows.append((source, "parangonar", f1({(a, strikes[b]) for a, b in pairs}, true), secs))
    for source, system in sorted({(x, row[1]) for row in rows for x in (row[0], "all")}):
        f1s, secs = np.transpose(
            [x[2:] for x in rows if x[1] == system and source in (x[0], "all")]
        )
        show(
            set=source,
            system=system,
            pieces=len(f1s),
            f1=f1s.mean(),
            worst=f1s.min(),
            cpu_secs=secs.sum(),
        )


def onsets_of(alignment):
    """The time of each note of the score; NaN for one that the performance never reaches."""
    secs = np.full(len(alignment.score.notes.secs), np.nan)
    for note in alignment.notes:
        if note.index_in_score is not None:
            secs[note.index_in_score] = note.onset_secs
    return secs


def audio(args, scratch):
    for name, chord_secs in CHORD_SECS.items():
        truths, ours, jobs, start = [], [], [], time.process_time()
        for path in find_files(args.data / name, AUDIO_SUFFIXES):
            notes = read_labels(path.with_suffix(".mid")).notes(sustain=False)
            kept, *times = as_score(notes, seeded(path.name), chord_secs)
            score, indices = written(*times, notes.pitches[kept], scratch / "score.mid")
            truths.append(notes.onset_secs[kept])
            ours.append(onsets_of(transcription.align(score, path))[indices])
            jobs.append([str(path), np.transpose([*times, notes.pitches[kept]]).tolist()])
        results = {"ours": (ours, time.process_time() - start)}
        if args.peers:
            found, secs = zip(*by_peer(args, "synctoolbox", jobs), strict=True)
            results["synctoolbox"] = found, sum(secs)
        for system, (found, secs) in results.items():
            errors = np.abs(np.concatenate(found) - np.concatenate(truths))
            shares = {f"within_{ms}_ms": np.mean(errors <= ms / 1000) for ms in (50, 100)}
            show(set=name, system=system, notes=len(errors), **shares, cpu_secs=secs)


def command(name, *arguments):
    cost = cost_of([sys.executable, "-m", f"transcription.cli.{name}", *arguments], check=False)
    return {"command": name, **cost._asdict()}


def labels(args, scratch):
    folder, truths = args.folder or scratch, {}
    folder.mkdir(parents=True, exist_ok=True)
    for path in find_files(args.data / "maps/train", AUDIO_SUFFIXES)[:: args.every]:
        notes = truths[path.stem] = read_labels(path.with_suffix(".mid")).notes(sustain=False)
        kept, *times = as_score(notes, seeded(path.name))
        written(*times, notes.pitches[kept], folder / f"{path.stem}.mid")
        (folder / path.name).symlink_to(path.resolve())
    show(**command("align", "--log=WARNING", folder))
    counts = Counter()
    for path in folder.glob("*.aligned.mid"):
        true, found = truths[path.name.removesuffix(".aligned.mid")], read_labels(path).notes()
        found = found.select(found.is_labelled())
        counts.update(
            pieces=1, true=len(true), taught=len(found), right=len(match_notes(true, found))
        )
    right = counts["right"]
    show(pieces=counts["pieces"], precision=right / counts["taught"], recall=right / counts["true"])


def with_mistakes(played, which, rng):
    """The performance with notes changed and left out, and the indices of those among `which`."""
    pitches, draws = played.pitches.copy(), rng.random(len(which))
    wrong = []
    for at in np.flatnonzero(draws < PLANTED_SHARE):
        pitch = pitches[which[at]] + rng.choice([-2, -1, 1, 2])
        is_near = np.abs(played.onset_secs - played.onset_secs[which[at]]) < 0.05
        if pitch not in pitches[is_near]:  # A key can't be struck twice at once.
            pitches[which[at]] = pitch
            wrong.append(at)
    missed = np.flatnonzero(draws > 1 - PLANTED_SHARE / 2)
    is_kept = ~np.isin(np.arange(len(played)), which[missed])
    return dataclasses.replace(played, pitches=pitches).select(is_kept), wrong, missed


def rendered(keys, font, rng, path):
    from transcription.models.harmonic.augmentation import record
    from transcription.models.harmonic.surroundings import load_surroundings
    from transcription.models.harmonic.waveform import HOP_SAMPLES, LEVEL
    from transcription.synthesis.acoustics import play_acoustically
    from transcription.synthesis.fluidsynth import FluidSynth

    performance, synth = MidiFile.parse("", midi_bytes(keys)).performance(), FluidSynth(font)
    samples = play_acoustically(performance.notes(), performance.notes(False), synth.play, rng)
    synth.close()
    samples = np.pad(
        samples * LEVEL / samples.std(), (0, RATE + -(len(samples) + RATE) % HOP_SAMPLES)
    )
    samples = record(samples, rng, load_surroundings("", ""), 1, 0).samples
    soundfile.write(path, samples / np.abs(samples).max(), RATE)


def planted(args, scratch):
    """(score, recording, what became of each of its notes), for the start of each performance."""
    for piece, played, which in performances(args):
        rng, is_early = seeded(piece.name), played.onset_secs < played.onset_secs[0] + RENDERED_SECS
        which = which[is_early[which]]
        score, indices = score_of(piece, which, scratch / "score.mid")
        pedal = played.pedal_secs[played.pedal_secs[:, 0] < played.onset_secs[is_early].max()]
        played = dataclasses.replace(played, pedal_secs=pedal).select(is_early)
        played, wrong, missed = with_mistakes(played, which, rng)
        rendered(played.shifted(0.5), args.font, rng, scratch / "take.wav")
        truth = np.full(len(score.notes.secs), "right", object)
        truth[indices[wrong]], truth[indices[missed]] = "wrong", "missed"
        yield score, scratch / "take.wav", truth


def mistakes(args, scratch):
    counts = {truth: Counter() for truth in ("right", "wrong", "missed")}
    for score, path, truth in planted(args, scratch):
        verdicts = {x.index_in_score: x.verdict for x in transcription.align(score, path).notes}
        for index, kind in enumerate(truth):
            counts[kind][verdicts.get(index, "not_reached")] += 1
    for kind, found in counts.items():
        show(truth=kind, notes=found.total(), **{k: n / found.total() for k, n in found.items()})


def pieces(args, scratch):
    found = [(score_of(x, which, scratch / "a.mid")[0], y) for x, y, which in performances(args)]
    refused = 0
    for (score, _), (_, played) in zip(found, found[1:] + found[:1], strict=True):
        try:
            transcription.align(score, played)
        except UserError:
            refused += 1
    show(wrong_pairs=len(found), refused=refused)


def hour(args, scratch):
    parts, secs = [], 0.0
    with soundfile.SoundFile(scratch / "hour.flac", "w", RATE, 1) as file:
        for path in find_files(args.data / "maps/train", AUDIO_SUFFIXES):
            if secs < 3600:
                parts.append(read_labels(path.with_suffix(".mid")).notes(False).shifted(secs))
                file.write(samples := read_audio(path, RATE).clip(-1, 1))
                secs += len(samples) / RATE
    columns = ((x.onset_secs, x.offset_secs, x.pitches, x.velocities) for x in parts)
    notes = Notes(*map(np.concatenate, zip(*columns, strict=True)))
    kept, *times = as_score(notes, seeded("hour"))
    written(*times, notes.pitches[kept], scratch / "hour.mid")
    show(minutes=secs / 60, notes=len(notes))
    for name in "transcribe", "align":
        show(**command(name, f"--output_dir={scratch / name}", scratch / "hour.flac"))


def main():
    measures = {x.__name__: x for x in (midi, audio, labels, mistakes, pieces, hour)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("measures", nargs="+", choices=measures)
    parser.add_argument("--split", default="validation")
    parser.add_argument("--peers")
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--font", type=Path, default="/usr/share/sounds/sf2/FluidR3_GM.sf2")
    parser.add_argument("--folder", type=Path)
    args = parser.parse_args()
    for name in args.measures:
        with tempfile.TemporaryDirectory() as scratch:
            measures[name](args, Path(scratch))


if __name__ == "__main__":
    main()
