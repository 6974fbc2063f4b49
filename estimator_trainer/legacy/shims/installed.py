"""Fitting current libraries to the process that the launcher has set up."""

from typing import Any

from estimator_trainer.legacy import libraries


def show_libraries(pkg_resources: Any) -> None:
    """`pkg_resources` looks only along `sys.path`, where the program's libraries are not."""
    for distribution in pkg_resources.find_distributions(str(libraries.folder_in_use())):
        pkg_resources.working_set.add(distribution, insert=False, replace=True)


def complete_tf_slim(tf_slim: Any) -> None:
    """A program's own `import tf_slim` needs the names that TensorFlow has dropped under it."""
    import estimator_trainer.legacy.contrib._tf_slim  # noqa: F401
