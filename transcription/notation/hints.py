"""What a user knows of the music, read as musicians type it."""

from __future__ import annotations

import re
import unicodedata

from estimator_trainer.data.tables import parse_secs
from estimator_trainer.errors import UserError
from transcription.notation.written import LETTERS, QUARTER, Hints, Metre

_PLAIN_SIGNS = str.maketrans("♯♭\N{MINUS SIGN}\N{EN DASH}\N{FRACTION SLASH}", "#b--/")
_METRE_SIGNS = {
    **dict.fromkeys(("c", "common", "commontime", "𝄴"), Metre(4, 4)),
    **dict.fromkeys(("c|", "¢", "cut", "cuttime", "allabreve", "𝄵"), Metre(2, 2)),
}
_METRE = re.compile(r"([1-9][0-9]?) ?[/:\- ] ?(1|2|4|8|16|32)(?: ?time)?")
_KEY = re.compile(r"([a-g])(#|sharp|b|flat|)(major|maj|minor|min|m|)")
_SIGNATURE = re.compile(r"([0-7])(#+|sharps?|b+|flats?)")
_NOTE_VALUES = {
    1: ("whole", "semibreve"),
    2: ("half", "minim", "h", "𝅗𝅥"),
    4: ("quarter", "crotchet", "q", "♩"),
    8: ("eighth", "quaver", "e", "♪"),
    16: ("sixteenth", "semiquaver", "𝅘𝅥𝅯"),
    32: ("thirtysecond", "demisemiquaver"),
    64: ("sixtyfourth", "hemidemisemiquaver"),
}
_DOTTED_QUARTER = 3 * QUARTER // 2
_NUMBER = r"[0-9]{1,4}(?:[.,][0-9]+)?"
_TEMPO = re.compile(rf"(?:(.+)=)?(?:~|ca?\.?)?({_NUMBER})(?:-({_NUMBER}))?(?:bpm)?")
# The middle of each word's usual range, in beats a minute.
_TEMPO_WORDS = {
    **{"grave": 40, "largo": 50, "lento": 54, "larghetto": 63, "adagio": 66, "andante": 84},
    **{"andantino": 92, "moderato": 108, "allegretto": 116, "allegro": 132, "vivace": 160},
    **{"presto": 180, "prestissimo": 208},
}


def parse_hints(
    *,
    metre: str | tuple[int, int] | None = None,
    key: str | int | None = None,
    tempo: str | float | None = None,
    downbeat: str | float | None = None,
    shortest: str | int | None = None,
) -> Hints:
    """`Hints` from values such as `metre="6/8"`, `key="F# minor"` and `shortest="16th"`."""
    parsed = None if metre is None else _metre(metre)
    beats, unit = (None, None) if tempo is None else _tempo(tempo, parsed)
    return Hints(
        metre=parsed,
        key=None if key is None else _key(key),
        tempo=beats,
        is_compound=parsed is None and unit == _DOTTED_QUARTER,
        downbeat_secs=None if downbeat is None else parse_secs("downbeat", downbeat),
        shortest_ticks=None if shortest is None else _shortest(shortest),
    )


def _normal(value: object) -> str:
    """With single spaces, and plain signs and digits for typeset ones."""
    text = unicodedata.normalize("NFKC", str(value)).translate(_PLAIN_SIGNS)
    return " ".join(text.split())


def _metre(value: str | tuple[int, int]) -> Metre:
    text = _normal("/".join(map(str, value)) if isinstance(value, tuple) else value).lower()
    if match := _METRE.fullmatch(text):
        return Metre(int(match[1]), int(match[2]))
    if metre := _METRE_SIGNS.get(re.sub("[ _-]", "", text)):
        return metre
    raise UserError(f"metre={value} must be a time signature, such as 3/4, 6/8, C or cut.")


def _key(value: str | int) -> int:
    text = _normal(value)
    if re.fullmatch(r"[+-]?[0-7]", text):
        return int(text)
    text = re.sub("[ _:-]", "", text).removesuffix(".")
    if match := _SIGNATURE.fullmatch(text.lower()):
        return int(match[1]) * (1 if match[2][0] in "#s" else -1)
    if not (match := _KEY.fullmatch(text.lower())):
        raise UserError(
            f"key={value} must be a key or a signature, such as G, Bb, 'F# minor', Dm or '3 flats'."
        )
    letter, accidental, mode = match.groups()
    if not mode and text[0].islower():
        name = text[0].upper() + text[1:]
        raise UserError(f"key={value} may be major or minor. Write {name} or {name}m.")
    sharps = 0 if not accidental else 1 if accidental[0] in "#s" else -1
    is_minor = mode.startswith("min") or (mode == "m" and text.endswith("m"))
    fifths = LETTERS.index(letter.upper()) - 1 + 7 * sharps - 3 * is_minor
    # No signature has over seven accidentals: D sharp major is written as E flat.
    return fifths - 12 * (fifths > 7) + 12 * (fifths < -7)


def _note_ticks(text: str) -> int | None:
    """The length of a note such as `16`, `1/16`, `16th`, `semiquaver` or `dotted quarter`."""
    text = re.sub(r"[ _-]|notes?", "", text.lower())
    match = re.fullmatch(r"(dotted)?(?:1/)?(.+?)(?:(?<=[0-9])(?:th|nd))?s?(\.)?", text)
    for count, names in _NOTE_VALUES.items():
        if match and match[2] in (str(count), *names):
            return 4 * QUARTER // count * (3 if match[1] or match[3] else 2) // 2
    return None


def _shortest(value: str | int) -> int:
    text, is_triplet = re.subn(r"triplets?|(?<=[0-9])t$", "", _normal(value).lower())
    if ticks := _note_ticks(text):
        return ticks * (2 if is_triplet else 3) // 3
    raise UserError(f"shortest={value} must be a note value, such as 8, 1/16, 16th or semiquaver.")


def _tempo(value: str | float, metre: Metre | None) -> tuple[float, int | None]:
    """Beats a minute, and the length of the note in which they were given, if any."""
    text = _normal(value).lower().replace(" ", "")
    if text in _TEMPO_WORDS:
        return _TEMPO_WORDS[text], None
    match = _TEMPO.fullmatch(text)
    unit = _note_ticks(match[1]) if match and match[1] else None
    if not match or (match[1] and not unit):
        raise UserError(f"tempo={value} must be beats a minute, such as 96, 'q.=60' or andante.")
    low, high = (float(x.replace(",", ".")) for x in (match[2], match[3] or match[2]))
    if metre is None and unit not in (None, QUARTER, _DOTTED_QUARTER):
        raise UserError(f"tempo={value} depends on which note is the beat. Give the metre too.")
    return (low + high) / 2 * (unit / metre.beat_ticks if unit and metre else 1), unit
