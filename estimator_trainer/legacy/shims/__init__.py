"""What libraries and Python have dropped since an old program's time, where no release that runs
here still has it. Each module is mended as it is first imported.
"""

import importlib
import pkgutil
import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# A module, and the function in this package that mends it.
_SHIMS = {
    **{
        name: f"standard_library:restore_{name}"
        for name in ("array", "inspect", "random", "threading", "unittest")
    },
    **dict.fromkeys(
        ("base64", "collections", "configparser", "fractions", "time"),
        "standard_library:restore_renamed",
    ),
    "xml.etree.ElementTree": "standard_library:restore_element_tree",
    "numpy": "numpy_1:restore",
    "PIL.Image": "science:restore_pillow",
    "PIL.ImageDraw": "science:restore_pillow_drawing",
    "PIL.ImageFont": "science:restore_pillow_fonts",
    "imageio.plugins.pillow": "science:restore_imageio_floats",
    "scipy": "science:restore_scipy",
    "scipy.integrate": "science:restore_scipy_integrate",
    "scipy.misc": "scipy_images:restore_misc",
    "scipy.ndimage": "scipy_images:restore_ndimage",
    "scipy.signal": "science:restore_scipy_signal",
    "sklearn.preprocessing": "science:restore_one_hot_encoder",
    "google.protobuf.descriptor": "stored:allow_descriptors",
    "keras.engine.network": "keras_2:note_automatic_names",
    "keras.engine.saving": "keras_2:read_files_of_tf_keras",
    "keras.utils.generic_utils": "stored:explain_old_lambdas",
    "tf_keras.src.utils.generic_utils": "stored:explain_old_lambdas",
    "pickle": "dotted_names:restore_pickle",
    "unittest.mock": "dotted_names:restore_mock",
    "mock.mock": "dotted_names:restore_mock",
    "yaml": "stored:restore_yaml",
    "pkg_resources": "installed:show_libraries",
    "tensorflow.python.saved_model.nested_structure_coder": "installed:restore_type_spec_tables",
    "gast": "installed:restore_gast",
    "tf_slim": "installed:complete_tf_slim",
}
# These change what a call gives, and had changed by the time of TensorFlow 2.15.
_SHIMS_FOR_TENSORFLOW_1 = {
    "skimage.transform": "science:restore_skimage_warps",
    "h5py": "stored:restore_h5py",
    "pandas": "pandas_0:restore",
}

# A module that is gone, and the one that has its names now.
_MOVED = {
    "numba.decorators": "numba.core.decorators",
    "pandas.core.indexes.numeric": "pandas",
    "sklearn.cross_validation": "sklearn.model_selection",
    "sklearn.externals.joblib": "joblib",
    "sklearn.externals.six": "six",
    "sklearn.grid_search": "sklearn.model_selection",
}

_shims: dict[str, str] = {}
_mended: set[str] = set()


def install(generation: int) -> None:
    """Mends the modules that are loaded, and from now on each as it loads."""
    global _shims
    if not _shims:
        sys.meta_path.insert(0, _Mender())
        sys.meta_path.append(_MovedModules())
        _silence_deprecations()
    _shims = _SHIMS | (_SHIMS_FOR_TENSORFLOW_1 if generation == 1 else {})
    for name in _shims:
        if name in sys.modules:
            _mend(name)


def _silence_deprecations() -> None:
    """Of what the releases in use still do, in a program that is not going to be rewritten."""
    warnings.filterwarnings("ignore", r"Conversion of an array with ndim > 0", DeprecationWarning)
    warnings.filterwarnings("ignore", r"scipy\.misc is deprecated", DeprecationWarning)
    warnings.filterwarnings("ignore", r"(?s).*in pandas 3\.0", FutureWarning)
    warnings.filterwarnings("ignore", r'"is( not)?" with .*literal|invalid escape', SyntaxWarning)


def add(owner: Any, name: str, value: Any) -> None:
    """Sets an attribute, unless `owner` still has it."""
    if name not in vars(owner):
        setattr(owner, name, value)


def set_on_builtin_type(kind: type, name: str, value: Any) -> None:
    """A type that is written in C refuses `setattr`, but the dict behind its proxy does not."""
    import ctypes
    import gc

    (attributes,) = gc.get_referents(vars(kind))
    attributes[name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def _mend(name: str) -> None:
    if name not in _mended:
        _mended.add(name)
        pkgutil.resolve_name(f"{__name__}.{_shims[name]}")(sys.modules[name])


class _Mender:
    """An import finder that leaves the finding to the others, and steps in for the loading."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _shims and not name.endswith(("_pb2", ".prefer_static")):
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (x.find_spec(name, path, target) for x in others)), None)
        if spec and spec.loader and name in _shims:
            spec.loader = _MendingLoader(spec.loader)  # type: ignore[assignment]
        elif spec and name.endswith("_pb2") and not name.startswith(("tensorflow.", "google.")):
            from estimator_trainer.legacy.shims import stored

            stored.load_old_protoc_output(spec)
        elif (
            spec and spec.origin and name == "tensorflow_probability.python.internal.prefer_static"
        ):
            from estimator_trainer.legacy.shims import installed

            spec.loader = installed.PreferStaticLoader(name, spec.origin)
        return spec


class _MendingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _mend(module.__name__)


class _MovedModules:
    """The last import finder. Pickles name these modules too."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, module = name.rpartition(".")
        source = _MOVED.get(name)
        # scikit-learn 0.22 put an underscore before the names of most of its modules.
        if name.startswith("sklearn.") and PathFinder.find_spec(f"{package}._{module}", path):
            source = f"{package}._{module}"
        return ModuleSpec(name, self, origin=source) if source else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        source: ModuleType = importlib.import_module(module.__spec__.origin)
        sys.modules[module.__name__] = source
