"""Reading MusicXML with Verovio, as JSON values.

`scores.py` calls `read` in a process of its own, so this imports nothing of ours. Verovio sees only
the document, and opens no file that it names. It converts that to MEI, whose ids are those of the
notes and bars that it engraves.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

_MEI = "http://www.music-encoding.org/ns/mei"
_ID = "{http://www.w3.org/XML/1998/namespace}id"
_STEPS = {"C": 0, "D": 2, "E": 4, "F": 5, "G": 7, "A": 9, "B": 11}
_ORNAMENTS = ("trill", "mordent", "turn", "ornam")
_TREMOLOS = ("bTrem", "fTrem")


def read(document: bytes) -> dict[str, Any]:
    """The `notes`, `bars`, `jumps` and `mei` of a `Score`, or an `error` that ends a sentence."""
    try:
        root = ElementTree.fromstring(document.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        return {"error": f"is not valid XML ({error})"}
    if root.tag != "score-partwise":
        return {"error": "is not a MusicXML score in the usual, partwise form"}
    _write_out(root)
    pitches = _pitches_by_new_id(root)
    mei = _loaded(ElementTree.tostring(root, "unicode"), "xml").getMEI()
    tree = ElementTree.fromstring(mei)
    toolkit = _loaded(_without_leads(tree), "mei")
    starts: dict[str, tuple[float, float]] = {}
    ends: dict[str, tuple[float, float]] = {}
    for moment in toolkit.renderToTimemap({"includeMeasures": True}):
        now = moment["qstamp"], moment["tstamp"] / 1000
        starts |= dict.fromkeys([*moment.get("on", ()), moment.get("measureOn", "")], now)
        ends |= dict.fromkeys(moment.get("off", ()), now)
    for element in tree.iter():
        element.tag = element.tag.removeprefix(f"{{{_MEI}}}")
    notes, bars = _notes_and_bars(tree, pitches, starts, ends)
    return {"notes": notes, "bars": bars, "jumps": _jumps(tree), "mei": mei}


def _loaded(text: str, form: str) -> Any:
    import verovio

    verovio.enableLog(verovio.LOG_OFF)
    toolkit = verovio.toolkit()
    toolkit.setOptions({"inputFrom": form, "breaks": "none", "expandNever": True, "xmlIdSeed": 1})
    if not toolkit.loadData(text):
        raise ValueError("Verovio refused the document.")
    return toolkit


def _write_out(root: Element) -> None:
    """Changes what Verovio would read by its look, and not by its sound."""
    # It would put a sign in place of a repeated bar's notes.
    for attributes in root.iter("attributes"):
        attributes[:] = [x for x in attributes if x.tag != "measure-style"]
    for note in root.iter("note"):
        # It knows a tie by its curve, `tied`. Some programs write only its sound, `tie`.
        if (ties := note.findall("tie")) and note.find("notations/tied") is None:
            notations = ElementTree.SubElement(note, "notations")
            notations.extend(Element("tied", type=tie.get("type", "")) for tie in ties)
        # It takes any small note for a cue, which is not played.
        for kind in note.findall("type[@size='cue']") if note.find("cue") is None else ():
            del kind.attrib["size"]


def _pitches_by_new_id(root: Element) -> dict[str, tuple[int, str]]:
    """Gives each pitched note an id, and returns its sounding MIDI number and its name.

    Verovio keeps only a part's first transposition, though a player may change instruments.
    """
    found: dict[str, tuple[int, str]] = {}
    for part in root.iter("part"):
        shifts: dict[str | None, int] = {}  # By staff. None is for all the others.
        for element in part.iter():
            if element.tag == "transpose":
                shift = _number(element, "chromatic") + 12 * _number(element, "octave-change")
                staff = element.get("number")
                shifts = (shifts if staff else {}) | {staff: shift}
            elif element.tag == "note" and (pitch := element.find("pitch")) is not None:
                letter = pitch.findtext("step", "").strip().upper()
                alter, octave = _number(pitch, "alter"), _number(pitch, "octave")
                shift = shifts.get(element.findtext("staff", "1").strip(), shifts.get(None, 0))
                name = "" if shift else f"{letter}{'#' * alter}{'b' * -alter}{octave}"
                element.set("id", new_id := f"pitched-{len(found)}")
                found[new_id] = 12 * (octave + 1) + _STEPS[letter] + alter + shift, name
    return found


def _number(parent: Element, tag: str) -> int:
    """To the nearest whole number, and 0 if it is absent."""
    return round(min(max(float(parent.findtext(tag) or 0), -128), 128))


def _without_leads(tree: Element) -> str:
    """The MEI less its grace notes and arpeggios, for which Verovio would delay other notes."""
    tree = copy.deepcopy(tree)
    for parent in tree.iter():
        parent[:] = [x for x in parent if not (x.get("grace") or x.tag == f"{{{_MEI}}}arpeg")]
    ElementTree.register_namespace("", _MEI)
    return ElementTree.tostring(tree, "unicode")


def _notes_and_bars(
    tree: Element,
    pitches: dict[str, tuple[int, str]],
    starts: dict[str, tuple[float, float]],
    ends: dict[str, tuple[float, float]],
) -> tuple[list[list[Any]], list[list[Any]]]:
    """Rows of the fields of `ScoreNotes` and of `Bars`."""
    tied_to = {_target(x, "startid"): _target(x, "endid") for x in tree.iter("tie")}
    continuations = set(tied_to.values())
    ornamented = {_target(x, "startid") for tag in _ORNAMENTS for x in tree.iter(tag)}
    notes: list[list[Any]] = []
    bars: list[list[Any]] = []
    beat, lengths = 1.0, []
    length = 4.0
    for element in tree.iter():
        count, unit = (element.get(x, element.get(f"meter.{x}", "")) for x in ("count", "unit"))
        if count.isdigit() and unit.isdigit() and int(unit):
            beat, length = beat_quarters(int(count), int(unit)), 4 * int(count) / int(unit)
        if element.tag != "measure" or element.get(_ID) not in starts:
            continue
        bar_start = starts[element.attrib[_ID]]
        number = element.get("n", str(len(bars) + 1))
        bars.append([*bar_start, beat, bar_start[0], number, element.get(_ID)])
        lengths.append(length)
        for staff in element.iter("staff"):
            for layer in staff.iter("layer"):
                written = list(_notes_in(layer))
                # A grace note has the time of the next note, or else of the end of the last.
                following = max([bar_start, *(ends.get(x.attrib[_ID], (0, 0)) for x, _ in written)])
                for note, around in reversed(written):
                    name = note.attrib[_ID]
                    start = following = starts.get(name, following)
                    if name in continuations or name not in pitches or not _is_played(note, around):
                        continue
                    chain = list(itertools.islice(_tied(name, tied_to), 256))
                    end = max(ends.get(x, start) for x in chain)
                    is_ornamented = any(
                        x.tag in _TREMOLOS or x.get(_ID) in ornamented for x in [note, *around]
                    )
                    pitch, spelling = pitches[name]
                    place = [int(staff.get("n", 1)), len(bars) - 1]
                    texts = " ".join(chain), spelling
                    notes.append([*start, *end, pitch, *place, is_ornamented, *texts])
    # A short bar at the start, or after another short one, is an upbeat.
    is_after_short = True
    for (bar, next_bar), length in zip(itertools.pairwise(bars), lengths, strict=False):
        is_short = next_bar[0] - bar[0] < length - 1e-6
        if is_short and is_after_short:
            bar[3] = next_bar[0] - length
        is_after_short = is_short and not is_after_short
    return notes, bars


def beat_quarters(count: int, unit: int) -> float:
    """The length of a beat in a time signature. 6/8 has two beats, and 3/8 three."""
    return 4 / unit * (3 if count > 3 and count % 3 == 0 else 1)


def _notes_in(parent: Element, *around: Element) -> Iterator[tuple[Element, tuple[Element, ...]]]:
    """Each note, with the chords, beams and tremolos that it is in."""
    for child in parent:
        if child.tag == "note":
            yield child, around
        else:
            yield from _notes_in(child, *around, child)


def _is_played(note: Element, around: tuple[Element, ...]) -> bool:
    """Cues are someone else's. Tablature has no note names, and mostly doubles a staff."""
    is_cue = any(x.get("cue") == "true" and not x.get("grace") for x in [note, *around])
    return "pname" in note.attrib and not is_cue


def _tied(name: str, tied_to: dict[str, str]) -> Iterator[str]:
    while name:
        yield name
        name = tied_to.get(name, "")


def _target(element: Element, attribute: str) -> str:
    return element.get(attribute, "").removeprefix("#")


def _jumps(tree: Element) -> list[list[str]]:
    """The ids of the bars before and after each repeat sign, ending, da capo and coda."""
    sections = {
        f"#{x.get(_ID)}": [bar.attrib[_ID] for bar in x.iter("measure")]
        for x in tree.iter()
        if x.tag in ("section", "ending")
    }
    names = (name for x in tree.iter("expansion") for name in x.get("plist", "").split())
    played = [sections[name] for name in names if sections.get(name)]
    return [[before[-1], after[0]] for before, after in itertools.pairwise(played)]
