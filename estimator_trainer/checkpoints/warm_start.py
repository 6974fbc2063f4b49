"""Starting a new run from another's weights."""

import collections
import os
from collections.abc import Mapping
from typing import Any, Self

import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.files import checkpoint_shapes, find_checkpoint
from estimator_trainer.checkpoints.restore import (
    OBJECT_GRAPH,
    Aliases,
    match_names,
    migrated_arrays,
    saved_name,
)
from estimator_trainer.logs import logger

__all__ = ["VocabInfo", "WarmStartSettings", "as_warm_start_settings", "warm_start"]

VocabInfo = tf.train.VocabInfo


class WarmStartSettings(
    collections.namedtuple(
        "WarmStartSettings",
        "ckpt_to_initialize_from vars_to_warm_start var_name_to_vocab_info "
        "var_name_to_prev_var_name",
    )
):
    """Which weights to take from which checkpoint.

    `vars_to_warm_start` is a regular expression over the trainable variables, a list of them over
    all variables, or the variables themselves. None takes only those in `var_name_to_vocab_info`.
    """

    __slots__ = ()

    def __new__(
        cls,
        ckpt_to_initialize_from: str | bytes | os.PathLike[str],
        vars_to_warm_start: Any = ".*",
        var_name_to_vocab_info: Mapping[str, Any] | None = None,
        var_name_to_prev_var_name: Mapping[str, str] | None = None,
    ) -> Self:
        if not ckpt_to_initialize_from:
            raise ValueError(
                f"ckpt_to_initialize_from is {ckpt_to_initialize_from!r}. Give WarmStartSettings "
                "a checkpoint, its folder or a SavedModel."
            )
        return super().__new__(
            cls,
            ckpt_to_initialize_from,
            vars_to_warm_start,
            var_name_to_vocab_info or {},
            var_name_to_prev_var_name or {},
        )


def as_warm_start_settings(source: Any) -> WarmStartSettings | None:
    """The settings that an Estimator's `warm_start_from` stands for."""
    if source is None or isinstance(source, WarmStartSettings):
        return source
    if isinstance(source, str | bytes | os.PathLike):
        return WarmStartSettings(source)
    raise ValueError(f"warm_start_from is {source!r}. Pass a path or WarmStartSettings.")


def warm_start(settings: WarmStartSettings, aliases: Aliases | None) -> None:
    """Makes the chosen variables of the default graph initialise from the checkpoint."""
    checkpoint = find_checkpoint(settings.ckpt_to_initialize_from)
    logger().info("Taking the initial weights from %s.", checkpoint)
    chosen, vocabularies = settings.vars_to_warm_start, settings.var_name_to_vocab_info
    old_names = dict(settings.var_name_to_prev_var_name)
    shapes = checkpoint_shapes(checkpoint)
    if arrays := migrated_arrays(tf.get_default_graph(), checkpoint):
        _initialise_from(arrays, _variables(chosen), aliases, checkpoint)
        return
    # TensorFlow alone can tell which variable each key of a `tf.train.Checkpoint` stands for.
    if chosen is not None and OBJECT_GRAPH not in shapes:
        variables = _variables(chosen)
        # TensorFlow checks those that the settings single out.
        singled_out = {*vocabularies, *old_names}
        plain = [variable for variable in variables if saved_name(variable) not in singled_out]
        old_names |= match_names(plain, shapes, aliases, checkpoint)
        chosen = [
            v for v in variables if saved_name(v) in old_names or saved_name(v) in singled_out
        ]
    tf.train.warm_start(checkpoint, chosen, vocabularies, old_names)


def _initialise_from(
    arrays: Mapping[str, Any], variables: list[tf.Variable], aliases: Aliases | None, source: str
) -> None:
    names = match_names(variables, {name: x.shape for name, x in arrays.items()}, aliases, source)
    for variable in variables:
        if stored := names.get(saved_name(variable)):
            # As `tf.train.init_from_checkpoint` does: there is no public way.
            variable._initializer_op = tf.assign(variable, arrays[stored]).op


def _variables(chosen: Any) -> list[tf.Variable]:
    if isinstance(chosen, str):
        return tf.trainable_variables(chosen)
    found = [
        variable
        for item in chosen
        for variable in (tf.global_variables(item) if isinstance(item, str) else [item])
    ]
    return list({variable.name: variable for variable in found}.values())
