"""The flags that describe a generator and its training. A run stores them."""

from __future__ import annotations

from pathlib import Path

from estimator_trainer import HParams, RunRecord
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.data.files import safe_name
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.inversion.layers import LAYER_NAMES
from estimator_trainer.runs.settings import hparams_from_flags

__all__ = [
    "RECIPE",
    "add_layer_flag",
    "add_settings_flags",
    "export_folder",
    "find_export",
    "read_settings",
]

RECIPE = "inversion"
#: The weights depend on these. The last two come from the records.
_FIXED = ("layer_name", "dense_units", "shape", "log_offset")
_FREE = (
    *("embedding_generator", "batch_size", "buffer_size", "seed"),
    *("generator_lr", "discriminator_lr", "lr_schedule", "adv_loss_weight", "l1_loss_weight"),
    *("validation_epochs", "save_checkpoint_steps"),
)
_LIMITS = ("epochs", "max_minutes")


def add_layer_flag(flags: Flags) -> None:
    flags.choice("layer_name", "fc1_1", LAYER_NAMES, "The layer; embedding is any vector.")


def add_settings_flags(flags: Flags) -> None:
    add_layer_flag(flags)
    flags.string("embedding_generator", "VGGish", "A name for the teacher, in the export's folder.")
    flags.integer("dense_units", 4096, "The width of a vector generator's dense layers.", 1)
    flags.integer("batch_size", 256, "Patches in a step.", 1)
    flags.integer(
        "buffer_size", 500, "1 keeps the tracks' order; all else shuffles whole epochs.", 1
    )
    flags.number("generator_lr", 1e-4, "The generator's learning rate.", 0)
    flags.number("discriminator_lr", 1e-4, "The discriminator's.", 0)
    flags.choice("lr_schedule", "constant", ("constant", "budget"), "budget falls to 0 by the end.")
    flags.number("adv_loss_weight", 1, "The weight of fooling the discriminator.", 0)
    flags.number("l1_loss_weight", 100, "The weight of the mean absolute error.", 0)
    flags.integer("seed", 0, "Seeds the weights, the order, the patches drawn and dropout.", 0)


def read_settings(args: Args, record: RunRecord | None) -> HParams:
    stored = record.hparams if record else {}
    hp = hparams_from_flags(args, stored, fixed=_FIXED, free=_FREE, limits=_LIMITS)
    if not (hp.adv_loss_weight or hp.l1_loss_weight):
        raise UserError(
            "--adv_loss_weight and --l1_loss_weight are both 0: nothing would be learnt."
        )
    return hp


def export_folder(base: Path, hp: HParams) -> Path:
    losses = "_".join(name for name in ("l1", "adv") if hp.get(f"{name}_loss_weight"))
    return Path(base, f"{safe_name(hp.embedding_generator)}_{hp.layer_name}", losses)


def find_export(args: Args) -> Path:
    """`--saved_model_path` itself, or the one generator below it that the given flags leave."""
    base = Path(args.saved_model_path)
    found = [
        file.parent for depth in range(3) for file in base.glob(f"{'*/' * depth}saved_model.pb")
    ]
    if "layer_name" in args.given:
        found = [f for f in found if f == base or f.parent.name.endswith(f"_{args.layer_name}")]
    if len(found) != 1:
        listed = f"Name one of {', '.join(map(str, sorted(found)))}." if found else "Train first."
        raise UserError(f"--saved_model_path={base} holds {len(found)} such generators. {listed}")
    return found[0]
