"""`tf.contrib`: an old program's `tf.contrib.X` is the module `X` here, loaded on first use.

An `X` whose names all live on elsewhere has no file, but a row in `_borrow.MOVED`. These modules
import the real TensorFlow, and count on `legacy.install()` having run.
"""

from ._borrow import moved_module as __getattr__  # noqa: F401
