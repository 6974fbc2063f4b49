"""`tf.contrib`: an old program's `tf.contrib.X` is the module `X` here, loaded on first use.

These modules import the real TensorFlow, and count on `legacy.install()` having run.
"""
