"""Imports the package of this module's name from estimator-trainer-skinny's own folder.

Python prefers a package to a module, so where estimator-trainer is installed too, its copy is used.
"""

import importlib.util
import os
import sys

_package = os.path.join(os.path.dirname(__file__), "estimator_trainer_skinny", __name__)
_spec = importlib.util.spec_from_file_location(__name__, os.path.join(_package, "__init__.py"))
sys.modules[__name__] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[__name__])
