import csv
import functools
import shutil

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.recipes.speech.cli import main
from estimator_trainer.recipes.speech.error_rates import count_errors

# No recurrence and no attention, so that its graph builds in a moment.
QUICK = (
    "encoder=deepspeech2,conv_channels=[4,4],rnn_layers=0,fc_units=[32],num_audio_features=16,"
    "batch_size=6,learning_rate=0.01,warmup_steps=10,bn_momentum=0.5,freq_masks=0,time_masks=0"
)


@pytest.fixture
def speech(command):
    return functools.partial(command, main)


@pytest.fixture(scope="module")
def run(tones, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    flags = [f"--manifest={tones}", f"--eval_manifest={tones}", f"--run_dir={folder}"]
    hparams = f"--hparams={QUICK},eval_steps=70,save_checkpoint_steps=100"
    assert main(["train", *flags, hparams, "--max_steps=200"]) == 0
    return folder


def weights(run_dir):
    reader = tf.train.load_checkpoint(et.find_checkpoint(run_dir / "train"))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_run_learns_and_is_scored_during_training(run):
    scored = et.summaries.read_metrics(str(run / "eval"))
    assert {70, 140, 200} <= set(scored) and scored[200]["wer"] < 0.2


def test_eval_and_infer_agree_and_keep_every_row(speech, run, tones, tmp_path, command):
    given = [(str(tones.with_name(x["wav_filename"])), x["transcript"]) for x in rows(tones)]
    given[3:3] = [("gone.wav", "a b"), (given[0][0], "x y z")]
    manifest = tmp_path / "list.txt"
    manifest.write_text("".join(f"{name}\t{text}\n" for name, text in given))
    flags = {
        "manifest": manifest,
        "run_dir": run,
        "hparams": "batch_size=4,num_gpus=2,beam_width=2",
    }
    error = speech("infer", output=tmp_path / "out.csv", fails=True, **flags)
    assert "1 of 14 recordings can't be read" in error
    written = rows(tmp_path / "out.csv")
    assert [row["wav_filename"] for row in written] == [name for name, _ in given]
    expected = count_errors(
        (text for _, text in given), (x["predicted_transcript"] for x in written)
    )
    figures = speech("eval", eval_name="list", **flags)
    cer = expected.character_edits / expected.characters
    assert (figures["wer"], figures["cer"]) == pytest.approx((expected.wer, cer), abs=1e-6)
    assert "Sample prediction: a" in command.log and "Eval WER" in command.log
    assert "--output" in speech("infer", output=manifest, fails=True, **flags)


@pytest.mark.slow
def test_a_resumed_run_ends_where_an_undisturbed_one_does(speech, tones, tmp_path):
    hparams = QUICK.replace("warmup_steps=10", "warmup_steps=0")
    hparams += ",optimizer=adamax,lr_policy=warmup,num_epochs=10,augment_speed=true,iter_size=2"
    speech("train", manifest=tones, run_dir=tmp_path / "a", hparams=hparams)
    speech("train", manifest=tones, run_dir=tmp_path / "b", hparams=hparams, max_steps=9)
    speech("train", manifest=tones, run_dir=tmp_path / "b")
    whole, resumed = weights(tmp_path / "a"), weights(tmp_path / "b")
    assert whole["global_step"] == 40 and any("AdaMax" in name for name in whole)
    assert et.RunRecord.load(tmp_path / "b/train").hparams["warmup_steps"] == 2
    for name, value in whole.items():
        np.testing.assert_allclose(resumed[name], value, atol=1e-4, err_msg=name)


def test_a_new_run_starts_from_anothers_weights(speech, run, tones, tmp_path):
    (tmp_path / "vocab").write_text(" \na\nb\nc\nd\n")
    flags = {"manifest": tones, "load_model": run, "max_steps": 1, "hparams": "learning_rate=1e-9"}
    speech("train", run_dir=tmp_path / "same", **flags)
    speech("train", run_dir=tmp_path / "wider", vocab_file=tmp_path / "vocab", **flags)
    old, same, wider = map(weights, (run, tmp_path / "same", tmp_path / "wider"))
    output, hidden = "speech/decoder/ctc/kernel", "speech/encoder/fc0/kernel"
    np.testing.assert_allclose(same[output], old[output], atol=1e-6)
    np.testing.assert_allclose(wider[hidden], old[hidden], atol=1e-6)
    assert wider[output].shape == (32, 6) and same["global_step"] == 1
    assert et.RunRecord.load(tmp_path / "same/train").hparams["warmup_steps"] == 200


@pytest.mark.slow
@pytest.mark.parametrize(
    "hparams",
    [
        "objective=multitask,learning_rate=0.02,dmodel=16,num_blocks=1,subsampling_channels=2,print_samples_steps=9",
        f"{QUICK},objective=transducer,num_gpus=2,dtype=mixed",
        f"{QUICK},optimizer=momentum,larc_eta=0.01,dtype=float16,summarize_variables=true",
    ],
    ids=["multitask", "transducer", "float16"],
)
def test_other_objectives_and_precisions_learn(speech, tones, tmp_path, hparams):
    hparams += ",save_summaries_steps=1" + ",warmup_steps=5" * ("warmup" not in hparams)
    speech("train", manifest=tones, run_dir=tmp_path, hparams=hparams, max_steps=40)
    losses = [
        x["loss"]
        for x in et.summaries.read_metrics(str(tmp_path / "train")).values()
        if "loss" in x
    ]
    assert losses[-1] < losses[0] / 2


def test_training_from_a_queue_equals_training_from_the_manifest(
    speech, tones, tmp_path, redis_port
):
    (tmp_path / "data.yml").write_text(
        f"speech_config: {{train_list: '{tones}'}}\nlearning_config:\n  redis_config: "
        f"{{use_redis: True, redis_ip: 127.0.0.1, redis_port: {redis_port}, data_name: speech}}"
    )
    model = {"config": "small", "hparams": f"{QUICK},lr_policy=constant"}
    queued = {"data_config": tmp_path / "data.yml", **model}
    speech("produce", num_batches=1, **queued | {"hparams": f"{QUICK},sample_rate=16000"})
    (tmp_path / "vocab").write_text("c\nb\na\n[SPACE]\n")
    speech("produce", num_batches=1, vocab_file=tmp_path / "vocab", **queued)
    speech("produce", num_batches=5, **queued)
    error = speech("train", run_dir=tmp_path / "a", redis_timeout=0.2, fails=True, **queued)
    assert "stayed empty" in error
    speech("train", manifest=tones, run_dir=tmp_path / "b", max_steps=5, **model)
    direct = weights(tmp_path / "b")
    for name, value in weights(tmp_path / "a").items():
        np.testing.assert_allclose(value, direct[name], atol=1e-4, err_msg=name)


def test_producers_that_run_together_send_different_batches(speech, tones, redis_port):
    import redis

    flags = {"redis_host": "127.0.0.1", "redis_port": redis_port, "redis_list": "two"}
    flags |= {"manifest": tones, "hparams": QUICK, "num_batches": 1}
    speech("produce", **flags)
    with et.RedisQueue("127.0.0.1", redis_port, "two") as other:
        assert other.register_producer() == 0
        speech("produce", **flags)
    speech("produce", **flags)
    with redis.Redis("127.0.0.1", redis_port) as client:
        alone, beside, alone_again = client.lrange("two", 0, -1)
    assert alone == alone_again != beside


def test_mistakes_are_named_and_leave_the_run_alone(speech, run, tones, tmp_path):
    shutil.copytree(run / "train", tmp_path / "train")
    (tmp_path / "vocab").write_text("a\nb\n")
    (tmp_path / "data.yml").write_text("learning_config: {redis_config: {use_redis: True}}")
    before = (tmp_path / "train/run.json").read_text()
    for flags, problem in [
        ({"hparams": "rnn_layers=1"}, "rnn_layers was 0, now 1"),
        ({"hparams": "objective=rnnt"}, "not ctc or las"),
        ({"hparams": "dropout=1"}, "dropout must be at least 0 and below 1"),
        ({"config": "openseq2seq"}, "has config small"),
        ({"vocab_file": tmp_path / "vocab"}, "another vocabulary"),
        ({"data_config": tmp_path / "data.yml"}, "--redis_host is required"),
    ]:
        assert problem in speech("train", manifest=tones, run_dir=tmp_path, fails=True, **flags)
    assert (tmp_path / "train/run.json").read_text() == before
    assert "no checkpoint" in speech("eval", manifest=tones, run_dir=tmp_path / "none", fails=True)
