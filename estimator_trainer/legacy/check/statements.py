"""Walking a program's statements in the order that Python would run them, to see what is reached.

A line is reached *surely* if imports and calls lead to it from the entry point, through no branch
that is in doubt. It is reached *maybe* behind such a branch, or in a function that reached code
mentions. Everything else is never reached.
"""

import ast
import builtins
import contextlib
import dataclasses
import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path

from estimator_trainer.legacy import python2
from estimator_trainer.legacy.check import libraries
from estimator_trainer.legacy.check.expressions import Evaluator, Guard, Place
from estimator_trainer.legacy.check.findings import Findings
from estimator_trainer.legacy.check.values import (
    Class,
    Function,
    Instance,
    Known,
    Module,
    Reach,
    Scope,
    Value,
)

_HIDES_NAMES = re.compile(
    rb"\b(globals|locals|vars|setattr|exec)\(|\bglobal |^def __getattr__|sys\.modules|__path__",
    re.MULTILINE,
)
_ERRORS = (AttributeError, ImportError, ModuleNotFoundError, NameError, TypeError)
_SHORT_TRY = 3
"""Around more statements than this, a bare `except` reports an error and does not allow for one."""


class Reader(Evaluator):
    """Reads one program, and adds what would fail in it to `findings`."""

    def __init__(self, finder: libraries.Finder, findings: Findings, flags: Sequence[str]) -> None:
        super().__init__(finder, findings, flags)
        self._reach: dict[object, Reach] = {}
        """How surely each module and function has been read so far."""
        self._results: dict[ast.AST, Value] = {}
        self._mentions: set[object] = set()
        self._waiting: list[Function] = []
        self._defined: list[Function] = []

    def read_program(self, module: Module) -> None:
        """Reads `module` as `__main__`, after the packages that hold it."""
        place = Place(module.scope, Reach.SURELY)
        if module.package:
            self._import(module.package, ast.Pass(), place)
        self._load(module, place, Known("__main__"))

    def read_any_use(self, file: Path, root: Path) -> None:
        """Reads a file that may be run or imported, and whose every function may be called."""
        name = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        module = Module(name, file, [str(file.parent)] if file.stem == "__init__" else None)
        self._finder.add_folder(str(file.parent))
        self._load(module, Place(module.scope, Reach.SURELY), None)
        self._mention(module, Reach.MAYBE)

    def read_the_rest(self) -> None:
        """Reads the functions that were only mentioned, and then those that were not."""
        for reach, functions in (Reach.MAYBE, self._waiting), (Reach.NEVER, self._defined):
            while functions:
                function = functions.pop()
                self._read_function(function, [], reach)

    def _mention(self, value: Value, reach: Reach) -> None:
        if not reach or value in self._mentions:
            return
        if isinstance(value, Function):
            self._mentions.add(value)
            self._waiting.append(value)
        elif isinstance(value, Class):
            self._mentions.add(value)
            for member in [*value.names.values(), *value.bases]:
                if isinstance(member, Function) and member.node.args.args:
                    member = dataclasses.replace(member, receiver=Instance(value))
                self._mention(member, reach)
        elif isinstance(value, Module):
            self._mentions.add(value)
            for member in list(value.scope.names.values()):
                if not isinstance(member, Module) or member.name.startswith(f"{value.name}."):
                    self._mention(member, reach)

    def _run(self, function: Function, arguments: Sequence[Value], place: Place) -> Value:
        self._mention(function, place.reach)
        if place.reach == Reach.SURELY and not place.guards:
            self._read_function(function, arguments, Reach.SURELY)
        return self._results.get(function.node)

    def _read_function(self, function: Function, arguments: Sequence[Value], reach: Reach) -> None:
        node = function.node
        if self._reach.get(node, -1) >= reach:
            return
        self._reach[node] = reach
        scope = Scope(function.scope.module, function.scope)
        scope.names = {each.arg: None for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        given = [function.receiver, *arguments] if function.receiver else arguments
        for parameter, value in zip(node.args.args, given, strict=False):
            # The body is read once, and another call may pass other constants.
            scope.names[parameter.arg] = None if isinstance(value, Known) else value
        place = Place(scope, reach)
        if isinstance(node, ast.Lambda):
            place.results.append(self._hand_over(node.body, place))
        elif self._block(node.body, place):
            place.results.append(None)  # It can run off its end.
        if len(place.results) == 1:
            (result,) = place.results  # A subclass may override a method.
            self._results[node] = _changeable(result) if function.receiver else result

    def _import(self, name: str, node: ast.AST, place: Place) -> Value:
        parent_name, _, own_name = name.rpartition(".")
        parent = self._import(parent_name, node, place) if parent_name else None
        if parent_name and parent is None:
            return None
        try:
            found = self._finder.find(name, may_load=place.reach > Reach.NEVER)
        except Exception as error:
            if isinstance(parent, Module) and (parent.has_hidden_names or parent.is_loading):
                return None
            if isinstance(error, ModuleNotFoundError) and self._finder.has_unknown_folders:
                place = place if parent_name else place.at_most(Reach.MAYBE)
            self._fail(error, node, place, name)
            return None
        if isinstance(found, Module):
            if place.reach == Reach.NEVER and found not in self._reach:
                return None
            is_new = found not in self._reach
            self._load(found, place, Known(name))
            if isinstance(parent, Module) and is_new:
                parent.scope.names.setdefault(own_name, found)
        return found

    def _load(self, module: Module, importer: Place, own_name: Value) -> None:
        if module.is_loading or self._reach.get(module, -1) >= importer.reach:
            return
        self._reach[module] = importer.reach
        if module.file is None:
            return
        place = Place(module.scope, importer.reach, importer.guards)
        self._findings.files.add(module.file)
        try:
            source = module.file.read_bytes()
            module.tree = module.tree or ast.parse(source, module.file)
        except (SyntaxError, ValueError, OSError, RecursionError) as error:
            reason = python2.ADVICE if python2.is_python2(error) else f"Not read: {error}."
            line = ast.Pass(lineno=getattr(error, "lineno", None) or 1, col_offset=0)
            self._fail(SyntaxError(reason), line, place)
            return
        module.has_hidden_names |= bool(_HIDES_NAMES.search(source))
        module.scope.names.update(__name__=own_name, __file__=Known(str(module.file)))
        module.is_loading = True
        self._block(module.tree.body, place)
        module.is_loading = False
        if any(guard.has_caught for guard in place.guards):
            self._reach[module] = Reach.NEVER  # Python forgets a module whose import failed.

    def _block(self, statements: Sequence[ast.stmt], place: Place) -> Reach:
        """Reads the statements. Returns how surely the one after them is reached."""
        for statement in statements:
            if place.reach and any(guard.has_caught for guard in place.guards):
                place = place.at_most(Reach.NEVER)
            place = place.at_most(self._statement(statement, place))
        return place.reach

    def _statement(self, node: ast.stmt, place: Place) -> Reach:
        match node:
            case ast.Import():
                for alias in node.names:
                    self._import_as(alias, place)
            case ast.ImportFrom():
                self._import_from(node, place)
            case ast.Assign() | ast.AnnAssign(value=ast.expr()):
                value = self._evaluate(node.value or node, place)
                is_setting = isinstance(node.value, ast.Constant | ast.List | ast.Tuple)
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self._assign(target, _changeable(value) if is_setting else value, place)
            case ast.AugAssign():
                self._hand_over(node.value, place)
                self._assign(node.target, None, place)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._define(node, place)
            case ast.If():
                return self._if(node, place)
            case ast.For() | ast.AsyncFor() | ast.While():
                returns_before = len(place.results)
                self._loop(node, place)
                return Reach.MAYBE if len(place.results) > returns_before else place.reach
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    self._evaluate(item.context_expr, place)
                    if item.optional_vars:
                        self._assign(item.optional_vars, None, place)
                return self._block(node.body, place)
            case ast.Try() | ast.TryStar():
                return self._try(node, place)
            case ast.Match():
                for case in node.cases:
                    self._block(case.body, place.at_most(Reach.MAYBE))
            case ast.Return():
                result = self._hand_over(node.value, place) if node.value else None
                place.results.extend([result] if place.reach else [])
                return Reach.NEVER
            case ast.Delete() | ast.AnnAssign():
                pass
            case _:
                self._operands(node, place)
                if isinstance(node, ast.Break | ast.Continue) or _stops(node):
                    return Reach.NEVER
        return place.reach

    def _import_as(self, alias: ast.alias, place: Place) -> None:
        module, package = self._import(alias.name, alias, place), alias.name.partition(".")[0]
        if module and not alias.asname:
            module = self._finder.find(package)
        place.scope.names[alias.asname or package] = module

    def _import_from(self, node: ast.ImportFrom, place: Place) -> None:
        importer, module = place.scope.module, None
        with contextlib.suppress(ImportError):  # A file that is run by its path has no package.
            name = "." * node.level + (node.module or "")
            module = self._import(importlib.util.resolve_name(name, importer.package), node, place)
        # What raises AttributeError elsewhere raises ImportError here.
        guards = [
            dataclasses.replace(each, catches=(Exception,))
            for each in place.guards
            if issubclass(ImportError, each.catches)
        ]
        for alias in node.names:
            if alias.name == "*":
                self._import_all(module, place)
                continue
            inner = dataclasses.replace(place, guards=tuple(guards))
            has_member = isinstance(module, Module | Known)
            value = self._attribute(module, alias.name, alias, inner) if has_member else None
            place.scope.names[alias.asname or alias.name] = value
        if any(guard.has_caught for guard in guards):
            catching = (each for each in place.guards if issubclass(ImportError, each.catches))
            [*_, innermost] = catching
            innermost.has_caught = True

    def _import_all(self, module: Value, place: Place) -> None:
        names = place.scope.names
        if isinstance(module, Known):
            for name in getattr(module.value, "__all__", None) or dir(module.value):
                with contextlib.suppress(Exception):
                    if not name.startswith("__"):
                        names[name] = libraries.attribute(module, name)
        elif isinstance(module, Module):
            if module.has_hidden_names:
                place.scope.module.starred.append(module)
            listed = module.scope.names.get("__all__")
            for name, value in list(module.scope.names.items()):
                is_listed = not isinstance(listed, Known) or name in listed.value
                if not name.startswith("__") and (is_listed or name not in names):
                    names[name] = value
        if not isinstance(module, Known):
            is_open = not isinstance(module, Module) or module.has_hidden_names or module.is_loading
            place.scope.module.has_hidden_names |= is_open

    def _define(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, place: Place
    ) -> None:
        decorators = [self._evaluate(decorator, place) for decorator in node.decorator_list]
        value: Function | Class
        if isinstance(node, ast.ClassDef):
            bases = [self._evaluate(base, place) for base in node.bases]
            body = Scope(place.scope.module, place.scope, is_class=True)
            self._block(node.body, dataclasses.replace(place, scope=body))
            value = Class(body.names, bases)
            is_registered = bool(node.keywords)
        else:
            self._operands(node.args, place)
            outer = place.scope.parent if place.scope.is_class else place.scope
            value = Function(node, outer or place.scope)
            self._defined.append(value)
            is_registered = False
        if is_registered or not all(isinstance(each, Known) for each in decorators):
            self._mention(value, place.reach)
        place.scope.names[node.name] = value

    def _if(self, node: ast.If, place: Place) -> Reach:
        places = place.branches(self._evaluate(node.test, place))
        bodies, names = (node.body, node.orelse), place.scope.names
        before, outcomes = dict(names), []
        for body, branch in zip(bodies, places, strict=True):
            # A program that stops on bad input still runs what follows on good input.
            stops = any(map(_stops, body[-1:]))
            after = self._block(body, branch)
            outcomes.append(_Outcome(dict(names), branch.reach, after, stops))
            names.clear()
            names.update(before)
        return self._join(outcomes, place)

    def _join(self, outcomes: list["_Outcome"], place: Place) -> Reach:
        """Sets the names that hold after one of several branches. Returns the reach there."""
        onward = [each for each in outcomes if each.end] or outcomes
        best = max(each.start for each in onward)
        names = place.scope.names
        for name in {name for each in onward for name in each.names}:
            values = [each.names[name] for each in onward if name in each.names]
            if all(_is_same(value, values[0]) for value in values):
                names[name] = values[0]
                continue
            for value in values:
                self._mention(value, place.reach)
            likeliest = [each.names.get(name) for each in onward if each.start == best]
            names[name] = _changeable(likeliest[0]) if len(likeliest) == 1 else None
        taken = [each for each in outcomes if each.start == max(one.start for one in outcomes)]
        going_on = [each for each in taken if not each.stops]
        if going_on and all(each.end == each.start for each in going_on):
            return place.reach
        return min(Reach.MAYBE, max(each.end for each in outcomes))

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While, place: Place) -> None:
        assigned = {
            each.id
            for each in ast.walk(node)
            if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
        }

        place.scope.forget_constants(assigned)
        if isinstance(node, ast.While):
            self._evaluate(node.test, place)
        else:
            self._hand_over(node.iter, place)
            self._assign(node.target, None, place)
        self._block(node.body, place)
        place.scope.forget_constants(assigned)
        self._block(node.orelse, place.at_most(Reach.MAYBE))

    def _try(self, node: ast.Try | ast.TryStar, place: Place) -> Reach:
        only_names = all(map(_only_looks_up_names, node.body))
        catches = [_caught_by(handler) for handler in node.handlers]
        allowed = tuple(
            kind
            for handler, kinds in zip(node.handlers, catches, strict=True)
            for kind in kinds
            if not _stops(handler.body[-1])
            and (kind in _ERRORS or only_names or len(node.body) <= _SHORT_TRY)
        )
        guard, names = Guard(allowed, place.reach), place.scope.names
        inner = dataclasses.replace(place, guards=(*place.guards, guard)) if allowed else place
        before = dict(names)
        end = self._block(node.body, inner)
        end = self._block(node.orelse, place.at_most(Reach.NEVER if guard.has_caught else end))
        start = Reach.NEVER if guard.has_caught else place.reach
        outcomes, tried = [_Outcome(dict(names), start, min(start, end), False)], dict(names)
        for handler, kinds in zip(node.handlers, catches, strict=True):
            branch = place.at_most(Reach.NEVER if only_names else Reach.MAYBE)
            branch = place if guard.has_caught and kinds else branch
            names.clear()
            names.update(dict.fromkeys(tried) | before | {handler.name or "": None})
            if handler.type:
                self._evaluate(handler.type, place.at_most(Reach.MAYBE))
            after = self._block(handler.body, branch)
            outcomes.append(_Outcome(dict(names), branch.reach, after, _stops(handler.body[-1])))
        after = self._join(outcomes, place)
        return min(after, self._block(node.finalbody, place))


@dataclasses.dataclass(frozen=True)
class _Outcome:
    """What one branch leaves behind."""

    names: dict[str, Value]
    start: Reach
    end: Reach
    stops: bool


def _changeable(value: Value) -> Value:
    return dataclasses.replace(value, may_change=True) if isinstance(value, Known) else value


def _is_same(first: Value, second: Value) -> bool:
    if isinstance(first, Known) and isinstance(second, Known):
        return first.value is second.value
    return first is second


def _stops(node: ast.stmt) -> bool:
    """Whether a statement raises or exits."""
    match node:
        case ast.Expr(ast.Call(ast.Name("exit" | "quit") | ast.Attribute(ast.Name("sys"), "exit"))):
            return True
    return isinstance(node, ast.Raise)


def _only_looks_up_names(node: ast.stmt) -> bool:
    """Whether nothing but a missing name can make a statement fail."""
    harmless = (ast.Name, ast.Attribute, ast.Constant, ast.expr_context, ast.alias, ast.Assign)
    plain = (*harmless, ast.Expr, ast.Import, ast.ImportFrom)
    return all(isinstance(each, plain) for each in ast.walk(node))


def _caught_by(handler: ast.ExceptHandler) -> list[type[BaseException]]:
    """Those of the errors that we find which a handler catches."""
    if handler.type is None:
        return [Exception]
    names = [each.id for each in ast.walk(handler.type) if isinstance(each, ast.Name)]
    kinds = (getattr(builtins, name, None) for name in names)
    return [kind for kind in kinds if kind in (*_ERRORS, Exception, BaseException)]
