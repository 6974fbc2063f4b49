"""Verovio's SVG, made fit for a page: cleaned, with its bars outlined and its notes marked.

A score may come from anyone. So only shapes and text are kept, and none of its ids, classes, links,
styles or colours. Lengths are in the SVG's own units.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

_TAGS = {"svg", "defs", "g", "use", "text", "tspan"}
_TAGS |= {"path", "polygon", "polyline", "rect", "ellipse", "circle", "line"}
_ATTRIBUTE = re.compile(
    r"viewBox|transform|d|points|[cdr]?[xy][12]?|r|width|height|text-anchor"
    r"|font-(family|size|style|weight)|(fill|stroke)-[a-z]+"
)
_GLYPH = re.compile(r"#?[0-9A-F]{4}-\w+")
_FONT = re.compile(r"font-family: '(\w+)';\s*src: url\((data:[\w/;=-]+,[\w+/=]+)\)")
_NUMBER = re.compile(r"-?\d+\.?\d*")
# Verovio's classes whose text it sets in another style.
_STYLES = dict.fromkeys(("ending", "fing", "reh", "tempo"), "bold")
_STYLES |= dict.fromkeys(("dir", "dynam", "mNum"), "italic")
_STEPS = (0, 0, 1, 1, 2, 3, 3, 4, 4, 5, 5, 6)
_USUAL_SPACE = 170.0
# More names than this would hide a bar's notes.
_MOST_LABELS = 6


class Mark(NamedTuple):
    """`kind` is `wrong`, `missed`, `unsure` or `added`. An added note is placed by its pitch."""

    kind: str
    label: str
    beat: float
    pitch: int


class Head(NamedTuple):
    """A note head that the performance reaches. Its element gets the id `note-{number}`."""

    number: int
    #: Its beat and pitch, if added notes may be placed by them.
    place: tuple[float, int] | None = None
    mark: Mark | None = None


class Measure(NamedTuple):
    """A printed bar that the performance reaches. Its outline gets the id `bar-{number}`."""

    number: int
    added: Sequence[Mark] = ()


class Sheet(NamedTuple):
    """One page, with the numbers of its `Measure`s and the data URL of each font that it uses."""

    svg: str
    width: float
    height: float
    measures: list[int]
    fonts: dict[str, str]


def marked_sheet(svg: str, measures: Mapping[str, Measure], heads: Mapping[str, Head]) -> Sheet:
    """The page `svg`, on which all but the `measures` and `heads` with these ids are faint."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    fonts = dict(_FONT.findall("".join(style.text or "" for style in root.iter("style"))))
    # Our own attributes, for the elements that the score's ids lead to.
    ours: dict[Element, dict[str, str]] = {}
    drawn, numbers = {}, []
    for bar in _groups(root, "measure"):
        if measure := measures.get(bar.get("id", "")):
            drawn[bar] = _outline_and_marks(bar, measure, heads, ours)
            numbers.append(measure.number)
        elif measures:
            ours[bar] = {"class": "unplayed"}
    ours |= {bar: {"class": "bar"} for bar in drawn}
    _clean(root, ours)
    for bar, (outline, marks) in drawn.items():
        bar[:] = [outline, *bar, *marks]
    *_, width, height = _numbers(root.get("viewBox"))
    return Sheet(ElementTree.tostring(root, "unicode"), width, height, numbers, fonts)


def _groups(parent: Element, kind: str) -> list[Element]:
    return [x for x in parent.iter("g") if x.get("class", "").partition(" ")[0] == kind]


def _numbers(text: str | None) -> list[float]:
    return list(map(float, _NUMBER.findall(text or "")))


def _clean(element: Element, ours: Mapping[Element, dict[str, str]]) -> list[Element]:
    """What takes the place of `element`. Groups that say nothing give way to their contents."""
    old, classes = element.attrib, element.get("class", "").split()
    if element.tag not in {*_TAGS, "a"} or "placeholder" in classes:
        return []
    kept = {name: value for name, value in old.items() if _ATTRIBUTE.fullmatch(name)}
    kept |= {x: old[x] for x in ("id", "href") if _GLYPH.fullmatch(old.get(x, ""))}
    kept |= {x: "none" for x in ("fill", "stroke") if old.get(x) == "none"}
    kept |= {"visibility": "hidden"} if old.get("visibility") == "hidden" else {}
    kept |= {"class": _STYLES[classes[0]]} if classes and classes[0] in _STYLES else {}
    element.attrib = kept | ours.get(element, {})
    element[:] = [new for child in element for new in _clean(child, ours)]
    is_idle = element.tag == "a" or (element.tag == "g" and not element.attrib)
    return list(element) if is_idle else [element]


def _outline_and_marks(
    bar: Element, measure: Measure, heads: Mapping[str, Head], ours: dict[Element, dict[str, str]]
) -> tuple[Element, list[Element]]:
    staves = _groups(bar, "staff")
    lines = [_numbers(line.get("d"))[:4] for staff in staves for line in staff.findall("path")]
    ends = np.array([line for line in lines if len(line) == 4] or [[0.0] * 4])
    (left, top, _, _), (_, _, right, bottom) = ends.min(0), ends.max(0)
    space = ends[1, 1] - top if len(ends) > 4 else _USUAL_SPACE
    box = {"x": left, "y": top - 2 * space, "width": right - left}
    box["height"] = bottom - top + 4 * space
    outline = Element("rect", _attributes(id=f"bar-{measure.number}", **box))

    placed: list[tuple[Mark, float, float]] = []
    known = []  # The beat, pitch, x and y of each head.
    for note in _groups(bar, "note"):
        head, glyph = heads.get(note.get("id", "")), note.find("g[@class='notehead']/use")
        if head is None:
            ours[note] = {"class": "unplayed"}
            continue
        ours[note] = {"id": f"note-{head.number}"} | (
            {"class": head.mark.kind} if head.mark else {}
        )
        if glyph is not None:
            x, y = _numbers(glyph.get("transform"))[:2]
            known += [(*head.place, x + 0.6 * space, y)] if head.place else []
            placed += [(head.mark, x + 0.6 * space, y)] if head.mark else []
    known.sort()
    for mark in measure.added:
        x, y = (left + right) / 2, top - space
        if known:
            beats, _, xs, _ = zip(*known, strict=True)
            x = float(np.interp(mark.beat, [*beats, beats[-1] + 1], [*xs, right - space]))
            # A black key may be spelled either way, so a white one is the surer guide.
            _, pitch, _, y = min(known, key=lambda n: abs(n[1] - mark.pitch) + 6 * _is_black(n[1]))
            y += (_step(pitch) - _step(mark.pitch)) * space / 2
        placed.append((mark, x, min(max(y, top - 5 * space), bottom + 5 * space)))
    return outline, _symbols(placed, space)


def _step(pitch: int) -> int:
    return 7 * (pitch // 12) + _STEPS[pitch % 12]


def _is_black(pitch: int) -> bool:
    return _step(pitch) == _step(pitch - 1)


def _symbols(placed: Sequence[tuple[Mark, float, float]], space: float) -> list[Element]:
    """The page defines a shape for each kind, in hundredths of a staff space."""
    has_labels = sum(bool(mark.label) for mark, _, _ in placed) <= _MOST_LABELS
    taken = [(x, y, space) for _, x, y in placed]  # The centre and half the width of each.
    groups = []
    for mark, x, y in sorted(placed, key=lambda entry: entry[2]):
        transform = f"translate({x:.0f} {y:.0f}) scale({space / 100:g})"
        groups.append(Element("g", {"class": f"mark {mark.kind}", "transform": transform}))
        SubElement(groups[-1], "use", href=f"#{mark.kind}-shape")
        if has_labels and mark.label:
            at, half = y - 1.9 * space, 0.45 * space * len(mark.label)
            while any(abs(x - a) < half + c and abs(at - b) < 1.4 * space for a, b, c in taken):
                at -= space / 2
            taken.append((x, at, half))
            SubElement(groups[-1], "text", y=f"{50 + 100 * (at - y) / space:.0f}").text = mark.label
    return groups


def _attributes(**values: float | str) -> dict[str, str]:
    return {name: x if isinstance(x, str) else f"{x:.0f}" for name, x in values.items()}
