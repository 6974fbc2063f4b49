"""Pieces for players: who plays which lines on which sound, their mix and their labels."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from estimator_trainer.errors import UserError
from transcription.midi.writer import write_midi
from transcription.notes import BEND_STEP_SECS, BentNotes, Notes
from transcription.synthesis import arrangements, effects, sampler
from transcription.synthesis.arrangements import LAST_NOTE_SECS, Line, Song, Written, melody
from transcription.synthesis.dataset import Recipe, Rendered, midi_takes
from transcription.synthesis.expression import CURVE_RATE, Family, Manner, Played, gestures
from transcription.synthesis.instruments import Instrument, Stock, open_stock
from transcription.synthesis.pairs import SAMPLE_RATE, TAIL_SECS, write_audio
from transcription.synthesis.singer import sing

Rng = np.random.Generator
Samples = NDArray[np.float32]

_ACOUSTIC: tuple[Family, ...] = ("bowed", "wind")
_HELD: tuple[Family, ...] = ("pad", "choir", "organ")
_BASSES: tuple[Family, ...] = ("bass", "synth_bass", "sub_bass")
_SOLOISTS: tuple[Family, ...] = (*_ACOUSTIC, "guitar", "struck", "piano", "lead")
# What accompanies in each style of band, as often as it is listed.
_STYLES: dict[str, tuple[Family, ...]] = {
    "pop": ("piano", "piano", "guitar", "guitar", "struck", "pad", "organ", "choir", "wind"),
    "rock": ("guitar", "guitar", "guitar", "organ", "piano"),
    "electronic": ("pad", "pad", "pluck", "pluck", "lead", "piano", "struck"),
    "jazz": ("piano", "piano", "piano", "guitar", "struck", "wind", "organ"),
    "ballad": ("piano", "piano", "guitar", "guitar", "pad"),
    "chorale": (),
}
_STYLE_SHARES = (0.28, 0.13, 0.15, 0.15, 0.15, 0.14)
_SINGER_DB = (-3, 9)  # Above the rest of a band.
_UNISON_SECS = 0.07  # Two players of a part who start one pitch this close make one note.
_USUAL_VELOCITY, _VELOCITY_EXPONENT = 75, 0.4


class _Player(NamedTuple):
    #: `None` is the modelled singer.
    instrument: Instrument | None
    lines: list[Line]
    leads: bool = False
    gain_db: float = 0
    #: How hard it may be distorted; 0 is clean.
    drive: float = 0

    @property
    def part(self) -> str:
        family = self.instrument and self.instrument.family
        if family is None or (family == "choir" and self.leads):
            return "voice"
        return "bass" if family in _BASSES else "piano" if family == "piano" else "other"


class _Piece(NamedTuple):
    song: Song
    players: list[_Player]
    #: The drums' level against the players, if there are any.
    drums_db: float | None = None
    jazz: bool = False


def render_players(
    recipe: Recipe, players: Sequence[str], output_dir: Path, *, pitch_bends: bool = False
) -> Rendered:
    """Writes pairs named `<number>_<players>`, with the kinds of `players` taking turns.

    The recipe's MIDI files are played on guitars.
    """
    takes: list[tuple[float, str, Notes | None]] = [
        (secs, kind, None) for secs, kind in zip(recipe.pattern_secs(), itertools.cycle(players))
    ]
    # Excerpts come round again, so they are always varied.
    varied = dataclasses.replace(recipe, vary=bool(recipe.midi_minutes))
    from_midi, skipped = midi_takes(varied, np.random.default_rng(recipe.seed))
    scores = (keys.on_keyboard() for _, keys in from_midi)
    takes += [(x.offset_secs.max(), "guitar", x) for x in scores if len(x)]
    pairs, secs = 0, 0.0
    with open_stock(recipe.sounds) as stock:
        # Arranging is quick, and refuses what the stock can't play. No font has a sub bass, and
        # only the players of that name depend on one.
        lacking = stock.lacking()
        for number, (length, kind, _) in enumerate(takes):
            if kind in lacking or lacking - {"sub_bass"}:
                _ARRANGERS[kind](np.random.default_rng([recipe.seed, number]), stock, length)
        output_dir.mkdir(parents=True, exist_ok=True)
        for number, (length, kind, score) in enumerate(tqdm(takes, unit="pair", disable=None)):
            rng = np.random.default_rng([recipe.seed, number])
            audio, notes = perform(rng, kind, stock, length, score)
            if audio.any():
                path = output_dir / f"{number:05d}_{kind}.{recipe.audio_format}"
                labels = notes if pitch_bends else dataclasses.replace(notes, bend_cents=None)
                write_midi(path.with_suffix(".mid"), labels)
                secs += write_audio(path, audio)
                pairs += 1
    return Rendered(pairs, secs, skipped)


def perform(
    rng: Rng, players: str, stock: Stock, secs: float, score: Notes | None = None
) -> tuple[Samples, BentNotes]:
    """About `secs` of a new piece for one kind of `players`, and its notes with their parts.

    With a `score`, the first of the players plays that.
    """
    piece = _ARRANGERS[players](rng, stock, secs)
    if score is not None:
        columns = score.onset_secs.tolist(), score.offset_secs.tolist(), score.pitches.tolist()
        lines = arrangements.as_lines(map(Written, *columns))
        is_solo = (score.offset_secs - score.onset_secs).sum() < 1.2 * secs
        first = piece.players[0]._replace(lines=lines, leads=is_solo)
        piece = _Piece(piece.song, [first._replace(drive=first.drive * is_solo)])
    size = math.ceil(secs + LAST_NOTE_SECS + TAIL_SECS) * SAMPLE_RATE
    tuning = float(np.clip(rng.normal(0, 0.07), -0.2, 0.2))
    audio, played = np.zeros(size, np.float32), []
    # The singer comes last, to be balanced against all the rest.
    for player in sorted(piece.players, key=lambda x: x.part == "voice"):
        if player.part == "voice":
            audio += _drums(rng, piece, stock, audio)
            piece = piece._replace(drums_db=None)
        track, notes = _track(rng, player, piece, size, tuning)
        gain = 10 ** ((player.gain_db + rng.uniform(-3, 3)) / 20)
        if player.part == "voice" and len(piece.players) > 1 and audio.any():
            gain = effects.loudness(audio) * 10 ** (rng.uniform(*_SINGER_DB) / 20)
        elif player.part == "voice":
            gain = 1
        audio += gain * track
        level = gain / math.sqrt(len(piece.players))
        played += [(player.part, x._replace(level=x.level * level)) for x in notes]
    audio += _drums(rng, piece, stock, audio)
    if len(piece.players) > 2 and rng.random() < 0.5:
        audio = effects.compressed(rng, audio)
    labels = _labels(played)
    end_secs = max(labels.offset_secs.max(initial=0), secs) + TAIL_SECS
    return audio[: round(end_secs * SAMPLE_RATE)], labels


def _solo(rng: Rng, stock: Stock, secs: float) -> _Piece:
    song, quick = Song.draw(rng, secs, (4,)), rng.random() < 0.4
    if quick and stock.has("bowed") and rng.random() < 0.5:
        instrument = stock.draw(rng, ["bowed"], 80)
    else:
        instrument = _sustained(rng, stock)
    soloist = _soloist(rng, song, instrument, quick=quick)
    if instrument.family == "bowed" and rng.random() < 0.25:  # Double stops.
        stops = [
            note._replace(pitch=pitch)
            for note in soloist.lines[0]
            if note.offset_secs - note.onset_secs > 0.2
            and (pitch := note.pitch - int(rng.choice([3, 4, 7, 8, 9]))) % 12 in song.scale
            and pitch >= instrument.lowest
        ]
        soloist.lines.append(stops)
    return _Piece(song, [soloist])


def _ensemble(rng: Rng, stock: Stock, secs: float) -> _Piece:
    song = Song.draw(rng, secs, (1, 1, 1, 1, 2) if rng.random() < 0.8 else (2, 4, 6))
    players = _quartet(rng, stock, song)
    if rng.random() < 0.3:
        players[-1] = _soloist(rng, song, _sustained(rng, stock, 76))
    return _Piece(song, players)


def _guitar(rng: Rng, stock: Stock, secs: float) -> _Piece:
    song, guitar = Song.draw(rng, secs, (2, 4, 4)), stock.draw(rng, ["guitar"])
    if rng.random() < 0.3:
        return _Piece(song, [_soloist(rng, song, guitar, quick=rng.random() < 0.3)])
    return _Piece(song, [_Player(guitar, arrangements.guitar_strings(rng, song))])


def _bass(rng: Rng, stock: Stock, secs: float, families: Sequence[Family] = _BASSES) -> _Piece:
    song, bass = Song.draw(rng, secs, (2, 4, 4)), stock.draw(rng, families)
    player = _bassist(rng, song, bass)
    if rng.random() < 0.5:
        lowest = bass.lowest + int(rng.integers(6))
        player = player._replace(lines=[melody(rng, song, lowest, lowest + 19, 0.19)])
    return _Piece(song, [player], rng.uniform(-12, 0) if rng.random() < 0.25 else None)


def _synth(rng: Rng, stock: Stock, secs: float) -> _Piece:
    song = Song.draw(rng, secs, (2, 4, 4))
    instrument = stock.draw(rng, [rng.choice(["lead", "pluck"])])
    if rng.random() < 0.5:
        return _Piece(song, [_soloist(rng, song, instrument, quick=rng.random() < 0.3)])
    return _Piece(song, [_accompanist(rng, song, instrument)])


def _pad(rng: Rng, stock: Stock, secs: float) -> _Piece:
    song = Song.draw(rng, secs, (4, 4, 8, 8, 12))
    instrument = stock.draw(rng, _HELD if rng.random() < 0.8 else [*_HELD, *_ACOUSTIC])
    centre = int(rng.integers(instrument.lowest + 9, instrument.highest - 9))
    return _Piece(song, [_Player(instrument, arrangements.held_chords(rng, song, centre))])


def _voice(rng: Rng, stock: Stock, secs: float) -> _Piece:
    song = Song.draw(rng, secs, (4,))
    # Some singers keep time by tapping, or with a metronome.
    drums_db = rng.uniform(-30, -12) if rng.random() < 0.15 else None
    return _Piece(song, [_Player(None, [_sung_line(rng, song)], leads=True)], drums_db)


def _drummer(rng: Rng, stock: Stock, secs: float) -> _Piece:
    if not stock.drum_kits:
        raise UserError("--players=drums need a kit: add a General MIDI font, or 'modelled'.")
    return _Piece(Song.draw(rng, secs, (4,)), [], 0, rng.random() < 0.15)


def _band(rng: Rng, stock: Stock, secs: float, sung_share: float = 0.7) -> _Piece:
    """The backing and the tune are drawn alike with and without a singer."""
    style = str(rng.choice(list(_STYLES), p=_STYLE_SHARES))
    if style == "chorale" and not any(map(stock.has, _ACOUSTIC)):
        style = "pop"
    jazz, is_quiet = style == "jazz", style in ("ballad", "chorale")
    song = Song.draw(rng, secs, (1, 1, 2) if style == "chorale" else (2, 4, 4, 4), jazz=jazz)
    if style == "chorale":
        players = _quartet(rng, stock, song)
    else:
        families = [x for x in _STYLES[style] if stock.has(x)]
        players = [
            _accompanist(
                rng,
                song,
                stock.draw(rng, [rng.choice(families)] if families else [*_SOLOISTS, *_HELD], 62),
                rock=style == "rock",
            )
            for _ in range(rng.choice([1, 1, 2] if is_quiet or jazz else [1, 2, 2, 3]))
        ]
        if rng.random() < (0.3 if is_quiet else 0.95):
            is_electric = style in ("pop", "electronic") or not stock.has("bass")
            bass = stock.draw(rng, _BASSES if is_electric else ["bass"])
            players.append(_bassist(rng, song, bass, walks=jazz and rng.random() < 0.7))
    if rng.random() < 0.25:  # The players come in one by one, after the drums.
        players = [_from(x, rng.uniform(0.05, 0.3) * secs) for x in players]

    tune = _sung_line(rng, song)
    centre = round(np.median([x.pitch for x in tune] or [60]))
    is_sung = rng.random() < sung_share
    if is_sung:
        is_sampled = stock.has("choir") and rng.random() < 0.04
        singer = _Player(stock.draw(rng, ["choir"]) if is_sampled else None, [tune], leads=True)
        players.append(_from(singer, rng.choice([0, 0, 0, 0.25]) * secs))
    if rng.random() < (0.15 if is_sung else 0.7):  # An instrument has the tune, or doubles it.
        shift = 12 * (rng.random() < 0.4)
        line = [x._replace(pitch=x.pitch + shift) for x in tune]
        instrument = stock.draw(rng, _SOLOISTS, centre + shift)
        gain_db = -2 if is_sung else rng.uniform(1, 11)
        players.append(_Player(instrument, [line], True, gain_db, _drive(rng, instrument)))
    if rng.random() < 0.15:  # A countermelody.
        players.append(_soloist(rng, song, stock.draw(rng, _SOLOISTS, 70))._replace(gain_db=-1))
    has_drums = rng.random() < (0.2 if is_quiet else 0.92)
    return _Piece(song, players, rng.uniform(-14, 1) if has_drums else None, jazz)


_ARRANGERS: dict[str, Callable[[Rng, Stock, float], _Piece]] = {
    "solo": _solo,
    "ensemble": _ensemble,
    "guitar": _guitar,
    "bass": _bass,
    "sub_bass": functools.partial(_bass, families=["sub_bass"]),
    "synth": _synth,
    "pad": _pad,
    "voice": _voice,
    "drums": _drummer,
    "band": _band,
    "backing": functools.partial(_band, sung_share=0),
}


def _sustained(rng: Rng, stock: Stock, pitch: int | None = None) -> Instrument:
    """Mostly a bowed or wind instrument."""
    is_acoustic = any(map(stock.has, _ACOUSTIC)) and rng.random() < 0.85
    return stock.draw(rng, _ACOUSTIC if is_acoustic else [*_ACOUSTIC, *_HELD, "lead"], pitch)


def _soloist(rng: Rng, song: Song, instrument: Instrument, *, quick: bool = False) -> _Player:
    span = min(30 if quick else 21, instrument.highest - instrument.lowest)
    start = int(rng.integers(instrument.lowest, instrument.highest - span + 1))
    line = melody(rng, song, start, start + span, 0.07 if quick else 0.1, quick=quick)
    return _Player(instrument, [line], True, 3, _drive(rng, instrument))


def _sung_line(rng: Rng, song: Song) -> Line:
    lowest = int(rng.integers(40, 55) if rng.random() < 0.45 else rng.integers(53, 67))
    return melody(rng, song, lowest, lowest + 16, rng.uniform(0.11, 0.24))


def _quartet(rng: Rng, stock: Stock, song: Song) -> list[_Player]:
    centres = np.array([50, 59, 65, 71]) + rng.integers(-2, 3, 4) + round(rng.normal(0, 3))
    return [
        _Player(
            _sustained(rng, stock, centres[i]),
            [arrangements.part(rng, song, centres[i], is_bass=i == 0)],
        )
        for i in sorted(rng.choice(4, rng.choice([2, 3, 4, 4, 4, 4]), replace=False))
    ]


def _accompanist(rng: Rng, song: Song, instrument: Instrument, *, rock: bool = False) -> _Player:
    family, chance = instrument.family, rng.random()
    centre = max(int(rng.integers(55, 72)), instrument.lowest + 7)
    if family == "guitar" and rock and chance < 0.5:
        lines = arrangements.comping(rng, song, 46, power_chords=True)
        return _Player(instrument, lines, drive=20)
    if family == "guitar" and chance < 0.85:
        return _Player(instrument, arrangements.guitar_strings(rng, song), drive=2 * rock)
    if family in ("pad", "choir") or (family in ("organ", "wind") and chance < 0.5):
        lines = arrangements.held_chords(rng, song, centre)
    elif family in ("piano", "struck", "pluck", "lead") and chance < 0.4:
        lines = arrangements.arpeggios(rng, song, centre, ringing=family in ("piano", "struck"))
    else:
        lines = arrangements.comping(rng, song, centre)
    if family == "piano" and rng.random() < 0.7:  # The left hand.
        lines.append(arrangements.bass_line(rng, song, int(rng.integers(31, 43))))
    return _Player(instrument, lines)


def _bassist(rng: Rng, song: Song, bass: Instrument, *, walks: bool = False) -> _Player:
    line = arrangements.bass_line(rng, song, bass.lowest + int(rng.integers(8)), walks=walks)
    drive = 3 * (bass.family != "sub_bass" and rng.random() < 0.15)
    return _Player(bass, [line], True, 3 if bass.family == "sub_bass" else 1, drive)


def _drive(rng: Rng, instrument: Instrument) -> float:
    return 12 * (instrument.family in ("guitar", "lead") and rng.random() < 0.25)


def _from(player: _Player, secs: float) -> _Player:
    return player._replace(lines=[[x for x in y if x.onset_secs >= secs] for y in player.lines])


def _track(
    rng: Rng, player: _Player, piece: _Piece, size: int, tuning: float
) -> tuple[Samples, list[Played]]:
    """One player's sound with its effects, at a loudness of 1."""
    track, in_band = np.zeros(size, np.float32), len(piece.players) > 1
    if player.instrument is None:
        notes = sing(rng, player.lines[0], track, tuning if in_band else None)
    else:
        manner = Manner.draw(rng, player.instrument.family, leads=player.leads)
        manner = dataclasses.replace(manner, tuning_semitones=tuning)
        shaped = [x for line in player.lines for x in gestures(rng, line, manner)]
        source, sample_shift = player.instrument.draw_source(rng)
        notes = sampler.play(shaped, source, track, sample_shift)
    if not notes:
        return track, notes
    # Sound is mostly left dry when it is alone, since training adds rooms.
    wet_share = (player.part != "bass") * (1 if in_band else 0.3)
    if player.drive:
        track = effects.distorted(rng, track, player.drive)
    if rng.random() < 0.15 * wet_share:
        track = effects.chorused(rng, track)
    if player.leads and rng.random() < (0.6 if in_band else 0.15):
        track = effects.compressed(rng, track)
    echoes = player.leads and rng.random() < 0.2 * wet_share
    delay_secs = echoes * rng.choice([0.1, 0.5 * piece.song.beat_secs, 0.75 * piece.song.beat_secs])
    reverb = rng.random() < (0.65 if player.leads else 0.4) * wet_share
    track = effects.placed(rng, track, reverb=reverb, delay_secs=delay_secs)
    return track / effects.loudness(track), notes


def _drums(rng: Rng, piece: _Piece, stock: Stock, others: Samples) -> Samples:
    """The drums' track, balanced against the `others`. It draws nothing from `rng` itself."""
    track, [rng] = np.zeros_like(others), rng.spawn(1)
    if piece.drums_db is None or not stock.drum_kits:
        return track
    strokes = list(arrangements.groove(rng, piece.song, jazz=piece.jazz))
    kit = stock.draw_kit(rng, sorted({key for _, key, _ in strokes}))
    for secs, key, level in strokes:
        rest = track[round(secs * SAMPLE_RATE) :][: len(kit[key])]
        rest += np.float32(level) * kit[key][: len(rest)]
    if rng.random() < 0.3:
        track = effects.distorted(rng, track, 1.5)
    track = effects.placed(rng, track, reverb=rng.random() < 0.4)
    reference = effects.loudness(others) if others.any() else 1
    return track * float(reference * 10 ** (piece.drums_db / 20) / effects.loudness(track))


def _labels(played: list[tuple[str, Played]]) -> BentNotes:
    """In a part, a pitch has one note at a time: unisons merge, and a later start takes over."""
    kept: list[Played] = []
    parts: list[str] = []
    for part, note in sorted(played, key=lambda x: (x[0], x[1].pitch, x[1].onset_secs)):
        if kept and (parts[-1], kept[-1].pitch) == (part, note.pitch):
            last = kept[-1]
            end = max(last.offset_secs, note.offset_secs)
            if note.onset_secs - last.onset_secs < _UNISON_SECS:
                kept[-1] = last._replace(offset_secs=end)
                continue
            kept[-1] = last._replace(offset_secs=min(last.offset_secs, note.onset_secs))
            note = note._replace(offset_secs=end)
        kept.append(note)
        parts.append(part)
    velocities = _USUAL_VELOCITY * np.array([x.level for x in kept]) ** _VELOCITY_EXPONENT
    step = round(BEND_STEP_SECS * CURVE_RATE)
    return BentNotes(
        np.array([x.onset_secs for x in kept]),
        np.array([x.offset_secs for x in kept]),
        np.array([x.pitch for x in kept], np.int64),
        np.clip(np.rint(velocities), 1, 127).astype(np.int64),
        parts=np.array(parts, np.str_),
        bend_cents=[(100 * (x.curve[::step] - x.pitch)).astype(np.float32) for x in kept],
    )
