"""The table of the trained models that come with the package."""

from __future__ import annotations

from pathlib import Path

from estimator_trainer.errors import UserError, did_you_mean

__all__ = ["AUTO", "BUNDLED_MODELS", "CHOOSER_FOLDER", "DEFAULT_MODEL", "bundled_folder"]

_FOLDER = Path(__file__).resolve().parents[1] / "bundled"

#: The default for transcribing recordings. It is no model, but a choice of one for each.
AUTO = "auto"
#: The network that `AUTO` chooses by.
CHOOSER_FOLDER = _FOLDER / "chooser"
#: The default wherever one model is needed, as for the test.
DEFAULT_MODEL = "piano"
#: Each name, and the folder of its checkpoint.
BUNDLED_MODELS = {name: _FOLDER / name for name in ("piano", "fast", "any", "live")}


def bundled_folder(name: str) -> Path:
    """Where the model of this `name` is. `bundled` names the default one."""
    if name == AUTO:
        raise UserError(
            f"{AUTO} chooses a model for each whole recording that is transcribed. Here one model "
            f"is needed, so name one of {', '.join(BUNDLED_MODELS)}."
        )
    folder = BUNDLED_MODELS.get(DEFAULT_MODEL if name == "bundled" else name)
    if folder is None:
        raise UserError(
            f"There is no bundled model {name!r}.{did_you_mean(name, [*BUNDLED_MODELS, AUTO])} "
            f"They are {', '.join(BUNDLED_MODELS)}. For one that you trained, give its --run_dir."
        )
    return folder
