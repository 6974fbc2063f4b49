from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Two shards, with strings, an empty tensor, a partitioned variable and a long index."""
    with tf.Graph().as_default():
        with tf.device("/cpu:0"):
            tf.Variable([[b"a", b"b" * 200], [b"", b"c"]], name="words")
            tf.Variable(np.zeros([0, 3]), name="empty")
        with tf.device("/cpu:1"):
            tf.get_variable("parts", [6, 2], partitioner=tf.fixed_size_partitioner(2))
            for number in range(3):
                tf.Variable(number, name=f"{number}{'x' * 100_000}")
        saver = tf.train.Saver(sharded=True)
        with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
            session.run(tf.global_variables_initializer())
            path = tmp_path_factory.mktemp("checkpoint") / "model.ckpt-1"
            return saver.save(session, str(path), write_meta_graph=False)


def test_a_change_to_any_byte_of_any_tensor_is_found(prefix):
    assert et.find_checkpoint(prefix) == prefix
    shards = sorted(Path(prefix).parent.glob("*.data-*"))
    assert len(shards) == 2
    for number, shard in enumerate(shards):
        whole = shard.read_bytes()
        for position in range(len(whole)):
            flipped = whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]
            # Another length each time, lest a coarse clock make the file look unchanged.
            shard.write_bytes(flipped + bytes(1 + position + number))
            with pytest.raises(et.UserError, match="corrupt"):
                et.find_checkpoint(prefix)
        shard.write_bytes(whole)


def test_an_index_cut_or_changed_anywhere_is_corrupt(prefix):
    index = Path(f"{prefix}.index")
    whole = index.read_bytes()
    for position in np.random.default_rng(0).integers(len(whole) - 48, size=20):
        for damaged in whole[:position], whole[:position] + b"\xfe\xff" + whole[position + 2 :]:
            index.write_bytes(damaged)
            with pytest.raises(et.UserError, match="corrupt"):
                et.find_checkpoint(prefix)
    index.write_bytes(whole)


def test_a_checkpoint_of_tensorflow_2_is_whole(tmp_path):
    dataset = iter(tf.compat.v2.data.Dataset.range(3))  # Its state is stored as variants.
    saved = tf.train.Checkpoint(weight=tf.compat.v2.Variable(1.0), position=dataset)
    assert et.find_checkpoint(saved.save(str(tmp_path / "ckpt"))) == str(tmp_path / "ckpt-1")
