"""Our `HParams`, with the quirks of the old class that old programs rely on."""

from collections.abc import Mapping
from typing import Any, Self

from estimator_trainer.config import hparams
from estimator_trainer.errors import UserError

__all__ = ["HParams", "parse_values"]


class UnknownHParamError(UserError, KeyError):
    """The old class raised `ValueError` from `parse`, and `KeyError` from the setters."""

    __str__ = UserError.__str__


class HParams(hparams.HParams):
    """Hyperparameters as attributes. Each keeps the type of its default."""

    def __init__(self, hparam_def: None = None, model_structure: Any = None, **kwargs: Any) -> None:
        if hparam_def is not None:
            raise UserError(
                "HParams cannot read an HParamDef. Give the values as keywords, and store them "
                "with to_json."
            )
        self._model_structure = model_structure
        super().__init__(**kwargs)

    def add_hparam(self, name: str, value: Any) -> None:
        """Declares a new hparam. One whose value is None may be declared again."""
        if name in vars(self) and getattr(self, name) is None:
            delattr(self, name)
            self._types.pop(name, None)
        super().add_hparam(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also takes what the old class pickled."""
        vars(self).update(state)
        if "_hparam_types" in state:
            self._types = vars(self).pop("_hparam_types")

    def set_from_map(self, values_map: Mapping[str, Any]) -> Self:
        """The older name of `override_from_dict`."""
        return self.override_from_dict(values_map)

    def get_model_structure(self) -> Any:
        return self._model_structure

    def set_model_structure(self, model_structure: Any) -> None:
        self._model_structure = model_structure

    @property
    def _hparam_types(self) -> dict[str, tuple[type, bool]]:
        return self._types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"

    def _type_of(self, name: str) -> tuple[type, bool]:
        try:
            return super()._type_of(name)
        except UserError as error:
            raise UnknownHParamError(str(error)) from None

    def _checked(self, name: str, value: Any) -> Any:
        kind, is_list = self._type_of(name)
        if is_list or kind in (bool, int, float, str, type(None)):
            return super()._checked(name, value)
        # A function, a dtype or a dict may give way to any other object.
        return value


def parse_values(
    values: str, type_map: Mapping[str, type], ignore_unknown: bool = False
) -> dict[str, Any]:
    """The values in a string such as `a=1,b=[2,3]`. `c[1]=4` gives `{"c": {1: 4}}`."""
    parsed: dict[str, Any] = {}
    reader = HParams()
    for assignment in hparams.assignments(values):
        name, position, _ = assignment
        if name not in type_map and ignore_unknown:
            continue
        reader._types = {known: (kind, position is not None) for known, kind in type_map.items()}
        value = reader._from_text(assignment)
        items = parsed.get(name, {})
        if name in parsed and (
            position is None or not isinstance(items, dict) or position in items
        ):
            raise UserError(f"The hparam {name!r} is set twice. Keep one.")
        parsed[name] = value if position is None else items | {position: value}
    return parsed
