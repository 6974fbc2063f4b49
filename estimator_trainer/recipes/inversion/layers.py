"""The layers that can be inverted, named as VGGish's are."""

from collections.abc import Sequence

from estimator_trainer.errors import UserError

# The shapes that one patch's activations may have. `embedding` is a vector of any width.
_SHAPES: dict[str, list[tuple[int, ...]]] = {
    "features": [(96, 64)],
    "pool1": [(48, 32, 64)],
    "pool2": [(24, 16, 128)],
    "pool3": [(12, 8, 256)],
    "pool4": [(6, 4, 512)],
    "fc1_1": [(4096,)],
    "fc1_2": [(4096,)],
    "fc2": [(128,), (1024,)],  # VGGish's, and YAMNet's.
    "embedding": [],
}
LAYER_NAMES = tuple(_SHAPES)


def check_shape(layer_name: str, shape: Sequence[int], source: str) -> None:
    """Raises `UserError`, which blames `source`, unless `shape` is that layer's."""
    if layer_name not in _SHAPES:
        raise UserError(f"The layer {layer_name!r} is unknown. Choose from {', '.join(_SHAPES)}.")
    fitting = _fitting(shape)
    if layer_name not in fitting:
        wanted = " or ".join(str(list(known)) for known in _SHAPES[layer_name]) or "a vector"
        cure = f" Is it --layer_name={fitting[0]}?" if fitting else ""
        raise UserError(
            f"{source} has the shape {list(shape)}, but {layer_name} is {wanted}.{cure}"
        )


def layer_of(shape: Sequence[int]) -> str:
    """A layer whose activations have `shape`."""
    return next(iter(_fitting(shape)), "embedding")


def _fitting(shape: Sequence[int]) -> list[str]:
    names = [name for name, shapes in _SHAPES.items() if tuple(shape) in shapes]
    is_vector = len(shape) == 1 and shape[0] > 0
    return [*names, "embedding"] if is_vector else names
