"""The flags that describe a student and its input, checked without TensorFlow.

A run stores them, so a later command gives only those that it changes.
"""

import os
import re
from typing import NamedTuple

from estimator_trainer import HParams, RunRecord
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.errors import UserError
from estimator_trainer.runs.settings import hparams_from_flags

#: By `model_type`, the name in `keras.applications`.
EFFICIENTNETS = {
    **{f"efficientnetb{n}": f"EfficientNetB{n}" for n in range(8)},
    **{f"efficientnetv2b{n}": f"EfficientNetV2B{n}" for n in range(4)},
    **{f"efficientnetv2{b}{n.lower()}": f"EfficientNetV2{n}" for n in "SML" for b in ("b", "")},
}
_SIZES = ("tiny", "small", "large", "debug")
_MOBILENET = re.compile(rf"mobilenet_({'|'.join(_SIZES)})_(\d+\.?\d*|\.\d+)_(true|false)")
_MAX_ALPHA = 10

_FRILL = ("mobilenet_size", "alpha", "average_pool", "bottleneck_dimension")
_BOTTLENECK = ("quantize_aware_training", "compression_op")
#: The weights depend on these.
_STUDENT = (
    *_FRILL,
    *_BOTTLENECK,
    "comp_rank",
    "model_type",
    "truncate_output",
    "output_dimension",
)
_MODES = ("precomputed_targets", "precomputed_frontend_and_targets", "teacher_model_hub")
_SOURCE = (*_MODES, "output_key", "samples_key", "frontend_key", "target_key")
_INPUT = (*_SOURCE, "min_length", "pad_short_clips", "normalize_to_pm_one")
_TRAINING = (
    *("train_batch_size", "lr", "lr_schedule", "spec_augment", "shuffle_buffer_size", "seed"),
    *("comp_freq", "alpha_step_size", "comp_begin_step", "comp_end_step"),
    *("measurement_store_interval", "checkpoint_max_to_keep"),
)
_SHORT_NAMES = {
    "ms": "mobilenet_size",
    "al": "alpha",
    "ap": "average_pool",
    "bd": "bottleneck_dimension",
    "qat": "quantize_aware_training",
    "cop": "compression_op",
    "mt": "model_type",
    "tr": "truncate_output",
}
_LIMITS = ("training_steps", "num_epochs", "max_minutes")


class Trunk(NamedTuple):
    """`name` is a MobileNet's size or a key of `EFFICIENTNETS`."""

    name: str
    alpha: float
    average_pool: bool


def add_student_flags(flags: Flags) -> None:
    flags.integer("output_dimension", None, "The width of the targets.", 1)
    flags.choice("mobilenet_size", "small", _SIZES, "FRILL: the MobileNetV3.")
    flags.number("alpha", 1.0, "FRILL: its width multiplier.")
    flags.boolean("average_pool", False, "FRILL: average-pool its last feature map, not flatten.")
    flags.integer(
        "bottleneck_dimension", None, "FRILL: the embedding's width; 0 is the trunk's.", 0
    )
    flags.boolean("quantize_aware_training", False, "FRILL: 8-bit quantization in the bottleneck.")
    flags.boolean("compression_op", False, "FRILL: factorise the bottleneck into low-rank form.")
    flags.integer("comp_rank", 100, "The rank of that factorisation.", 1)
    flags.string(
        "model_type",
        None,
        "TRILLsson: mobilenet_SIZE_ALPHA_POOL, such as mobilenet_small_1.0_True, efficientnetb0 to "
        "b7, or efficientnetv2b0 to b3, bS, bM or bL.",
    )
    flags.boolean("truncate_output", False, "TRILLsson: cut or pad the trunk's output to fit.")
    for short, name in _SHORT_NAMES.items():
        flags.alias(short, name)


def add_input_flags(flags: Flags) -> None:
    flags.paths("file_pattern", "TFRecord files: a comma list of globs.", required=True)
    flags.alias("file_patterns", "file_pattern")
    flags.path("teacher_model_hub", None, "The live teacher: a SavedModel folder, or YAMNet.")
    flags.string("output_key", None, "Which of its outputs to learn.")
    flags.boolean("precomputed_targets", False, "The records hold audio and targets.")
    flags.boolean("precomputed_frontend_and_targets", False, "Or log-mel patches and targets.")
    flags.string("samples_key", None, "The feature with the audio.")
    flags.string("frontend_key", None, "The feature with the log-mel patch.")
    flags.string("target_key", None, "The feature with the target.")
    flags.integer("min_length", 16000, "How many samples of a clip are used.", 1)
    flags.alias("ml", "min_length")
    flags.boolean(
        "pad_short_clips", False, "Pad a shorter clip with zeros, instead of dropping it."
    )
    flags.boolean("normalize_to_pm_one", False, "Divide the samples by 32767.")


def add_training_flags(flags: Flags) -> None:
    flags.integer("training_steps", 1000, "The step at which training ends.", 1)
    flags.integer("num_epochs", 50, "Or the epoch. Of the three limits, those given count.", 1)
    flags.alias("e", "num_epochs")
    flags.number("max_minutes", None, "Or how long to train.", 0)
    flags.integer(
        "measurement_store_interval",
        None,
        "Steps between checkpoints: 10, or a hundredth of a long run that keeps all.",
        1,
    )
    flags.integer("checkpoint_max_to_keep", 0, "How many checkpoints to keep; 0 keeps all.", 0)
    flags.integer("train_batch_size", 1, "The batch size in training.", 1)
    flags.alias("tbs", "train_batch_size")
    flags.number("lr", 0.001, "Adam's learning rate.", 0)
    flags.choice("lr_schedule", "constant", ("constant", "budget"), "budget falls to 0 by the end.")
    flags.boolean("spec_augment", False, "SpecAugment: warp and mask the log-mel patches.")
    flags.alias("sa", "spec_augment")
    flags.integer(
        "shuffle_buffer_size", None, "1 keeps the order; all else shuffles whole epochs.", 1
    )
    flags.integer("seed", 0, "Seeds the weights, the order, the crops and the masks.", 0)
    flags.integer("comp_freq", 10, "Steps between two factorisations of the bottleneck.", 1)
    flags.number("alpha_step_size", 0.01, "How much of the full kernel each one phases out.")
    flags.integer("comp_begin_step", 0, "The step at which factorisation begins.", 0)
    flags.integer("comp_end_step", -1, "The step at which it ends; -1 is never.", -1)


def read_settings(args: Args, record: RunRecord | None) -> HParams:
    stored = dict(record.hparams) if record else {}
    if any(getattr(args, name, None) for name in _MODES):
        # Another mode has no use for the last one's keys.
        stored = {name: value for name, value in stored.items() if name not in _SOURCE}
    args.model_type = args.model_type and args.model_type.strip().lower()
    free = [*_INPUT, *_TRAINING]
    hp = hparams_from_flags(args, stored, fixed=_STUDENT, free=free, limits=_LIMITS)
    _check_student(hp, args.given)
    if hasattr(args, "file_pattern"):
        _check_input(hp)
    if hp.teacher_model_hub and os.path.exists(hp.teacher_model_hub):
        hp.teacher_model_hub = os.path.abspath(hp.teacher_model_hub)
    return hp


def trunk_of(hp: HParams) -> Trunk:
    if not hp.model_type:
        return Trunk(hp.mobilenet_size, hp.alpha, hp.average_pool)
    if hp.model_type in EFFICIENTNETS:
        return Trunk(hp.model_type, 1.0, True)
    if match := _MOBILENET.fullmatch(hp.model_type):
        return Trunk(match[1], float(match[2]), match[3] == "true")
    raise UserError(f"--model_type={hp.model_type} is unknown. See --help for the forms.")


def _check_student(hp: HParams, given: frozenset[str]) -> None:
    if hp.output_dimension is None:
        raise UserError("--output_dimension is required: the width of the teacher's output.")
    if not 0 < trunk_of(hp).alpha <= _MAX_ALPHA:
        raise UserError(f"The width multiplier alpha must be above 0 and at most {_MAX_ALPHA}.")
    if hp.model_type:
        for name in (*_FRILL, *_BOTTLENECK):
            if name in given and hp.get(name):
                raise UserError(f"--{name} is FRILL's, and --model_type is TRILLsson's. Drop one.")
    elif hp.bottleneck_dimension is None:
        raise UserError("Give --bottleneck_dimension for a FRILL student, or --model_type.")
    elif hp.truncate_output:
        raise UserError("--truncate_output is TRILLsson's: it needs --model_type.")
    if hp.quantize_aware_training and hp.compression_op:
        raise UserError("--quantize_aware_training and --compression_op exclude each other.")
    for name in _BOTTLENECK:
        if hp.get(name) and not hp.bottleneck_dimension:
            raise UserError(
                f"--{name} acts on the bottleneck: give --bottleneck_dimension above 0."
            )
    if hp.comp_end_step != -1 and hp.comp_end_step <= hp.comp_begin_step:
        raise UserError("--comp_end_step must be -1, or come after --comp_begin_step.")
    if not 0 < hp.alpha_step_size <= 1:
        raise UserError("--alpha_step_size must be above 0 and at most 1.")


def _check_input(hp: HParams) -> None:
    teacher = ["teacher_model_hub", "output_key"]
    if hp.precomputed_frontend_and_targets:
        mode, needed = "--precomputed_frontend_and_targets", ["frontend_key", "target_key"]
        refused = ["precomputed_targets"]
        hp.teacher_model_hub = hp.output_key = None  # The original passes over them too.
    elif hp.precomputed_targets:
        mode, needed, refused = "--precomputed_targets", ["samples_key", "target_key"], teacher
    else:
        mode, needed, refused = "A live teacher", [*teacher, "samples_key"], ["target_key"]
    for name in refused:
        if hp.get(name):
            raise UserError(f"{mode} can't be used with --{name}. Choose one input mode.")
    if missing := [f"--{name}" for name in needed if not hp.get(name)]:
        raise UserError(f"{mode} needs {' and '.join(missing)}. See --help for the input modes.")
