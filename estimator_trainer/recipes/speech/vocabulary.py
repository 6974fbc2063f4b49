"""The tokens that a model writes, and a transcript as their numbers."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Self

from estimator_trainer.data.tables import read_text
from estimator_trainer.errors import UserError, import_extra

_MAX_MEGABYTES = 8
_MAX_TOKEN_LENGTH = 100
_HAN = re.compile("[\u3400-\u9fff]")
_TONES = re.compile("[āáǎàēéěèīíǐìōóǒòūúǔù]")
_CURLY = "\N{RIGHT SINGLE QUOTATION MARK}"
# A token that goes on with the word before it, as WordPiece writes it.
_WORD_PIECE = re.compile(r"##([^#\s]\S*)")
_SPACE_NAMES = ("[space]", "<space>")


class UnknownToken(UserError):
    """A transcript holds something that the vocabulary cannot spell."""


class Vocabulary:
    """Tokens are numbered from 0. The next number, `blank`, also starts and ends a sentence.

    With `only_chinese`, a transcript that has Chinese characters is cut down to them, and becomes
    pinyin unless the tokens have such characters and no tone marks.
    """

    def __init__(self, tokens: Sequence[str], only_chinese: bool = False) -> None:
        self.tokens = list(tokens)
        self.blank = len(tokens)
        #: What stands between two tokens in a transcript.
        self.separator = " " if " " not in tokens and _are_words(tokens) else ""
        #: Whether some tokens, such as `##ing`, go on with the word before them.
        self.has_word_pieces = any(map(_WORD_PIECE.fullmatch, tokens))
        self._numbers = {token: number for number, token in enumerate(tokens)}
        self._longest = max(map(len, tokens))
        self._only_chinese = only_chinese
        letters = "".join(token for token in tokens if not re.fullmatch(r"<.+>|\[.+\]", token))
        self._is_chinese = bool(_HAN.search(letters)) and not _TONES.search(letters)
        self._fold: Callable[[str], str] = str  # Tokens of both cases leave a transcript's alone.
        if letters.isupper():
            self._fold = str.upper
        elif letters.islower():
            self._fold = str.lower

    @classmethod
    def read(cls, path: Path, only_chinese: bool = False) -> Self:
        """The file at `path`, with a token on each line. `#` starts a comment, but not `##ing`."""
        tokens = []
        for number, line in enumerate(read_text(path, _MAX_MEGABYTES).split("\n"), 1):
            token = _composed(line.strip())
            if not line or _is_comment(token):
                continue
            if not _is_token(token):
                raise UserError(f"{path}, line {number} is not one token in UTF-8: correct it.")
            tokens.append(" " if token.lower() in _SPACE_NAMES else token)
        # Among characters a line of white space is the space. Among words it is a slip.
        are_words = _are_words([token for token in tokens if token.strip()])
        tokens = list(filter(None, tokens)) if are_words else [token or " " for token in tokens]
        if {"S", "/S"} <= set(tokens):  # TensorflowASR's start and end.
            tokens.remove("S")
            tokens.remove("/S")
        if not "".join(tokens).strip():
            raise UserError(f"{path} has no tokens. Write one on each line.")
        return cls(list(dict.fromkeys(tokens)), only_chinese)

    @classmethod
    def of_transcripts(cls, transcripts: Iterable[str], only_chinese: bool = False) -> Self:
        """Their characters in lower case, or with `only_chinese` their syllables."""
        tokens: set[str] = set()
        for transcript in transcripts:
            text = _composed(transcript).replace(_CURLY, "'").lower()
            tokens.update(_pinyin(text) if only_chinese and _HAN.search(text) else text)
        if not tokens:
            raise UserError("Every transcript is empty. Fill in the manifest.")
        return cls(sorted(tokens), only_chinese)

    def written(self, transcript: str) -> str:
        """`transcript` as a perfect model would write it, in the tokens' case and script."""
        text = self._fold(_composed(transcript))
        text = text if _CURLY in self._numbers else text.replace(_CURLY, "'")
        if self._only_chinese and _HAN.search(text):
            return "".join(_HAN.findall(text)) if self._is_chinese else " ".join(_pinyin(text))
        return "".join(text.split()) if self._is_chinese and " " not in self._numbers else text

    def encode(self, transcript: str) -> list[int]:
        """Takes the longest token at each place. Between words or syllables a space needs none."""
        text, start, numbers = self.written(transcript), 0, []
        only_separates = self.separator or (self._only_chinese and _HAN.search(transcript))
        while start < len(text):
            is_inside_word = start > 0 and text[start - 1] != " "
            marks = ("##", "") if self.has_word_pieces and is_inside_word else ("",)
            stops = range(min(start + self._longest, len(text)), start, -1)
            for mark, stop in itertools.product(marks, stops):
                if (token := mark + text[start:stop]) in self._numbers:
                    numbers.append(self._numbers[token])
                    break
            else:
                if text[start] != " ":
                    raise UnknownToken(f"{text[start]!r} is not in the vocabulary")
                if not only_separates:
                    raise UnknownToken("the space is not in it, which a line [SPACE] would cure")
            start = stop
        return numbers


def _is_comment(line: str) -> bool:
    return line.startswith("#") and len(line) > 1 and not _WORD_PIECE.fullmatch(line)


def _is_token(text: str) -> bool:
    # Persian and the Indic scripts are spelt with joiners, which Python doesn't call printable.
    is_visible = all(char.isprintable() or unicodedata.category(char) == "Cf" for char in text)
    return is_visible and len(text.split()) <= 1 and len(text) <= _MAX_TOKEN_LENGTH


def _are_words(tokens: Sequence[str]) -> bool:
    return 2 * sum(len(token) > 1 for token in tokens) > len(tokens)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _pinyin(text: str) -> list[str]:
    syllables = import_extra("pypinyin", "pinyin").pinyin("".join(_HAN.findall(text)))
    return [readings[0] for readings in syllables]
