"""A score as MusicXML 3.1.

The note head of performed note 12 has the id `n12`. The heads that it is tied to are `n12-2`,
`n12-3` and so on.
"""

from __future__ import annotations

import bisect
import html
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from transcription.notation import markings
from transcription.notation.staves import Clef, Part, Staff, staff_steps
from transcription.notation.values import EIGHTH, VALUES, Symbol, Tuplet, symbols_of
from transcription.notation.voices import BOTTOM, TOP, Chord
from transcription.notation.written import QUARTER, Bar, WrittenNotes

_VOICES_A_STAFF = 4
_ACCIDENTALS = {-2: "flat-flat", -1: "flat", 0: "natural", 1: "sharp", 2: "double-sharp"}
# A run of like tuplets shows its number only this many times.
_NUMBERED_TUPLETS = 4
_NOT_IN_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Score(NamedTuple):
    """`heads` has, by its id, each note head's performed note, and its start and end in ticks."""

    musicxml: str
    heads: dict[str, tuple[int, int, int]]


class _Line(NamedTuple):
    """One voice in one bar. Its symbols' spans are indices into `chords`."""

    voice: int
    chords: list[Chord]
    symbols: list[Symbol]


def write_score(written: WrittenNotes, parts: Sequence[Part], title: str = "") -> Score:
    """The score of these `parts`."""
    bars, start = _extent(written, parts)
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<score-partwise version="3.1">']
    if title:
        lines.append(f"<work><work-title>{plain_text(title, escape=True)}</work-title></work>")
    lines.append(
        "<identification><encoding><software>estimator-trainer</software>"
        + "".join(f'<supports element="{x}" type="yes"/>' for x in ("accidental", "beam"))
        + "</encoding></identification>\n<part-list>"
    )
    for number, part in enumerate(parts, 1):
        is_piano = len(part.staves) == 2 and not part.program
        name = plain_text(part.name.title(), escape=True) or ("Piano" if is_piano else "Melody")
        shown = "" if len(parts) > 1 else ' print-object="no"'
        lines.append(
            f'<score-part id="P{number}"><part-name{shown}>{name}</part-name>'
            f'<score-instrument id="I{number}"><instrument-name>{name}</instrument-name>'
            f'</score-instrument><midi-instrument id="I{number}"><midi-program>'
            f"{part.program + 1}</midi-program></midi-instrument>"
            "</score-part>"
        )
    lines.append("</part-list>")
    heads: dict[str, tuple[int, int, int]] = {}
    for number, part in enumerate(parts, 1):
        writer = _PartWriter(written, part, bars, start)
        tempos = markings.tempos(written, bars) if number == 1 else {}
        lines += [f'<part id="P{number}">', *writer.measures(tempos), "</part>"]
        heads |= writer.heads
    return Score("\n".join([*lines, "</score-partwise>\n"]), heads)


def plain_text(text: str, *, escape: bool = False) -> str:
    """A user's `text` on one line, without the characters that XML can't hold."""
    text = " ".join(_NOT_IN_XML.sub(" ", text).split())
    return html.escape(text, quote=False) if escape else text


def _extent(written: WrittenNotes, parts: Sequence[Part]) -> tuple[range, int]:
    """The bars from the first note to the last, and the position at which the score starts."""
    chords = [chord for part in parts for staff in part.staves for chord in staff.chords]
    if not chords:
        return range(1), 0
    start, end = min(chord.start for chord in chords), max(chord.end for chord in chords)
    bars = written.bars_spanned(start, end)
    bar = written.bars[bars.start]
    beat = start - (start - bar.start) % bar.metre.beat_ticks
    if len(bars) == 1 or beat == bar.start:
        return bars, bar.start
    # An upbeat starts with its first note, unless that would cut a tuplet.
    edges = (x for chord in chords for x in (chord.start, chord.end) if x < bar.end)
    return bars, beat if any(edge % (EIGHTH // 4) for edge in edges) else start


class _PartWriter:
    """Writes the `bars` of one part, from position `start`."""

    def __init__(self, written: WrittenNotes, part: Part, bars: range, start: int) -> None:
        self.heads: dict[str, tuple[int, int, int]] = {}
        self._part, self._bars, self._start = part, bars, start
        self._all_bars = written.bars
        self._steps: list[int] = staff_steps(written).tolist()
        self._sharps: list[int] = ((written.spellings + 1) // 7).tolist()
        self._lines = [self._lines_of(written, staff) for staff in part.staves]
        self._head_counts: Counter[int] = Counter()
        self._clefs = [staff.clefs[0]._replace(octaves=0) for staff in part.staves]
        self._altered: list[dict[int, int]] = [{} for _ in part.staves]
        self._tuplet_runs: dict[int, tuple[object, int, int]] = {}
        # By staff and position: what goes before the symbol that starts there, or after the one
        # that ends there, in the bar's first voice.
        self._before: dict[tuple[int, int], str] = defaultdict(str)
        self._after: dict[tuple[int, int], str] = defaultdict(str)
        self._add_dynamics(written)
        if len(part.staves) == 2:
            self._add_pedal(written)

    def measures(self, tempos: dict[int, int]) -> Iterator[str]:
        has_upbeat = self._start > self._all_bars[self._bars.start].start
        for number, index in enumerate(self._bars, 0 if has_upbeat else 1):
            bar = self._all_bars[index]
            yield f'<measure number="{number}"' + (">" if number else ' implicit="yes">')
            yield from self._signatures(index)
            if index in tempos:
                yield _tempo(bar, tempos[index])
            for staff in range(len(self._lines)):
                yield from self._staff(staff, index)
            if index == self._bars[-1]:
                yield _bar_line("light-heavy")
            elif self._all_bars[index + 1].key != bar.key:
                yield _bar_line("light-light")
            yield "</measure>"

    def _lines_of(self, written: WrittenNotes, staff: Staff) -> dict[int, list[_Line]]:
        """The voices in each bar. A silent bar has one, of rests."""
        voices: dict[int, dict[int, list[Chord]]] = {x: defaultdict(list) for x in self._bars}
        for chord in staff.chords:
            for index in written.bars_spanned(chord.start, chord.end):
                voices[index][chord.voice].append(chord)
        lines: dict[int, list[_Line]] = defaultdict(list)
        for index, in_bar in voices.items():
            bar = self._all_bars[index]
            zero, size = bar.start, bar.metre.bar_ticks
            for voice, chords in sorted(in_bar.items()) or [(TOP, [])]:
                spans = tuple((max(x.start - zero, 0), min(x.end - zero, size)) for x in chords)
                if chords or self._start > zero:
                    symbols = symbols_of(bar.metre, spans, max(self._start - zero, 0))
                else:
                    symbols = [Symbol(0, size, None)]
                lines[index].append(_Line(voice, chords, symbols))
        return lines

    def _anchors(self, staff: int) -> list[int]:
        """The positions at which a mark can be put: bar lines, and what the first voice shows."""
        anchors = []
        for index in self._bars:
            bar, (main, *others) = self._all_bars[index], self._lines[staff][index]
            anchors += [
                bar.start + symbol.start
                for rank, symbol in enumerate(main.symbols)
                if not rank or symbol.span is not None or not _is_idle(symbol, bar, others)
            ]
        return anchors

    def _add_dynamics(self, written: WrittenNotes) -> None:
        anchors = self._anchors(0)
        for position, name in markings.dynamics(written, self._part.notes).items():
            anchor = anchors[max(bisect.bisect(anchors, position) - 1, 0)]
            self._before[0, anchor] += _direction(f"<dynamics><{name}/></dynamics>", 0, "below")

    def _add_pedal(self, written: WrittenNotes) -> None:
        end = self._all_bars[self._bars[-1]].end
        start, stop = (
            _direction(f'<pedal type="{kind}" line="yes"/>', 1, "below")
            for kind in ("start", "stop")
        )
        for first, last in markings.pedal_spans(written, [*self._anchors(1), end]):
            self._before[1, first] += start
            self._after[1, last] += stop

    def _signatures(self, index: int) -> Iterator[str]:
        bar, is_first = self._all_bars[index], index == self._bars.start
        before, text = self._all_bars[index - 1], ""
        if is_first or bar.key != before.key:
            text += f"<key><fifths>{bar.key}</fifths></key>"
        if is_first or bar.metre != before.metre:
            top, bottom = bar.metre
            text += f"<time><beats>{top}</beats><beat-type>{bottom}</beat-type></time>"
        if is_first:
            text = f"<divisions>{QUARTER}</divisions>{text}<staves>{len(self._clefs)}</staves>"
        for staff, old in enumerate(self._clefs):
            new = self._part.staves[staff].clefs.get(bar.start, old)
            if is_first or new.sign != old.sign:
                text += _clef(new, staff)
        if text:
            yield f"<attributes>{text}</attributes>"

    def _staff(self, staff: int, index: int) -> Iterator[str]:
        bar, lines = self._all_bars[index], self._lines[staff][index]
        clefs, first = self._part.staves[staff].clefs, max(self._start, bar.start)
        accidentals = self._accidentals(staff, bar, lines)
        for line in lines:
            is_main = line is lines[0]
            if staff or not is_main:
                yield f"<backup><duration>{bar.end - first}</duration></backup>"
            voice = f"<voice>{_VOICES_A_STAFF * staff + line.voice + 1}</voice>"
            place = f"<staff>{staff + 1}</staff>"
            stem = f"<stem>{'down' if line.voice == BOTTOM else 'up'}</stem>" * (len(lines) > 1)
            tuplets = self._tuplet_marks(_VOICES_A_STAFF * staff + line.voice, bar, line.symbols)
            for symbol in line.symbols:
                start, end = bar.start + symbol.start, bar.start + symbol.end
                if is_main:
                    if clef := clefs.get(0 if start == self._start else start):
                        yield from self._change_clef(staff, clef, is_mid_bar=start > first)
                    if (staff, start) in self._before:
                        yield self._before[staff, start]
                marks = tuplets.get(symbol.start, "")
                if symbol.span is not None:
                    chord = line.chords[symbol.span]
                    if start == chord.start:
                        yield from self._graces(chord, accidentals, voice, stem + place)
                    yield from self._notes(
                        chord, symbol, start, accidentals, voice, stem + place, marks
                    )
                elif not _is_idle(symbol, bar, lines[1:] if is_main else None):
                    yield _rest(symbol, bar, voice, place, marks)
                else:
                    yield f"<forward><duration>{end - start}</duration>{voice}{place}</forward>"
                if is_main and (staff, end) in self._after:
                    yield self._after[staff, end]
        # After the last voice, since readers apply an octave line to the notes that it encloses.
        following = clefs.get(bar.end, self._clefs[staff])
        if index == self._bars[-1] or following != self._clefs[staff]:
            yield from self._end_octave_line(staff)

    def _change_clef(self, staff: int, clef: Clef, *, is_mid_bar: bool) -> Iterator[str]:
        yield from self._end_octave_line(staff)
        if is_mid_bar and clef.sign != self._clefs[staff].sign:
            yield f"<attributes>{_clef(clef, staff)}</attributes>"
        if clef.octaves:
            kind, placement = ("down", "above") if clef.octaves > 0 else ("up", "below")
            yield _direction(_octave_shift(kind, staff), staff, placement)
        self._clefs[staff] = clef

    def _end_octave_line(self, staff: int) -> Iterator[str]:
        if octaves := self._clefs[staff].octaves:
            yield _direction(
                _octave_shift("stop", staff), staff, "above" if octaves > 0 else "below"
            )
            self._clefs[staff] = self._clefs[staff]._replace(octaves=0)

    def _accidentals(self, staff: int, bar: Bar, lines: list[_Line]) -> dict[int, str]:
        """By note. One holds for its step until the bar line, and the next bar has a reminder."""
        chords = [chord for line in lines for chord in line.chords]
        struck = [
            (chord.start, order, note)
            for chord in chords
            if chord.start >= bar.start
            for order, notes in enumerate([*chord.graces, chord.notes], -len(chord.graces))
            for note in notes
        ]
        earlier, shown = self._altered[staff], {}
        current: dict[int, int] = {}
        for _, _, note in sorted(struck):
            step, sharps = self._steps[note], self._sharps[note]
            in_key = (bar.key - (2 * step + 1) % 7 + 6) // 7
            expected = [current[step]] if step in current else [in_key, earlier.get(step, in_key)]
            if any(sharps != other for other in expected):
                shown[note] = f"<accidental>{_ACCIDENTALS[sharps]}</accidental>"
            current[step] = sharps
        held = (note for chord in chords if chord.end > bar.end for note in chord.notes)
        self._altered[staff] = {self._steps[note]: self._sharps[note] for note in held} | current
        return shown

    def _tuplet_marks(self, voice: int, bar: Bar, symbols: list[Symbol]) -> dict[int, str]:
        """By the start of the symbol that opens or closes a tuplet."""
        marks = {}
        for tuplet, same in itertools.groupby(symbols, lambda symbol: symbol.tuplet):
            if tuplet is None:
                continue
            group = list(same)
            is_beamed = all(symbol.beams for symbol in group)
            pattern = [symbol.value for symbol in group]
            previous, end, count = self._tuplet_runs.get(voice, (None, 0, 0))
            count = count + 1 if (previous, end) == (pattern, bar.start + tuplet.start) else 1
            self._tuplet_runs[voice] = pattern, bar.start + tuplet.end, count
            hidden = ' show-number="none"' * (is_beamed and count > _NUMBERED_TUPLETS)
            bracket = "no" if is_beamed else "yes"
            marks[group[0].start] = f'<tuplet type="start" bracket="{bracket}"{hidden}/>'
            marks[group[-1].start] = '<tuplet type="stop"/>'
        return marks

    def _graces(
        self, chord: Chord, accidentals: dict[int, str], voice: str, place: str
    ) -> Iterator[str]:
        count = len(chord.graces)
        grace, kind = ('<grace slash="yes"/>', "eighth") if count == 1 else ("<grace/>", "16th")
        for index, notes in enumerate(chord.graces):
            word = "begin" if index == 0 else "end" if index == count - 1 else "continue"
            beams = _beams((word, word)) * (count > 1)
            for rank, note in enumerate(notes):
                yield (
                    f"{self._open(note, chord.start, chord.start)}{grace}{'<chord/>' * (rank > 0)}"
                    f"{self._pitch(note)}{voice}<type>{kind}</type>{accidentals.get(note, '')}"
                    f"{place}{'' if rank else beams}</note>"
                )

    def _notes(
        self,
        chord: Chord,
        symbol: Symbol,
        start: int,
        accidentals: dict[int, str],
        voice: str,
        place: str,
        marks: str,
    ) -> Iterator[str]:
        """The heads of `chord` for the `symbol` that is at position `start`."""
        length, is_struck = symbol.end - symbol.start, start == chord.start
        kinds = ["stop"] * (not is_struck) + ["start"] * (start + length < chord.end)
        ties, tied = ("".join(f'<{x} type="{kind}"/>' for kind in kinds) for x in ("tie", "tied"))
        if chord.ornament and is_struck:
            # Without the space, MuseScore 3.2 drops all that follows a mordent.
            marks += f"<ornaments><{chord.ornament}/> </ornaments>"
        timing = f"<duration>{length}</duration>{ties}{voice}{_value(symbol.value)}"
        ratio, beams, in_chord = _ratio(symbol.tuplet), _beams(symbol.beams), ""
        for note in chord.notes:
            accidental = accidentals.get(note, "") if is_struck else ""
            yield (
                f"{self._open(note, start, start + length)}{in_chord}{self._pitch(note)}{timing}"
                f"{accidental}{ratio}{place}{beams}{_notations(tied + marks)}</note>"
            )
            marks, beams, in_chord = "", "", "<chord/>"

    def _open(self, note: int, start: int, end: int) -> str:
        self._head_counts[note] += 1
        count = self._head_counts[note]
        name = f"n{note}" if count == 1 else f"n{note}-{count}"
        self.heads[name] = note, start, end
        return f'<note id="{name}">'

    def _pitch(self, note: int) -> str:
        octave, letter = divmod(self._steps[note], 7)
        alter = f"<alter>{self._sharps[note]}</alter>" if self._sharps[note] else ""
        return f"<pitch><step>{'CDEFGAB'[letter]}</step>{alter}<octave>{octave}</octave></pitch>"


def _is_idle(rest: Symbol, bar: Bar, others: list[_Line] | None) -> bool:
    """Whether a voice can do without this rest, which fills whole beats.

    The bar's first voice can only while one of the `others` sounds throughout.
    """
    beat = min(bar.metre.beat_ticks, 3 * EIGHTH if bar.metre.compound else QUARTER)
    if rest.tuplet or rest.start % beat or rest.end % beat:
        return False
    return others is None or any(
        all(x.span is not None or x.end <= rest.start or x.start >= rest.end for x in line.symbols)
        for line in others
    )


def _rest(symbol: Symbol, bar: Bar, voice: str, place: str, marks: str) -> str:
    timing = f"<duration>{symbol.end - symbol.start}</duration>{voice}"
    if symbol.end - symbol.start == bar.metre.bar_ticks:
        return f'<note><rest measure="yes"/>{timing}{place}</note>'
    value = _value(symbol.value) + _ratio(symbol.tuplet)
    return f"<note><rest/>{timing}{value}{place}{_notations(marks)}</note>"


def _value(value: int) -> str:
    name, dots, _ = VALUES[value]
    return f"<type>{name}</type>{'<dot/>' * dots}"


def _ratio(tuplet: Tuplet | None) -> str:
    if tuplet is None:
        return ""
    return (
        f"<time-modification><actual-notes>{tuplet.count}</actual-notes>"
        f"<normal-notes>{tuplet.count * 2 // 3}</normal-notes>"
        f"<normal-type>{VALUES[tuplet.unit][0]}</normal-type></time-modification>"
    )


def _beams(words: Sequence[str]) -> str:
    return "".join(f'<beam number="{level}">{word}</beam>' for level, word in enumerate(words, 1))


def _notations(text: str) -> str:
    return text and f"<notations>{text}</notations>"


def _clef(clef: Clef, staff: int) -> str:
    return f'<clef number="{staff + 1}"><sign>{clef.sign}</sign><line>{clef.line}</line></clef>'


def _octave_shift(kind: str, staff: int) -> str:
    return f'<octave-shift type="{kind}" size="8" number="{staff + 1}"/>'


def _bar_line(style: str) -> str:
    return f'<barline location="right"><bar-style>{style}</bar-style></barline>'


def _tempo(bar: Bar, beats_a_minute: int) -> str:
    name, dots, _ = VALUES[bar.metre.beat_ticks]
    mark = (
        f"<metronome><beat-unit>{name}</beat-unit>{'<beat-unit-dot/>' * dots}"
        f"<per-minute>{beats_a_minute}</per-minute></metronome>"
    )
    sound = f'<sound tempo="{beats_a_minute * bar.metre.beat_ticks / QUARTER:g}"/>'
    return _direction(mark, 0, "above", sound)


def _direction(mark: str, staff: int, placement: str, sound: str = "") -> str:
    return (
        f'<direction placement="{placement}"><direction-type>{mark}</direction-type>'
        f"<staff>{staff + 1}</staff>{sound}</direction>"
    )
