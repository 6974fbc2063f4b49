import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.restore import load_arrays


@pytest.mark.parametrize("order", [1, -1])
def test_a_recurrent_layers_weights_load_under_either_spelling(order):
    own, stored = ("lstm/kernel", "lstm/lstm_cell/kernel")[::order]
    with tf.Graph().as_default(), tf.Session() as session:
        kernel = tf.get_variable(own, [2])
        load_arrays(session, {stored: np.float32([3, 4])}, None, "the arrays")
        assert session.run(kernel).tolist() == [3, 4]


def test_two_cells_never_take_the_same_stored_weights():
    with tf.Graph().as_default(), tf.Session() as session:
        for cell in "lstm_cell", "lstm_cell_1":
            tf.get_variable(f"rnn/{cell}/kernel", [1])
        stored = {"rnn/kernel": np.float32([1]), "rnn/kernel_1": np.float32([2])}
        with pytest.raises(tf.errors.NotFoundError):
            load_arrays(session, stored, None, "the arrays")
