"""What each expression of the program stands for, and which functions it leads to."""

import abc
import ast
import builtins
import contextlib
import dataclasses
import operator
import os
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType

from estimator_trainer.legacy import differences, python2
from estimator_trainer.legacy.check import constants, libraries
from estimator_trainer.legacy.check.findings import Findings
from estimator_trainer.legacy.check.values import (
    Class,
    Flags,
    Function,
    Instance,
    Known,
    Module,
    Reach,
    Scope,
    Value,
)

_IMPORTERS = ("importlib.import_module", "builtins.__import__")
_PATH_EDITS = ("sys.path.append", "sys.path.insert", "sys.path.extend", "site.addsitedir")
# What these libraries are given, such as `main` or a `model_fn`, they call.
_CALL_BACK = ("absl.", "fire.", "keras.", "tensorflow")


@dataclasses.dataclass
class Guard:
    """A `try` around the line that is being read."""

    catches: tuple[type[BaseException], ...]
    reach: Reach
    has_caught: bool = False


@dataclasses.dataclass(frozen=True)
class Place:
    """Where the reader stands."""

    scope: Scope
    reach: Reach
    guards: tuple[Guard, ...] = ()
    results: list[Value] = dataclasses.field(default_factory=list)
    """What the function's `return` statements have given."""

    def at_most(self, reach: Reach) -> "Place":
        return self if self.reach <= reach else dataclasses.replace(self, reach=reach)

    def branches(self, test: Value) -> tuple["Place", "Place"]:
        """The places where `test` is true, and where it is false."""
        truth = constants.compute(bool, test)
        if truth is None:
            return self.at_most(Reach.MAYBE), self.at_most(Reach.MAYBE)
        other = self.at_most(Reach.MAYBE if truth.may_change else Reach.NEVER)
        return (self, other) if truth.value else (other, self)


class Evaluator(abc.ABC):
    """The half of `statements.Reader` that reads expressions."""

    def __init__(self, finder: libraries.Finder, findings: Findings, flags: Sequence[str]) -> None:
        self._finder, self._findings = finder, findings
        self._command_line = constants.CommandLine(flags)
        self._environment = dict(os.environ)
        self._patches: dict[tuple[int, str], Value] = {}
        """What the program has assigned to a library's modules and classes."""

    @abc.abstractmethod
    def _import(self, name: str, node: ast.AST, place: Place) -> Value:
        """Reads or imports a module and its parents, and returns it."""

    @abc.abstractmethod
    def _run(self, function: Function, arguments: Sequence[Value], place: Place) -> Value:
        """Reads a function that is called at `place`, and returns its result."""

    @abc.abstractmethod
    def _mention(self, value: Value, reach: Reach) -> None:
        """Notes that whatever functions `value` holds may be called."""

    def _evaluate(self, node: ast.AST, place: Place) -> Value:
        match node:
            case ast.Constant():
                return Known(node.value)
            case ast.Name():
                return self._mentioned(self._look_up(node, place), place)
            case ast.Attribute():
                owner = self._evaluate(node.value, place)
                return self._mentioned(self._attribute(owner, node.attr, node, place), place)
            case ast.Call():
                return self._call(node, place)
            case ast.Lambda():
                self._operands(node.args, place)
                return self._mentioned(Function(node, place.scope), place)
            case ast.BoolOp():
                return self._short_circuit(node.values, isinstance(node.op, ast.And), place)
            case ast.IfExp():
                if_true, if_false = place.branches(self._evaluate(node.test, place))
                first = self._evaluate(node.body, if_true)
                second = self._evaluate(node.orelse, if_false)
                if Reach.NEVER not in (if_true.reach, if_false.reach):
                    return None
                return first if if_true.reach else second
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                inner = dataclasses.replace(place, scope=Scope(place.scope.module, place.scope))
                for loop in node.generators:
                    self._evaluate(loop.iter, inner)
                    self._assign(loop.target, None, inner)
                    inner = inner.at_most(Reach.MAYBE) if loop.ifs else inner
                self._operands(node, inner)
                return None
            case ast.NamedExpr() | ast.comprehension():
                self._assign(node.target, None, place)
        return _folded(node, self._operands(node, place))

    def _operands(self, node: ast.AST, place: Place) -> list[Value]:
        kinds = (ast.expr, ast.comprehension, ast.keyword)
        children = (child for child in ast.iter_child_nodes(node) if isinstance(child, kinds))
        return [self._hand_over(child, place) for child in children]

    def _hand_over(self, node: ast.AST, place: Place) -> Value:
        """Evaluates what goes where we lose sight of it. Any function of a module may then run."""
        value = self._evaluate(node, place)
        self._mention(value, place.reach)
        return value

    def _mentioned(self, value: Value, place: Place) -> Value:
        if isinstance(value, Function | Class):
            self._mention(value, place.reach)
        return value

    def _short_circuit(self, operands: list[ast.expr], is_and: bool, place: Place) -> Value:
        first = self._evaluate(operands[0], place)
        if len(operands) == 1:
            return first
        onward = place.branches(first)[0 if is_and else 1]
        rest = self._short_circuit(operands[1:], is_and, onward)
        truth = constants.compute(bool, first)
        if truth and truth.value != is_and:
            return first
        if truth:
            return constants.compute(lambda _, last: last, truth, rest)
        last = constants.compute(bool, rest)
        return last if last and last.value != is_and else None

    def _look_up(self, node: ast.Name, place: Place) -> Value:
        scope: Scope | None = place.scope
        while scope:
            if node.id in scope.names:
                return scope.names[node.id]
            scope = scope.parent
        if hasattr(builtins, node.id):
            return Known(getattr(builtins, node.id), f"builtins.{node.id}")
        if not place.scope.module.has_hidden_names and python2.is_python2(NameError(name=node.id)):
            self._fail(NameError(f"{node.id} is not defined. {python2.ADVICE}"), node, place)
        return None

    def _attribute(self, owner: Value, name: str, node: ast.AST, place: Place) -> Value:
        match owner:
            case Module():
                return self._member(owner, name, node, place)
            case Class() | Instance():
                member = (owner if isinstance(owner, Class) else owner.kind).find(name)
                if not isinstance(member, Function):
                    return member if isinstance(member, Class) else None
                first = [each.arg for each in member.node.args.args[:1]]
                if first == ["self"] and isinstance(owner, Instance):
                    return dataclasses.replace(member, receiver=owner)
                return member
            case Flags():
                return self._command_line.values.get(name)
            case Known() if constants.is_namespace(owner):
                return self._library_attribute(owner, name, node, place)
            case Known() if f"{owner.name}.{name}" in _PATH_EDITS:
                return Known(None, f"{owner.name}.{name}")
            case Known():
                return constants.attribute(owner, name)
        return None

    def _library_attribute(self, owner: Known, name: str, node: ast.AST, place: Place) -> Value:
        if (id(owner.value), name) in self._patches:
            return self._patches[id(owner.value), name]
        if name == "FLAGS":
            return Flags()
        if owner.value is os and name in ("environ", "getenv"):
            environment = Known(self._environment, may_change=True)
            return environment if name == "environ" else constants.attribute(environment, "get")
        try:
            found = libraries.attribute(owner, name)
        except Exception as error:
            self._fail(error, node, place, f"{owner.name}.{name}")
            return None
        self._note_differences(found.name, None, node, place)
        return found

    def _member(self, module: Module, name: str, node: ast.AST, place: Place) -> Value:
        if name in module.scope.names:
            return module.scope.names[name]
        for package in module, *module.starred:  # A package may load its submodules lazily.
            with contextlib.suppress(ImportError):
                self._finder.find(f"{package.name}.{name}")
                return self._import(f"{package.name}.{name}", node, place)
        is_complete = module.tree and not (module.has_hidden_names or module.is_loading)
        if is_complete and not hasattr(ModuleType(""), name) and not name.startswith("__"):
            self._fail(AttributeError(f"{module.name} has no {name}."), node, place)
        return None

    def _assign(self, target: ast.expr, value: Value, place: Place) -> None:
        match target:
            case ast.Name():
                place.scope.names[target.id] = value
            case ast.Tuple() | ast.List():
                for index, element in enumerate(target.elts):
                    item = constants.compute(operator.getitem, value, Known(index))
                    self._assign(element, item, place)
            case ast.Starred():
                self._assign(target.value, None, place)
            case ast.Attribute():
                self._mention(value, place.reach)
                self._set_attribute(self._evaluate(target.value, place), target.attr, value, place)
            case ast.Subscript():
                self._mention(value, place.reach)
                owner, key = self._operands(target, place)
                is_environment = isinstance(owner, Known) and owner.value is self._environment
                if is_environment and place.reach == Reach.SURELY:
                    constants.compute(self._environment.__setitem__, key, value)
                elif isinstance(owner, Known) and owner.name == "sys.modules":
                    self._finder.has_unknown_folders = True
                elif ast.unparse(target.value) == "globals()":
                    self._set_hidden_name(target, place)

    def _set_hidden_name(self, node: ast.AST, place: Place) -> None:
        """After `globals()[name] = ...`, with which packages also load the submodules they list."""
        module = place.scope.module
        module.scope.forget_constants(set(module.scope.names) - {"__name__", "__file__"})
        submodules = {each.name for each in pkgutil.iter_modules(module.folders or [])}
        for text in ast.walk(module.tree or node):
            if isinstance(text, ast.Constant) and text.value in submodules:
                self._import(f"{module.name}.{text.value!s}", node, place.at_most(Reach.MAYBE))

    def _set_attribute(self, owner: Value, name: str, value: Value, place: Place) -> None:
        if place.reach == Reach.NEVER:
            return
        if isinstance(owner, Module):
            owner.scope.names[name] = None
        elif isinstance(owner, Flags):
            self._command_line.values.pop(name, None)
        elif isinstance(owner, Known) and owner.name == "sys" and name == "path":
            self._finder.has_unknown_folders = True
        elif isinstance(owner, Known) and constants.is_namespace(owner):
            self._patches[id(owner.value), name] = None if constants.is_constant(value) else value

    def _call(self, node: ast.Call, place: Place) -> Value:
        function = self._evaluate(node.func, place)
        arguments = [self._evaluate(argument, place) for argument in node.args]
        named = {each.arg or "**": self._evaluate(each.value, place) for each in node.keywords}
        spelt = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        if place.reach:
            self._command_line.note(spelt, arguments, named)
        if isinstance(function, Known) and function.name.endswith(
            ("getattr", "hasattr", "setattr")
        ):
            return self._reflect(function.name, arguments, node, place)
        for value in *arguments, *named.values():
            self._mention(value, place.reach)
        if isinstance(function, Known):
            return self._call_library(function, arguments, named, node, place)
        if spelt in ("parse_args", "parse_known_args"):
            return Flags() if spelt == "parse_args" else None
        if function is None and spelt in ("train", "evaluate", "predict"):  # As of an Estimator.
            self._call_back(named.get("input_fn", next(iter(arguments), None)), place)
        return self._call_own(function, arguments, place)

    def _call_own(self, function: Value, arguments: Sequence[Value], place: Place) -> Value:
        if isinstance(function, Function):
            return self._run(function, arguments, place)
        if isinstance(function, Class):
            self._call_method(Instance(function), "__init__", arguments, place)
            return Instance(function)
        if isinstance(function, Instance):  # A layer's base class calls the last two.
            for name in ("__call__",) if function.kind.find("__call__") else ("build", "call"):
                self._call_method(function, name, arguments, place)
        return None

    def _call_method(
        self, instance: Instance, name: str, arguments: Sequence[Value], place: Place
    ) -> None:
        if isinstance(method := instance.kind.find(name), Function):
            self._run(dataclasses.replace(method, receiver=instance), arguments, place)

    def _call_back(self, value: Value, place: Place) -> None:
        if isinstance(value, Function):
            self._run(value, [], place)

    def _call_library(
        self,
        function: Known,
        arguments: list[Value],
        named: Mapping[str, Value],
        node: ast.Call,
        place: Place,
    ) -> Value:
        name, module = function.name, place.scope.module
        if name in _IMPORTERS:
            return self._import_by_call(arguments, named, node, place)
        if name in _PATH_EDITS and place.reach:
            self._finder.add_folder(constants.as_text(arguments[-1] if arguments else None))
            return None
        if name in ("builtins.open", "io.open"):
            mode = constants.as_text(named.get("mode", arguments[1] if arguments[1:] else None))
            if mode and "U" in mode:
                self._fail(ValueError("open has no mode U any more. Leave the U out."), node, place)
        if name in ("builtins.globals", "builtins.eval"):
            self._mention(module, place.reach)
        if name.startswith(_CALL_BACK):
            if name.endswith(".app.run") and not arguments and "main" not in named:
                arguments = [module.scope.names.get("main")]
            for value in *arguments, *named.values():
                self._call_back(value, place)
        positional = sum(not isinstance(each, ast.Starred) for each in node.args)
        keywords = [keyword for keyword in named if keyword != "**"]
        if reason := libraries.refusal(function, positional, keywords):
            self._fail(TypeError(reason), node, place)
        if differences.of(name):
            for argument in libraries.passed_arguments(function, positional, keywords):
                self._note_differences(name, argument, node, place)
        if name == "functools.partial" and arguments and isinstance(arguments[0], Function):
            return arguments[0]
        return None if named else constants.call(function, arguments)

    def _reflect(
        self, function: str, arguments: list[Value], node: ast.Call, place: Place
    ) -> Value:
        """`hasattr`, `getattr` and `setattr`, with which programs allow for other releases."""
        owner, name, *others = [*arguments, None, None][: max(len(arguments), 2)]
        if not (isinstance(name, Known) and isinstance(name.value, str)):
            self._mention(owner, place.reach)
            return None
        if function.endswith("setattr"):
            self._set_attribute(owner, name.value, None, place)
            return None
        if function.endswith("getattr") and not others:
            return self._mentioned(self._attribute(owner, name.value, node, place), place)
        if not (isinstance(owner, Known) and constants.is_namespace(owner)):
            self._mention(owner, place.reach)
            return None
        try:
            found: Value = libraries.attribute(owner, name.value)
        except Exception:
            return others[0] if others else Known(False)
        return found if others else Known(True)

    def _import_by_call(
        self, arguments: list[Value], named: Mapping[str, Value], node: ast.Call, place: Place
    ) -> Value:
        name = constants.as_text(arguments[0] if arguments else None)
        if name and not name.startswith(".") and len(arguments) == 1 and not named:
            self._import(name, node, place)
        elif place.reach and (file := place.scope.module.file):
            self._findings.unfollowed.add((file, node.lineno))
            for name in self._modules_named_in(place.scope.module):
                self._mention(self._import(name, node, place.at_most(Reach.MAYBE)), Reach.MAYBE)
        return None

    def _modules_named_in(self, module: Module) -> Iterator[str]:
        """A package's own submodules, and those of the same project that its strings name."""
        for submodule in pkgutil.iter_modules(module.folders or []):
            if submodule.name != "__main__":
                yield f"{module.name}.{submodule.name}"
        prefix = f"{module.name.partition('.')[0]}."
        for node in ast.walk(module.tree or ast.Pass()):
            if isinstance(node, ast.Constant) and str(node.value).startswith(prefix):
                with contextlib.suppress(ImportError):
                    self._finder.find(str(node.value))
                    yield str(node.value)

    def _note_differences(
        self, name: str, argument: str | None, node: ast.AST, place: Place
    ) -> None:
        if place.reach and self._findings.generation == 1 and (file := place.scope.module.file):
            for row in differences.of(name):
                if row.argument == argument:
                    self._findings.add_difference(file, getattr(node, "lineno", 1), row.text)

    def _fail(self, error: Exception, node: ast.AST, place: Place, name: str = "") -> None:
        """Records that the line raises `error`, because the dotted `name` is missing if given."""
        reach = place.reach
        for guard in reversed(place.guards):
            if isinstance(error, guard.catches):
                guard.has_caught |= reach == guard.reach
                reach = Reach.NEVER
                break
        if file := place.scope.module.file:
            text = str(error).strip().partition("\n")[0]
            text += "" if text.endswith((".", "?")) else "."
            self._findings.add_failure(file, getattr(node, "lineno", 1), text, reach, name)


def _folded(node: ast.AST, operands: list[Value]) -> Value:
    """The value of an operation on constants."""
    match node:
        case ast.Tuple():
            return constants.compute(lambda *items: items, *operands)
        case ast.List():
            items = constants.compute(lambda *items: list(items), *operands)
            return items if operands else None
        case ast.Compare(ops=[operation]) | ast.BinOp(op=operation) | ast.UnaryOp(op=operation):
            return constants.compute(constants.OPERATORS.get(type(operation)), *operands)
        case ast.Subscript():
            return constants.compute(operator.getitem, *operands)
        case ast.Slice(lower=None, step=None) if operands:
            return constants.compute(slice, *operands)
    return None
