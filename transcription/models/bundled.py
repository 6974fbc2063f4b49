"""The table of the trained models that come with the package."""

from __future__ import annotations

from pathlib import Path

from estimator_trainer.errors import UserError, did_you_mean

__all__ = ["BUNDLED_MODELS", "DEFAULT_MODEL", "bundled_folder"]

_FOLDER = Path(__file__).resolve().parents[1] / "bundled"

DEFAULT_MODEL = "piano"
#: Each name, and the folder of its checkpoint.
BUNDLED_MODELS = {name: _FOLDER / name for name in ("piano", "fast", "any")}


def bundled_folder(name: str) -> Path:
    """Where the model of this `name` is. `bundled` names the default one."""
    folder = BUNDLED_MODELS.get(DEFAULT_MODEL if name == "bundled" else name)
    if folder is None:
        raise UserError(
            f"There is no bundled model {name!r}.{did_you_mean(name, BUNDLED_MODELS)} They are "
            f"{', '.join(BUNDLED_MODELS)}. For one that you trained, give its --run_dir."
        )
    return folder
