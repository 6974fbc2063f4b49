"""The public names of TensorFlow 1.15, with their signatures, members and constants.

python signatures.py record signatures.tsv    # With TensorFlow 1.15.5.
python signatures.py compare signatures.tsv   # Under the launcher.
"""

import enum
import functools
import inspect
import json
import re
import sys
import types

import tensorflow as tf

# Other packages, other APIs, and the public API again under another name.
NOT_WALKED = {"compat.v1", "compat.v2", "compiler", "contrib", "core", "examples", "python"}
NOT_WALKED |= {"pywrap_tensorflow", "tools"}


def resolve(name):
    owner, _, member = name.rpartition(".")
    if owner in ("keras.Model", "keras.layers.Layer"):  # In graph mode, they make other classes.
        return getattr(type(resolve(owner)()), member)
    return functools.reduce(getattr, name.split("."), tf)


def public_names(module=tf, prefix=""):
    """Yields (dotted name, value) for all but the modules."""
    for name in sorted(set(dir(module))):
        if name.startswith("_") or prefix + name in NOT_WALKED:
            continue
        value = getattr(module, name, None)
        if not isinstance(value, types.ModuleType):
            if type(value).__name__ != "_Feature":  # As in `from __future__ import division`.
                yield prefix + name, value
        elif value.__name__.startswith(("tensorflow", "keras")) and prefix.count(".") < 4:
            yield from public_names(value, f"{prefix}{name}.")


def shown(value):
    """A default or a constant, in words that do not depend on the release."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, tf.DType):
        return value.name
    if isinstance(value, (bool, type(None), str, bytes)):
        return repr(value)
    if isinstance(value, (int, float)):
        return f"{value:.10g}"
    if isinstance(value, (list, tuple)):
        return f"[{' '.join(map(shown, value))}]"
    return "<object>"


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # Written in C.
        return None
    return [each for each in found if each.name not in ("self", "cls", "_cls")]


def constructor(kind):
    return kind.__new__ if kind.__init__ is object.__init__ else kind.__init__


def describe(value):
    """`(a,b=1,*args)` for what can be called, and `=value` for a constant."""
    if inspect.isdatadescriptor(value) or isinstance(value, functools.partialmethod):
        return "."
    if not callable(value):
        return f"={shown(value)}"
    found = parameters(constructor(value) if inspect.isclass(value) else value)
    if found is None:
        return "(*,**)"
    words = []
    for each in found:
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind)
        default = "" if each.default is each.empty else f"={shown(each.default)}"
        words.append(stars or ("!" * (each.kind == each.KEYWORD_ONLY) + each.name + default))
    return f"({','.join(words)})"


def members(kind, seen):
    """Yields the class's public members, except those that it inherits from a class in `seen`."""
    if hasattr(kind, "DESCRIPTOR"):  # A protocol buffer.
        return
    for name in dir(kind):
        owner = next((base for base in inspect.getmro(kind) if name in vars(base)), kind)
        is_public = not name.startswith("_") or name == "__call__"
        if is_public and owner.__module__ != "builtins" and (owner, name) not in seen:
            seen.add((owner, name))
            yield name, getattr(kind, name, None)


def record(names):
    """Yields (name, description). A second name of one object is described as `@first`."""
    first_names, seen, classes = {}, set(), []
    for name, value in sorted(names, key=lambda item: (item[0].count("."), item[0])):
        first = first_names.setdefault(id(value), name) if callable(value) else name
        yield name, describe(value) if first == name else f"@{first}"
        if first == name and inspect.isclass(value):
            classes.append((name, value))
    for name, kind in sorted(classes, key=lambda item: len(inspect.getmro(item[1]))):
        for member, value in members(kind, seen):
            yield f"{name}.{member}", describe(value)


def mismatch(old, new):
    """Why a call that fits the signature `old` could mean something else under `new`, if so."""
    if old == new or old in (".", "=<object>", "(*,**)") or new in (".", "(*,**)"):
        return None
    if not (old.startswith("(") and new.startswith("(")):
        return f"{old} is {new}"
    before, now = (dict(re.findall(r"([!\w*]+)(=[^,]*)?,", f"{s[1:-1]},")) for s in (old, new))
    in_order = [name for name in now if name[0] not in "!*"]
    problems = []
    for position, (name, default) in enumerate(before.items()):
        found = now.get(name, now.get(f"!{name}", now.get(name.lstrip("!"))))
        if name[0] == "*":
            continue
        if found is None:
            problems += [] if "**" in now else [f"no {name}"]
        elif default and default != found and default != "=<object>":
            problems.append(f"{name}{default} is {name}{found}")
        is_passed_on = "*" in now and position >= len(in_order)
        if name[0] != "!" and not is_passed_on and in_order[position : position + 1] != [name]:
            problems.append(f"{name} moved")
    given = {name.lstrip("!") for name in before}
    problems += [f"needs {name}" for name in in_order if not now[name] and name not in given]
    return "; ".join(problems) or None


def compare(recorded):
    """Yields (name, problem)."""
    absent = set()
    for name, old in recorded.items():
        try:
            value = resolve(name)
        except Exception:
            absent.add(name)
            if name.rpartition(".")[0] not in absent:
                yield name, "missing"
            continue
        new, old = describe(value), recorded[old[1:]] if old[0] == "@" else old
        if name.startswith("raw_ops."):  # They take arguments by name only.
            old = re.sub(r"(?<=[(,])(?=\w+[=,)])", "!", old)
        problem = mismatch(old, new)
        if problem:
            yield name, problem


def main(action, path):
    tf.logging.set_verbosity(tf.logging.ERROR)
    if action == "record":
        with open(path, "w") as file:
            file.writelines(f"{a}\t{b}\n" for a, b in sorted(record(list(public_names()))))
    else:
        with open(path) as file:
            print(json.dumps(dict(compare(dict(line[:-1].split("\t") for line in file)))))


if __name__ == "__main__":
    main(*sys.argv[1:])
