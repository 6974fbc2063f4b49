import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.recipes.speech.encoders import time_frequency_conv
from estimator_trainer.recipes.speech.input_fn import ordered_input_fn
from estimator_trainer.recipes.speech.model_fn import make_model_fn
from estimator_trainer.recipes.speech.network import network

TINY = "dmodel=8,num_blocks=1,head_size=2,subsampling_channels=2,conv_channels=[2,2],rnn_units=4"


def first_batch(corpus):
    return tf.data.make_one_shot_iterator(ordered_input_fn(corpus)()).get_next()


def test_training_and_evaluation_share_variables_and_losses_change_none(
    corpus_of, toy, session, tmp_path
):
    corpus = corpus_of(toy, "batch_size=1", "openseq2seq")
    model_fn, batch = make_model_fn(corpus.model), first_batch(corpus)
    training = model_fn(batch, et.ModeKeys.TRAIN)
    variables = tf.trainable_variables()
    evaluation = model_fn(batch, et.ModeKeys.EVAL)
    assert tf.trainable_variables() == variables
    session.run(tf.global_variables_initializer())
    saver = tf.train.Saver(variables)
    saver.restore(session, saver.save(session, str(tmp_path / "model"), write_meta_graph=False))
    before = session.run(variables)
    assert min(session.run([training.loss, evaluation.loss])) > 100
    np.testing.assert_equal(session.run(variables), before)


def test_mixed_precision_has_masters_for_all_but_the_norms_and_the_row_convolution(
    corpus_of, tones, session
):
    corpus = corpus_of(tones, "dtype=mixed", "openseq2seq")
    network(first_batch(corpus), corpus.model, et.ModeKeys.TRAIN)
    masters = {variable.op.name for variable in tf.get_collection(et.FP32_MASTER_COPIES)}
    names = {variable.op.name for variable in tf.trainable_variables()}
    assert (len(names), len(masters)) == (17, 10)  # The GRU has four variables here, not one.
    assert names - masters == {name for name in names if "/norm/" in name or "row_conv" in name}
    assert {variable.dtype for variable in tf.trainable_variables()} == {tf.float32}


@pytest.mark.parametrize(
    "hparams",
    [
        "objective=multitask,reduction_factor=4,add_wav_info=true,blank_at_zero=true",
        "objective=transducer,encoder=deepspeech2,use_mel_layer=true,trainable_kernel=true",
        "encoder=deepspeech2,rnn_type=lstm,rnn_bidirectional=false,rnn_layers=2,beam_width=3",
    ],
)
def test_a_clips_loss_and_transcript_do_not_depend_on_its_batch(corpus_of, tones, hparams):
    batches = {}
    for size in 1, 12:
        corpus = corpus_of(tones, f"{TINY},{hparams},batch_size={size}")
        batches[size] = list(ordered_input_fn(corpus)().as_numpy_iterator())
    with tf.Graph().as_default() as graph, tf.Session() as session:
        graph.seed = 0
        specs = ordered_input_fn(corpus)().element_spec
        inputs = {key: tf.placeholder(spec.dtype, spec.shape) for key, spec in specs.items()}
        outputs = network(inputs, corpus.model, et.ModeKeys.EVAL)
        session.run(tf.global_variables_initializer())
        whole, *alone = (
            session.run(outputs, {inputs[key]: value for key, value in batch.items()})
            for batch in batches[12] + batches[1]
        )
    for name, losses in whole.losses.items():
        np.testing.assert_allclose(losses, [x.losses[name][0] for x in alone], rtol=1e-3)
    for numbers, length, single in zip(*whole.decoded, alone, strict=True):
        assert length == single.decoded.lengths[0]
        assert (numbers[:length] == single.decoded.numbers[0, :length]).all()


def test_the_fast_convolution_equals_tensorflows(session):
    x = tf.constant(np.random.default_rng(0).normal(size=(2, 9, 20, 3)), tf.float32)
    ours = time_frequency_conv(x, 4, (5, 11), (1, 2), "conv")
    theirs = tf.nn.conv2d(x, tf.global_variables()[0], [1, 1, 2, 1], "SAME")
    session.run(tf.global_variables_initializer())
    np.testing.assert_allclose(*session.run([ours, theirs]), atol=1e-5)
