"""Restoring and warm-starting a graph whose variables may have other names, or be more."""

import collections
import itertools
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.files import checkpoint_shapes, find_checkpoint
from estimator_trainer.checkpoints.keras_names import other_spellings
from estimator_trainer.checkpoints.reader import CheckpointArrays
from estimator_trainer.errors import UserError
from estimator_trainer.logs import logger

OPTIONAL_VARIABLES = "optional_variables"
"""The collection of variables, such as optimizer slots, that a checkpoint need not have."""

Aliases = Callable[[str], Iterable[str]]
"""Given a variable's name, the other names that it may have in a checkpoint."""

Arrays = Mapping[str, np.ndarray]

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_MIGRATION = ("estimator_trainer", "migration")
_BETA_POWER = re.compile(r"(.*/)(beta\d_power)(_\d+)?")

VocabInfo = tf.train.VocabInfo


class CheckpointMismatchError(UserError, tf.errors.OpError):
    """A checkpoint that was not made by this model.

    Its two kinds are also the TensorFlow errors that tf.estimator let through.

    Attributes:
        checkpoint: The checkpoint's prefix.
        problem: The variable and what is wrong with it.
    """

    def __init__(self, checkpoint: str, problem: str) -> None:
        message = f"The checkpoint {checkpoint} does not fit the model: {problem}."
        tf.errors.OpError.__init__(self, None, None, message, tf.errors.INVALID_ARGUMENT)
        self.args = (message,)
        self.checkpoint = checkpoint
        self.problem = problem

    def __str__(self) -> str:
        return self.args[0]


class MissingVariableError(CheckpointMismatchError, tf.errors.NotFoundError):
    """The checkpoint lacks one of the model's weights."""


class WrongShapeError(CheckpointMismatchError, tf.errors.InvalidArgumentError):
    """A weight has another shape in the checkpoint."""


def migrate_on_restore(migrate: Callable[[Arrays], Arrays]) -> None:
    """Lets the model in the default graph load the checkpoints of its earlier designs.

    Call it in the `model_fn`. `migrate` gets a checkpoint's `CheckpointArrays`, and returns today's
    variables, or its argument itself if there is nothing to change.
    """
    tf.get_collection_ref(_MIGRATION)[:] = [migrate]


def migrated_arrays(graph: tf.Graph, checkpoint: str) -> Arrays | None:
    """The variables of `checkpoint` after the graph's migration, if that changes them."""
    for migrate in graph.get_collection(_MIGRATION):
        stored = CheckpointArrays(checkpoint)
        if (arrays := migrate(stored)) is not stored:
            return arrays
    return None


class Restorer:
    """Stands in for a `Saver` where a session is restored.

    Args:
        is_own: Whether the model brought `saver`. That may store any variables under any names,
            so the checkpoint is not checked against the graph.
    """

    def __init__(
        self, saver: tf.train.Saver, aliases: Aliases | None, *, is_own: bool = False
    ) -> None:
        self._saver = saver
        self._aliases = aliases
        self._is_own = is_own

    def restore(self, sess: tf.Session, save_path: str) -> None:
        """Restores every global variable, or raises `CheckpointMismatchError`."""
        shapes = checkpoint_shapes(save_path)
        if arrays := migrated_arrays(sess.graph, save_path):
            load_arrays(sess, arrays, self._aliases, save_path)
            return
        if OBJECT_GRAPH not in shapes:  # Saver has its own way with TF2 checkpoints.
            variables = sess.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
            slots = _slots_under_another_strategy(variables, shapes)
            if not self._is_own:
                names = match_names(variables, shapes, self._aliases, save_path)
                if any(names.get(n) != slots.get(n, n) for n in map(saved_name, variables)):
                    read = tf.train.NewCheckpointReader(save_path).get_tensor
                    _assign(sess, variables, names, read)
                    return
            if slots and restore_renamed(self._saver, sess, save_path, slots):
                return
        self._saver.restore(sess, save_path)


def names_to_restore(saver: tf.train.Saver, graph: tf.Graph) -> dict[tf.Tensor, list[str]]:
    """The names that each of a Saver's restore ops reads, by the tensor that holds them."""
    return {
        op.inputs[1]: [name.decode() for name in op.inputs[1].op.get_attr("value").string_val]
        for op in graph.get_tensor_by_name(saver.saver_def.filename_tensor_name).consumers()
        if op.type == "RestoreV2"
    }


def restore_renamed(
    saver: tf.train.Saver, session: tf.Session, checkpoint: str, names: Mapping[str, str]
) -> bool:
    """Restores, reading some variables by other `names`. False if that concerns none of them."""
    feeds = {
        tensor: [names.get(name, name) for name in own]
        for tensor, own in names_to_restore(saver, session.graph).items()
        if any(name in names for name in own)
    }
    if feeds:
        ops = saver.saver_def
        session.run(ops.restore_op_name, {ops.filename_tensor_name: checkpoint, **feeds})
    return bool(feeds)


def load_arrays(session: tf.Session, arrays: Arrays, aliases: Aliases | None, source: str) -> None:
    """Sets every global variable from `arrays`, with no Saver and no new op."""
    variables = session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    shapes = {name: np.shape(array) for name, array in arrays.items()}
    _assign(session, variables, match_names(variables, shapes, aliases, source), arrays.__getitem__)


def match_names(
    variables: Iterable[tf.Variable],
    shapes: Mapping[str, tuple[int, ...]],
    aliases: Aliases | None,
    source: str,
) -> dict[str, str]:
    """For each variable that `source` has, its name there. Logs what is renamed or missing."""
    names: dict[str, str] = {}
    missing: dict[bool, list[str]] = collections.defaultdict(list)
    variables = list(variables)
    optional = _optional_names(variables[0].graph) if variables else set()
    slots = _slots_under_another_strategy(variables, shapes)
    own = set(map(saved_name, variables))
    spellings = other_spellings(variables[0].graph, own, shapes) if variables else {}
    for variable in variables:
        name = saved_name(variable)
        candidates = [name] if name in shapes or not aliases else aliases(name)
        stored = next((other for other in candidates if other in shapes), slots.get(name))
        if stored in (None, name):
            stored = spellings.get(name, stored)
        if stored is None:
            missing[name in optional].append(name)
            continue
        part = _part(variable)
        shape = tf.TensorShape(part.full_shape) if part else variable.shape
        if not shape.is_compatible_with(shapes[stored]):
            raise WrongShapeError(
                source,
                f"{stored} has shape {list(shapes[stored])} in the checkpoint and "
                f"{shape.as_list()} in the model",
            )
        names[name] = stored
    if missing[False]:
        raise MissingVariableError(source, f"{_some(missing[False])} not found there")
    if renamed := [f"{stored} as {name}" for name, stored in names.items() if name != stored]:
        logger().info("Renamed while loading %s: %s.", source, _some(renamed))
    if fresh := [name for name in missing[True] if name != "global_step"]:
        logger().warning("Not in %s, so freshly initialised: %s.", source, _some(fresh))
    return names


def saved_name(variable: tf.Variable) -> str:
    """The name under which a Saver stores `variable`, or the whole that it is a part of."""
    part = _part(variable)
    return part.full_name if part else variable.op.name


def _assign(
    session: tf.Session,
    variables: list[tf.Variable],
    names: Mapping[str, str],
    read: Callable[[str], np.ndarray],
) -> None:
    stored = [variable for variable in variables if saved_name(variable) in names]
    feeds = {}
    for variable in stored:
        value = _share_of(variable, read(names[saved_name(variable)]))
        for copy in getattr(variable, "values", [variable]):  # A mirrored one has several.
            feeds[copy.initializer.inputs[1]] = value
    session.run([variable.initializer for variable in stored], feeds)
    # Second, because a moving average starts from the weight that it follows.
    if fresh := [v.initializer for v in variables if saved_name(v) not in names]:
        session.run(fresh)


def _slots_under_another_strategy(
    variables: Iterable[tf.Variable], shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, str]:
    """The checkpoint's names for optimizer variables that are named otherwise in this graph.

    A version 1 optimizer inside a variable scope names its variables one way with replicas and
    another way without, because a strategy reopens the scope and ignores partitioners.
    """
    by_name = {saved_name(variable): variable for variable in variables}
    missing, spare = by_name.keys() - shapes.keys(), shapes.keys() - by_name.keys()
    found: dict[str, str] = {}
    for name in missing:
        if by_name[name].trainable:
            continue
        # With replicas a slot is SCOPE/WEIGHT/SLOT. A partition's is SCOPE/WEIGHT/part_0/SLOT, and
        # is saved as WEIGHT/ and what follows the first len("WEIGHT/part_0/") characters of that.
        candidates = [re.sub(r"/part_\d+/", "/", by_name[name].op.name)]
        steps = name.split("/")
        for start, stop in itertools.combinations(range(1, len(steps)), 2):
            if (weight := "/".join(steps[start:stop])) in by_name:
                partitioned = "/".join([*steps[:stop], "part_0", *steps[stop:]])
                candidates.append(f"{weight}/{partitioned[len(f'{weight}/part_0/') :]}")
        if stored := next((candidate for candidate in candidates if candidate in spare), None):
            found[name] = stored
    ours, theirs = _beta_powers(missing), _beta_powers(spare)
    for key, names in ours.items():
        if len(names) == len(theirs[key]):
            found.update(zip(names, theirs[key], strict=True))
    return found


def _beta_powers(names: Iterable[str]) -> dict[str, list[str]]:
    """Adam's step counters by their plain name: `a/b/a_1/beta1_power` under `a/b/beta1_power`."""
    groups = collections.defaultdict(list)
    for name in sorted(names):
        if match := _BETA_POWER.fullmatch(name):
            *outer, inner = match[1].split("/")[:-1]
            is_reopened = inner in outer or re.sub(r"_\d+$", "", inner) in outer
            groups["/".join([*outer, *([] if is_reopened else [inner]), match[2]])].append(name)
    return groups


def _optional_names(graph: tf.Graph) -> set[str]:
    return {"global_step", *map(saved_name, graph.get_collection(OPTIONAL_VARIABLES))}


def _part(variable: tf.Variable) -> Any:
    """Where a partition lies in its whole. TensorFlow has no public way to ask."""
    return getattr(variable, "_save_slice_info", None)


def _share_of(variable: tf.Variable, whole: np.ndarray) -> np.ndarray:
    """What `variable`, which may be a partition, holds of the `whole` that is stored."""
    if not (part := _part(variable)):
        return whole
    spans = zip(part.var_offset, part.var_shape, strict=True)
    return whole[tuple(slice(start, start + size) for start, size in spans)]


def _some(names: list[str]) -> str:
    logger().debug("In full: %s", names)
    more = f" and {len(names) - 4} more" if len(names) > 4 else ""
    return ", ".join(names[:4]) + more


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
        if vocabularies:
            raise UserError(
                f"{checkpoint} needs migrating, so var_name_to_vocab_info can't apply to it. "
                "Warm-start without it first, and then from that run."
            )
        if missing := [name for name in old_names.values() if name not in arrays]:
            raise MissingVariableError(checkpoint, f"{_some(missing)} not found there")
        arrays = {**arrays, **{name: arrays[old] for name, old in old_names.items()}}
        _initialise_from(arrays, _variables(chosen or []), aliases, checkpoint)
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
            variable._initializer_op = tf.assign(variable, _share_of(variable, arrays[stored])).op


def _variables(chosen: Any) -> list[tf.Variable]:
    if isinstance(chosen, str):
        return tf.trainable_variables(chosen)
    found = [
        variable
        for item in chosen
        for variable in (tf.global_variables(item) if isinstance(item, str) else [item])
    ]
    return list({variable.name: variable for variable in found}.values())
