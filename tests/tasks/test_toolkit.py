"""Tasks use only the names that the trainer declares for them.

Those are `estimator_trainer.__all__`, and the `__all__` of each module that it or the `__all__` of
the packages data, cli, runs and audio lists.
"""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import estimator_trainer as et

ROOT = Path(et.__file__).parents[1]
TASK_FOLDERS = ["transcription", "estimator_trainer/recipes", "examples"]
TOOLKIT_PACKAGES = ["data", "cli", "runs", "audio"]


def used_names(path):
    """The dotted name of everything that a file imports from the trainer, or reads off `et`."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    imported = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            imported |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
    yield from imported.values()
    for node in nodes:
        if isinstance(node, ast.Attribute):
            start, _, rest = ast.unparse(node).partition(".")
            if start in imported and rest.replace(".", "_").isidentifier():
                yield f"{imported[start]}.{rest}"


def is_declared(name):
    """Each step from the top must be in its module's `__all__`, until one is no module."""
    module = et
    for part in name.split(".")[1:]:
        if part not in module.__all__ and not (module is et and part in TOOLKIT_PACKAGES):
            return False
        try:
            module = importlib.import_module(f"{module.__name__}.{part}")
        except ModuleNotFoundError:
            break
    return True


def test_tasks_use_only_declared_names():
    used = {
        (name, str(path.relative_to(ROOT)))
        for folder in TASK_FOLDERS
        for path in (ROOT / folder).rglob("*.py")
        for name in used_names(path)
        if name.startswith("estimator_trainer.") and ".recipes" not in name
    }
    assert len(used) > 200
    assert sorted((name, path) for name, path in used if not is_declared(name)) == []
    assert not is_declared("estimator_trainer.core.training.train")
    assert not is_declared("estimator_trainer.runs.evaluator.Evaluator")


def test_runs_imports_no_tensorflow():
    program = (
        "import sys, estimator_trainer as et, estimator_trainer.runs.flags;"
        "et.Task, et.Run('task', 'nowhere').record(), et.evaluate_repeatedly, et.find_checkpoint;"
        "sys.exit('tensorflow' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0
