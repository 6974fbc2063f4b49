"""Restoring and warm-starting a graph whose variables may have other names, or be more."""

import collections
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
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


class StoredArrays(Mapping[str, np.ndarray]):
    """A checkpoint's variables as the model in `graph` reads them, which is after its migration.

    Each is read when it is asked for. Those that a migration isn't shown, such as partitioned
    ones, stay as they are.

    Attributes:
        shapes: Each one's shape, by name.
        migrated: Those that the migration added or changed, which no op can read from the files.
    """

    def __init__(self, graph: tf.Graph, checkpoint: str) -> None:
        self._read = tf.train.NewCheckpointReader(checkpoint).get_tensor
        self.shapes = checkpoint_shapes(checkpoint)
        self.migrated: Arrays = {}
        for migrate in graph.get_collection(_MIGRATION):
            old = CheckpointArrays(checkpoint)
            if (new := migrate(old)) is not old:
                self.migrated = {
                    name: x for name, x in new.items() if not _is_same(x, old.get(name))
                }
                gone = {*old, OBJECT_GRAPH}
                self.shapes = {name: x for name, x in self.shapes.items() if name not in gone}
                self.shapes |= {name: np.shape(x) for name, x in new.items()}

    def __len__(self) -> int:
        return len(self.shapes)

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.shapes:
            raise KeyError(name)
        return self.migrated[name] if name in self.migrated else self._read(name)


def _is_same(new: np.ndarray, old: np.ndarray | None) -> bool:
    return old is not None and np.asarray(new).dtype == old.dtype and np.array_equal(new, old)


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
        stored = StoredArrays(sess.graph, save_path)
        slots: dict[str, str] = {}
        if OBJECT_GRAPH not in stored.shapes:  # Saver has its own way with TF2 checkpoints.
            variables = sess.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
            slots = _slots_under_another_strategy(variables, stored.shapes)
            if not self._is_own:
                names = _match_names(variables, stored.shapes, self._aliases, save_path)
                if any(names.get(n) != slots.get(n, n) for n in map(saved_name, variables)):
                    _assign(sess, variables, names, stored)
                    return
        if stored.migrated:
            _feed_saver(self._saver, sess, stored, slots, save_path)
        elif not (slots and restore_renamed(self._saver, sess, save_path, slots)):
            self._saver.restore(sess, save_path)


def names_to_restore(saver: tf.train.Saver, graph: tf.Graph) -> dict[tf.Tensor, list[str]]:
    """The names that each of a Saver's restore ops reads, by the tensor that holds them."""
    return {op.inputs[1]: _strings(op.inputs[1]) for op in _restore_ops(saver, graph)}


def _restore_ops(saver: tf.train.Saver, graph: tf.Graph) -> list[tf.Operation]:
    file_name = graph.get_tensor_by_name(saver.saver_def.filename_tensor_name)
    return [op for op in file_name.consumers() if op.type == "RestoreV2"]


def _strings(constant: tf.Tensor) -> list[str]:
    """Unlike `tf.get_static_value`, this leaves the tensor feedable."""
    return [text.decode() for text in constant.op.get_attr("value").string_val]


def _feed_saver(
    saver: tf.train.Saver,
    session: tf.Session,
    arrays: Arrays,
    names: Mapping[str, str],
    source: str,
) -> None:
    """Restores with `arrays` in place of the files, reading some variables by other `names`."""
    feeds = {}
    for op in _restore_ops(saver, session.graph):
        for output, name, spec in zip(op.outputs, *map(_strings, op.inputs[1:]), strict=True):
            if (array := arrays.get(names.get(name, name))) is None:
                raise MissingVariableError(source, f"{name} not found there")
            if spec:  # A partition's: the whole shape, then start,length:start,length.
                spans = (map(int, span.split(",")) for span in spec.split()[-1].split(":"))
                array = array[tuple(slice(start, start + size) for start, size in spans)]
            feeds[output] = array
    session.run(saver.saver_def.restore_op_name, feeds)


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
    _assign(session, variables, _match_names(variables, _shapes(arrays), aliases, source), arrays)


def _shapes(arrays: Arrays) -> Mapping[str, tuple[int, ...]]:
    if isinstance(arrays, StoredArrays):
        return arrays.shapes
    return {name: np.shape(array) for name, array in arrays.items()}


def _match_names(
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
        _check_shape(variable, stored, shapes[stored], source)
        names[name] = stored
    if missing[False]:
        raise MissingVariableError(source, f"{_some(missing[False])} not found there")
    if renamed := [f"{stored} as {name}" for name, stored in names.items() if name != stored]:
        logger().info("Renamed while loading %s: %s.", source, _some(renamed))
    if fresh := [name for name in missing[True] if name != "global_step"]:
        logger().warning("Not in %s, so freshly initialised: %s.", source, _some(fresh))
    return names


def _check_shape(variable: tf.Variable, name: str, stored: tuple[int, ...], source: str) -> None:
    part = _part(variable)
    shape = tf.TensorShape(part.full_shape) if part else variable.shape
    if not shape.is_compatible_with(stored):
        raise WrongShapeError(
            source,
            f"{name} has shape {list(stored)} in the checkpoint and {shape.as_list()} in the model",
        )


def saved_name(variable: tf.Variable) -> str:
    """The name under which a Saver stores `variable`, or the whole that it is a part of."""
    part = _part(variable)
    return part.full_name if part else variable.op.name


def _assign(
    session: tf.Session,
    variables: list[tf.Variable],
    names: Mapping[str, str],
    arrays: Arrays,
) -> None:
    stored = [variable for variable in variables if saved_name(variable) in names]
    feeds = {}
    for variable in stored:
        value = _share_of(variable, arrays[names[saved_name(variable)]])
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
    all variables, the variables themselves, or a function that lists them once the graph is built.
    None takes only those in `var_name_to_vocab_info`.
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
    stored = StoredArrays(tf.get_default_graph(), checkpoint)
    if changed := [name for name in vocabularies if old_names.get(name, name) in stored.migrated]:
        raise UserError(
            f"{_some(changed)} of {checkpoint} needs migrating, so var_name_to_vocab_info can't "
            "apply to it. Warm-start without that first, and then from that run."
        )
    if callable(chosen):
        chosen = chosen()
    # TensorFlow alone can tell which variable each key of a `tf.train.Checkpoint` stands for.
    if chosen is not None and OBJECT_GRAPH not in stored.shapes:
        variables = _variables(chosen)
        # TensorFlow checks those that the settings single out.
        singled_out = {*vocabularies, *old_names}
        plain = [variable for variable in variables if saved_name(variable) not in singled_out]
        old_names |= _match_names(plain, stored.shapes, aliases, checkpoint)
        migrated = {
            name: stored[old_names.pop(name)]
            for name in set(map(saved_name, variables))
            if old_names.get(name) in stored.migrated
        }
        _initialise_from(migrated, [v for v in variables if saved_name(v) in migrated], checkpoint)
        from_files = {*old_names, *vocabularies}
        chosen = [variable for variable in variables if saved_name(variable) in from_files]
    tf.train.warm_start(checkpoint, chosen, vocabularies, old_names)


def model_state() -> list[tf.Variable]:
    """The default graph's weights and statistics: all but the step and `OPTIONAL_VARIABLES`."""
    optional = _optional_names(tf.get_default_graph())
    return [v for v in tf.global_variables() if v.trainable or saved_name(v) not in optional]


def _initialise_from(arrays: Arrays, variables: list[tf.Variable], source: str) -> None:
    for variable in variables:
        name = saved_name(variable)
        _check_shape(variable, name, np.shape(arrays[name]), source)
        value = _share_of(variable, arrays[name])
        # As `tf.train.init_from_checkpoint` does: there is no public way.
        variable._initializer_op = tf.assign(variable, value).op


def _variables(chosen: Any) -> list[tf.Variable]:
    if isinstance(chosen, str):
        return tf.trainable_variables(chosen)
    found = [
        variable
        for item in chosen
        for variable in (tf.global_variables(item) if isinstance(item, str) else [item])
    ]
    return list({variable.name: variable for variable in found}.values())
