"""Reading what old libraries wrote: HDF5, YAML, protoc's modules and Keras's Lambda layers."""

import ast
import functools
import os
import types
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from typing import Any

from estimator_trainer.errors import UserError
from estimator_trainer.legacy import libraries
from estimator_trainer.legacy.shims import add

_OLD_PROTOC = b"DESCRIPTOR = _descriptor.FileDescriptor("
_BUILD_MESSAGES = """
from google.protobuf.internal import builder as _builder
_builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
_builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())
"""


def restore_h5py(h5py: Any) -> None:
    """h5py 2 gave ASCII strings as bytes and UTF-8 strings as text, wherever they were stored."""
    import numpy as np

    if (libraries.pinned_major("h5py") or 2) > 2:
        return
    read_attribute, read_data = h5py.AttributeManager.__getitem__, h5py.Dataset.__getitem__
    open_file, write_attribute = h5py.File.__init__, h5py.AttributeManager.create

    def has_strings(dtype: Any, encoding: str) -> bool:
        return h5py.check_string_dtype(dtype) == (encoding, None)

    def attribute(attributes: Any, name: str) -> Any:
        value = read_attribute(attributes, name)
        if has_strings(attributes.get_id(name).dtype, "ascii"):
            return _each_string(value, str, str.encode)
        return value

    def create(attributes: Any, name: str, data: Any, *args: Any, **options: Any) -> None:
        is_bytes = isinstance(data, list | tuple) and {*map(type, data)} == {bytes}
        write_attribute(attributes, name, np.array(data) if is_bytes else data, *args, **options)

    def data(dataset: Any, *args: Any, **options: Any) -> Any:
        value = read_data(dataset, *args, **options)
        is_text = dataset.dtype.kind == "O" and has_strings(dataset.dtype, "utf-8")
        return _each_string(value, bytes, bytes.decode) if is_text else value

    def open_in_any_mode(
        file: Any, name: Any, mode: str | None = None, *args: Any, **named: Any
    ) -> None:
        """With no mode, it opened a file for writing if it could, or made one."""
        if mode is None:
            is_path = isinstance(name, str | bytes | os.PathLike)
            mode = (
                "a" if is_path and (os.access(name, os.W_OK) or not os.path.exists(name)) else "r"
            )
        open_file(file, name, mode, *args, **named)

    h5py.AttributeManager.__getitem__, h5py.Dataset.__getitem__ = attribute, data
    h5py.AttributeManager.create = create
    h5py.Dataset.asstr = lambda dataset, *args, **options: dataset
    h5py.File.__init__ = open_in_any_mode
    add(h5py.Dataset, "value", property(lambda dataset: dataset[()]))


def _each_string(value: Any, kind: type, convert: Callable[..., Any]) -> Any:
    if isinstance(value, kind):
        return convert(value, "utf-8", "surrogateescape")
    if hasattr(value, "flat"):
        value.flat = [_each_string(item, kind, convert) for item in value.flat]
    return value


def restore_yaml(yaml: Any) -> None:
    """`Loader` was optional. The full loader reads tuples too, and calls no code."""
    for name in "load", "load_all":
        setattr(yaml, name, _with_default_loader(getattr(yaml, name), yaml.FullLoader))


def _with_default_loader(load: Callable[..., Any], default: type) -> Callable[..., Any]:
    @functools.wraps(load)
    def old_load(stream: Any, Loader: type = default) -> Any:
        return load(stream, Loader)

    return old_load


def allow_descriptors(descriptor: Any) -> None:
    """Lets a descriptor's constructor look it up in the pool, as it did until protobuf 4."""
    if descriptor._USE_C_DESCRIPTORS:
        unchecked = types.SimpleNamespace(_CheckCalledFromGeneratedFile=lambda: None)
        descriptor._message = types.SimpleNamespace(
            **vars(descriptor._message) | {"Message": unchecked}
        )


def load_old_protoc_output(spec: ModuleSpec) -> None:
    """Has a `_pb2.py` file from protoc before 3.20 build its classes as a current one does.

    Such a file assigns to its descriptors, which only protobuf's slow Python implementation allows.
    """
    loader = spec.loader
    if isinstance(loader, SourceFileLoader) and _OLD_PROTOC in loader.get_data(loader.path):
        spec.loader = _OldProtocLoader(spec.name, loader.path)


class _OldProtocLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> types.CodeType:
        module = ast.parse(self.get_data(self.path), self.path)
        end = 1 + next(
            place
            for place, statement in enumerate(module.body)
            if isinstance(statement, ast.Assign)
            and ast.unparse(statement.targets[0]) == "DESCRIPTOR"
        )
        # gRPC's stubs used to come last in the same file.
        stubs = [
            x for x in module.body[end:] if isinstance(x, ast.Try | ast.ClassDef | ast.FunctionDef)
        ]
        module.body[end:] = [*ast.parse(_BUILD_MESSAGES).body, *stubs]
        return compile(module, self.path, "exec", dont_inherit=True)


def explain_old_lambdas(generic_utils: Any) -> None:
    load = generic_utils.func_load

    @functools.wraps(load)
    def load_or_explain(*args: Any, **options: Any) -> Any:
        try:
            return load(*args, **options)
        except (EOFError, SystemError, ValueError):
            raise UserError(
                "This model has a Lambda layer that is saved as an older Python's bytecode, which "
                "this Python can't run. Build the model with the program's own code, then call "
                "model.load_weights() on the same file."
            ) from None

    generic_utils.func_load = load_or_explain
