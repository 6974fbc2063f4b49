"""Documents as rows of word ids, or of bytes."""

import collections
import json
import pickletools
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError
from estimator_trainer.legacy import differences

__all__ = ["ByteProcessor", "CategoricalVocabulary", "VocabularyProcessor", "tokenizer"]

_FORMAT_VERSION = 1
_WORD = re.compile(
    r"""
      [A-Z]{2,} (?![a-z])        # The HTTP of HTTPServer.
    | [A-Z][a-z]+ (?=[A-Z])      # The My of MyServer.
    | [\w'-]+
    """,
    re.VERBOSE,
)

_Tokenizer = Callable[[Iterable[str]], Iterable[list[str]]]


def tokenizer(iterator: Iterable[str]) -> Iterator[list[str]]:
    """The words of each document."""
    return (_WORD.findall(document) for document in iterator)


class CategoricalVocabulary:
    """Gives each new category the next id, until it is frozen. Id 0 is the unknown one."""

    def __init__(self, unknown_token: str = "<UNK>", support_reverse: bool = True) -> None:
        self._freq: dict[Any, int] = collections.Counter()
        self._freeze = False
        self._number([unknown_token])

    def __len__(self) -> int:
        return len(self._mapping)

    def freeze(self, freeze: bool = True) -> None:
        self._freeze = freeze

    def get(self, category: Any) -> int:
        """The id of a category."""
        if category not in self._mapping and not self._freeze:
            self._mapping[category] = len(self._mapping)
            self._reverse_mapping.append(category)
        return self._mapping.get(category, 0)

    def add(self, category: Any, count: int = 1) -> None:
        """Counts a category."""
        if self.get(category):
            self._freq[category] += count

    def trim(self, min_frequency: int, max_frequency: int = -1) -> None:
        """Keeps the categories whose counts lie strictly between, and numbers them by count."""
        kept = {
            category: count
            for category, count in self._freq.items()
            if count > min_frequency and not 0 < max_frequency <= count
        }
        order = sorted(kept, key=lambda item: (-kept[item], isinstance(item, str), item))
        self._freq = collections.Counter(kept)
        self._number([self._reverse_mapping[0], *order])

    def reverse(self, class_id: int) -> Any:
        """The category of an id."""
        return self._reverse_mapping[class_id]

    def _number(self, categories: list[Any]) -> None:
        self._reverse_mapping = categories
        self._mapping = {category: number for number, category in enumerate(categories)}


class VocabularyProcessor:
    """Maps documents to `max_document_length` word ids, cut or padded with 0."""

    def __init__(
        self,
        max_document_length: int,
        min_frequency: int = 0,
        vocabulary: CategoricalVocabulary | None = None,
        tokenizer_fn: _Tokenizer | None = None,
    ) -> None:
        self.max_document_length = max_document_length
        self.min_frequency = min_frequency
        self.vocabulary_ = vocabulary or CategoricalVocabulary()
        self._tokenizer = tokenizer_fn or tokenizer

    def fit(self, raw_documents: Iterable[str], unused_y: None = None) -> Self:
        """Learns the words that occur more than `min_frequency` times."""
        for words in self._tokenizer(raw_documents):
            for word in words:
                self.vocabulary_.add(word)
        if self.min_frequency > 0:
            self.vocabulary_.trim(self.min_frequency)
        self.vocabulary_.freeze()
        return self

    def transform(self, raw_documents: Iterable[str]) -> Iterator[np.ndarray]:
        for words in self._tokenizer(raw_documents):
            ids = [self.vocabulary_.get(word) for word in list(words)[: self.max_document_length]]
            yield np.array(ids + [0] * (self.max_document_length - len(ids)), np.int64)

    def fit_transform(
        self, raw_documents: Iterable[str], unused_y: None = None
    ) -> Iterator[np.ndarray]:
        return self.fit(raw_documents).transform(raw_documents)

    def reverse(self, documents: Iterable[Iterable[int]]) -> Iterator[str]:
        """Rows of ids as text."""
        return (" ".join(map(self.vocabulary_.reverse, ids)) for ids in documents)

    def save(self, filename: str) -> None:
        """Writes the words as JSON, with the name of the tokenizer."""
        differences.log("vocabulary_file")
        stored = {
            "version": _FORMAT_VERSION,
            "max_document_length": int(self.max_document_length),
            "min_frequency": int(self.min_frequency),
            "tokenizer": [self._tokenizer.__module__, self._tokenizer.__name__],
            "words": self.vocabulary_._reverse_mapping,
        }
        with tf.io.gfile.GFile(filename, "w") as file:
            json.dump(stored, file)

    @classmethod
    def restore(cls, filename: str) -> Self:
        """Reads a file that `save` wrote, here or in TensorFlow 1."""
        with tf.io.gfile.GFile(filename, "rb") as file:
            data = file.read()
        try:
            stored = json.loads(data) if data.startswith(b"{") else _from_old_file(data)
            if stored["version"] > _FORMAT_VERSION:
                raise ValueError("a newer release wrote it")
            vocabulary = CategoricalVocabulary()
            vocabulary._number(stored["words"])
            vocabulary.freeze()
            split = _loaded_function(*stored["tokenizer"])
            return cls(stored["max_document_length"], stored["min_frequency"], vocabulary, split)
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(f"Cannot read the vocabulary {filename}: {error}.") from None


class ByteProcessor:
    """Maps documents to `max_document_length` bytes of UTF-8, cut or padded with 0."""

    def __init__(self, max_document_length: int) -> None:
        self.max_document_length = max_document_length

    def fit(self, x: Any) -> None:
        """There is nothing to learn."""

    def transform(self, x: Iterable[Any]) -> Iterator[np.ndarray]:
        length = self.max_document_length
        for document in x:
            yield np.frombuffer(
                tf.compat.as_bytes(document)[:length].ljust(length, b"\0"), np.uint8
            )

    fit_transform = transform

    def reverse(self, x: Iterable[np.ndarray]) -> Iterator[str]:
        return (row.astype(np.uint8).tobytes().strip(b"\0").decode(errors="ignore") for row in x)


def _loaded_function(module: str, name: str) -> _Tokenizer:
    """A file may name only a function of the program's own modules, and imports nothing."""
    if module == __name__ or module.startswith("tensorflow."):
        return tokenizer
    function = getattr(sys.modules.get(module), name, None)
    if (
        not isinstance(function, types.FunctionType)
        or module.split(".")[0] in sys.stdlib_module_names
    ):
        raise ValueError(f"define or import its tokenizer, {module}.{name}, first")
    return function


def _from_old_file(data: bytes) -> dict[str, Any]:
    """The fields of a pickled processor, picked from its list of constants. Nothing is run."""
    values: list[Any] = []
    memo = {}
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name.endswith("PUT"):
            memo[argument] = values[-1]
        elif opcode.name.endswith("GET"):
            values.append(memo[argument])
        elif opcode.name not in ("MARK", "SETITEM", "SETITEMS"):
            values.append(argument)

    def position_of(field: str) -> int:
        return values.index(field) + 1

    ids = {}
    position = position_of("_mapping") + 1
    while isinstance(values[position], str) and type(values[position + 1]) is int:
        ids[values[position]] = values[position + 1]
        position += 2
    return {
        "version": 0,
        "max_document_length": int(values[position_of("max_document_length")]),
        "min_frequency": int(values[position_of("min_frequency")]),
        "tokenizer": str(values[position_of("_tokenizer")]).split(),
        "words": sorted(ids, key=ids.__getitem__),
    }
