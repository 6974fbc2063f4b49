"""`tf.train.Example` records as NumPy arrays, at any place in a set of TFRecord files."""

import bisect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from estimator_trainer.data.tfrecord import read_record, record_offsets
from estimator_trainer.errors import UserError

__all__ = ["Example", "ExampleFiles", "serialize_example"]

_LISTED = 20

# The classes are made from the schema, so that no TensorFlow is needed.
_SCHEMA = """
name: "example.proto"
syntax: "proto3"
message_type {
  name: "BytesList"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES }
}
message_type {
  name: "FloatList"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT }
}
message_type {
  name: "Int64List"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 }
}
message_type {
  name: "Feature"
  oneof_decl { name: "kind" }
  field { name: "bytes_list" number: 1 type: TYPE_MESSAGE type_name: ".BytesList" oneof_index: 0 }
  field { name: "float_list" number: 2 type: TYPE_MESSAGE type_name: ".FloatList" oneof_index: 0 }
  field { name: "int64_list" number: 3 type: TYPE_MESSAGE type_name: ".Int64List" oneof_index: 0 }
}
message_type {
  name: "Features"
  nested_type {
    name: "FeatureEntry"
    options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_MESSAGE type_name: ".Feature" }
  }
  field {
    name: "feature" number: 1 label: LABEL_REPEATED
    type: TYPE_MESSAGE type_name: ".Features.FeatureEntry"
  }
}
message_type {
  name: "Example"
  field { name: "features" number: 1 type: TYPE_MESSAGE type_name: ".Features" }
}
"""

# A pool of our own, so that nothing is registered for the rest of the process.
_POOL = descriptor_pool.DescriptorPool()
_POOL.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))

BytesList: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("BytesList"))
ExampleProto: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("Example"))


class Example:
    """One parsed record. Errors call it `name`."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        try:
            self._features = ExampleProto.FromString(data).features.feature
        except DecodeError:
            raise UserError(f"{name} is malformed: create the records again.") from None

    def __contains__(self, key: str) -> bool:
        return key in self._features

    def floats(self, key: str) -> NDArray[np.float32]:
        """A read-only array."""
        values = self._list(key, "float")
        values.DiscardUnknownFields()
        # The packed values end the serialised list. Reading them one by one is far slower.
        packed, count = values.SerializeToString(), len(values.value)
        return np.frombuffer(packed, "<f4", count, len(packed) - 4 * count)

    def integers(self, key: str) -> list[int]:
        return list(self._list(key, "int64").value)

    def bytes(self, key: str) -> bytes:
        return b"".join(self._list(key, "bytes").value)

    def _list(self, key: str, kind: str) -> Any:
        if key not in self._features:
            keys = ", ".join(repr(name[:80]) for name in sorted(self._features)[:_LISTED])
            raise UserError(f"{self.name} has no feature {key!r}. It has {keys or 'none'}.")
        found = self._features[key].WhichOneof("kind")
        if found not in (None, f"{kind}_list"):
            raise UserError(f"{self.name}: the feature {key!r} is a {found}, not a {kind}_list.")
        return getattr(self._features[key], f"{kind}_list")


class ExampleFiles:
    """The records of some files as one sequence. Only their offsets are held in memory."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = list(paths)
        self._offsets: list[NDArray[np.int64]] = []
        self._starts = [0]
        for path in paths:
            with path.open("rb", buffering=0) as file:
                self._offsets.append(np.fromiter(record_offsets(file, str(path)), np.int64))
            self._starts.append(self._starts[-1] + len(self._offsets[-1]))
        if paths and not len(self):
            raise UserError(f"{paths[0]} is empty: create the records again.")

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Example:
        number = bisect.bisect_right(self._starts, index) - 1
        path, place = self._paths[number], index - self._starts[number]
        try:
            with path.open("rb") as file:
                data = read_record(file, str(path), int(self._offsets[number][place]))
        except OSError as error:
            raise UserError(f"{path} can't be read: {error.strerror}.") from None
        return Example(f"{path} (record {place})", data)


def serialize_example(values: Mapping[str, bytes | int | Sequence[int] | NDArray[Any]]) -> bytes:
    """An array becomes a float list, in row-major order."""
    example = ExampleProto()
    for name, value in values.items():
        feature = example.features.feature[name]
        if isinstance(value, bytes):
            feature.bytes_list.value.append(value)
        elif isinstance(value, np.ndarray):
            feature.float_list.MergeFromString(_packed(value))
        else:
            feature.int64_list.value.extend([value] if isinstance(value, int) else value)
    return example.SerializeToString(deterministic=True)


def _packed(array: NDArray[Any]) -> bytes:
    """A serialised float list. Going through Python's floats would take 12 times the memory."""
    # A packed list has the layout of a field of bytes with the same number.
    return BytesList(value=[np.asarray(array, "<f4").tobytes()]).SerializeToString()
