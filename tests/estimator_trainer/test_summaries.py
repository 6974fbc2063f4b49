import html
import re

import pytest
import tensorflow.compat.v1 as tf
from tensorboard import plugin_util
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import estimator_trainer as et


@pytest.mark.parametrize(
    "text", ["a|b", "<script>x</script> &amp;", "*.tf_record* _a_", "![a](b) `c`", r"C:\*\(x)"]
)
def test_tensorboard_shows_a_value_as_it_is(text):
    page = plugin_util.markdown_to_safe_html(et.summaries.markdown_table({"key": text}))
    assert [html.unescape(cell) for cell in re.findall("<td.*?>(.*)</td>", page)] == ["key", text]


def test_tensorboard_finds_text_and_the_last_batchs_images(counter):
    def metrics(features):
        images = tf.ones([tf.size(features), 4, 5, 1])
        return {"Rolls/image": et.summaries.last_batch_images(images)}

    estimator = et.add_metrics(counter.make(), metrics)
    et.summaries.write_text(estimator.eval_dir(), {"hparams_1": "hello"})
    estimator.evaluate(counter.finite)
    events = EventAccumulator(estimator.eval_dir()).Reload()
    assert events.Tags()["images"] == ["Rolls/image/0"]
    assert events.Images("Rolls/image/0")[0].width == 5
    assert tf.make_ndarray(events.Tensors("hparams_1")[0].tensor_proto).item() == b"hello"
