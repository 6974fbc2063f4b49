"""Randomness in a graph that a resumed run repeats exactly."""

import secrets
import zlib

import tensorflow.compat.v1 as tf

__all__ = ["step_seed"]


def step_seed(place: str) -> tf.Tensor:
    """A seed for stateless random ops, from the graph's seed, the global step and `place`."""
    seed = tf.get_default_graph().seed
    key = zlib.crc32(f"{secrets.randbits(32) if seed is None else seed}/{place}".encode())
    return tf.stack([key, tf.cast(tf.train.get_or_create_global_step(), tf.int64)])
