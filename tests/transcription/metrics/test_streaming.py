import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from transcription.metrics import streaming

ROLLS = ("frame_labels", "frame_probs", "onset_labels", "onset_probs")


def stream(build_ops, pieces, batch_size):
    """Runs metric ops over pieces, each a list of rolls, in batches padded with ones."""
    with tf.Graph().as_default(), tf.Session() as session:
        rolls = [tf.placeholder(tf.float32, [None, None, 88]) for _ in pieces[0]]
        lengths = tf.placeholder(tf.int32, [None])
        ops = build_ops(*rolls, lengths)
        session.run(tf.local_variables_initializer())
        for start in range(0, len(pieces), batch_size):
            batch = pieces[start : start + batch_size]
            feed = {lengths: [len(piece[0]) for piece in batch]}
            for index, roll in enumerate(rolls):
                feed[roll] = np.ones((len(batch), max(feed[lengths]), 88))
                for row, piece in zip(feed[roll], batch, strict=True):
                    row[: len(piece[index])] = piece[index]
            session.run([update for _, update in ops.values()], feed)
        return session.run({name: value for name, (value, _) in ops.items()})


@pytest.mark.parametrize("batch_size", [1, 2])
@pytest.mark.parametrize(
    ("generation", "lowest_pitch"), [("2018-paper", 42), ("2018-11", 42), ("2019-01", 21)]
)
def test_roll_metrics_equal_the_originals_at_batch_size_one(
    shared, generation, lowest_pitch, batch_size
):
    folder = shared / "legacy" / generation
    tensors = np.load(folder / "tensors.npz")
    clips = sorted({name.split("/")[0] for name in tensors})
    lines = (line.split(": ") for line in (folder / "test_output.txt").read_text().splitlines())
    expected = {name: float(value) for name, value in lines if name.startswith("metrics/")}

    def build_ops(labels, probs, onset_labels, onset_probs, lengths):
        return streaming.roll_metric_ops(
            labels,
            probs,
            lengths,
            frames_per_sec=31.25,
            lowest_pitch=lowest_pitch,
            onset_labels=onset_labels,
            onset_probs=onset_probs,
        )

    pieces = [[tensors[f"{clip}/{name}"] for name in ROLLS] for clip in clips]
    assert stream(build_ops, pieces, batch_size) == pytest.approx(expected, abs=2e-6)


def test_a_dict_of_labels_gives_metrics_under_each_key():
    labels, probs = np.random.default_rng(0).random((2, 20, 88)) ** 4

    def build_ops(true, found, lengths):
        return streaming.roll_metric_ops(
            {"a": true, "b": true}, {"a": found, "b": true}, lengths, frames_per_sec=31.25
        )

    values = stream(build_ops, [[labels, probs]], 1)
    alone = stream(
        lambda *tensors: streaming.roll_metric_ops(*tensors, frames_per_sec=31.25),
        [[labels, probs]],
        1,
    )
    for name, value in alone.items():
        assert values[name.replace("metrics/", "metrics/a/")] == pytest.approx(value)
    assert values["metrics/a/f1_score"] < values["metrics/b/f1_score"] == 1
    assert all(name.startswith(("metrics/a/", "metrics/b/")) for name in values)


def test_means_leave_out_the_pieces_without_a_figure():
    def measure(length):
        return {"all": length, "long": length if length > 1 else np.nan, "none": np.nan}

    def build_ops(_, lengths):
        return streaming.mean_ops(measure, [lengths], ["all", "long", "none"])

    pieces = [[np.zeros((length, 88))] for length in (1, 3, 8)]
    assert stream(build_ops, pieces, 2) == {"all": 4, "long": 5.5, "none": 0}


def test_the_image_has_labels_in_red_predictions_in_green_and_high_keys_on_top():
    labels, probs = np.zeros((2, 1, 5, 88))
    labels[0, 1, 87], probs[0, 3, 0] = 1, 0.5
    with tf.Graph().as_default(), tf.Session() as session:
        image = session.run(streaming.pianoroll_image(labels, probs))
    assert np.argwhere(image).tolist() == [[0, 0, 1, 0], [0, 87, 3, 1]]
