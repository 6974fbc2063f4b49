import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimator_trainer import UserError
from estimator_trainer.recipes.speech.yaml_configs import read_yaml

DATA = """
speech_config: {num_feature_bins: 64, feature_type: mfcc, pitch: False, train_list: '.\\list.txt'}
augments_config:
  noise: {active: False, SNR: [5, 10]}
  speed:
    active: True
    factor: (0.8, 1.25)
learning_config:
  optimizer_config: {warmup_steps: 100, beta1: 0.8, epsilon: 1e-9}
  running_config: {batch_size: 4, outdir: logs, eval_interval_steps: 7}
  redis_config: {use_redis: False, redis_ip: 192.0.2.1, data_name: q}
"""
MODEL = """
model_config:
  name: DeepSpeech2LAS
  conv_conf: {conv_type: 2, conv_kernels: [[11, 41], [5, 21]]}
  rnn_conf: {rnn_rowconv: False, rnn_dropout: 0}
  LAS_decoder: {n_classes: None, prenet_units: 32}
"""


def read(folder, *texts):
    paths = [folder / f"{number}.yml" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return read_yaml(paths)


def test_the_two_files_become_hparams_and_flags(tmp_path):
    (tmp_path / "list.txt").touch()
    hparams, flags = read(tmp_path, DATA, MODEL)
    assert flags == {"manifest": str(tmp_path / "list.txt"), "run_dir": "logs", "redis_list": "q"}
    assert hparams == {
        **{"num_audio_features": 64, "input_type": "mfcc", "batch_size": 4, "eval_steps": 7},
        **{"augment_noise": False, "noise_snr": [5, 10]},
        **{"augment_speed": True, "speed_factor": [0.8, 1.25]},
        **{"lr_policy": "warmup", "warmup_steps": 100, "beta_1": 0.8, "epsilon": 1e-9},
        **{"encoder": "deepspeech2", "objective": "las", "prenet_units": 32},
        **{"conv_time_kernels": [11, 5], "conv_freq_kernels": [41, 21]},
        **{"row_conv_width": 0, "rnn_dropout": 0},
    }


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("speech_config: {sampel_rate: 1}", "speech_config.sampel_rate.*Did you mean"),
        ("bert: {bert_ckpt: x}\nother: 1", "bert.bert_ckpt in .*, other in"),
        ("speech_config: {pitch: True}", "speech_config.pitch: only False"),
        ("model_config: {name: ESPNetCTC}", "'ESPNetCTC' is not supported"),
        ("model_config: {name: Conformer}", "'Conformer' is not supported"),
        ("model_config: {dmodel: 1.5}", "model_config.dmodel: .*whole number"),
        ("model_config: {dmodel: 8, dmodel: 9}", "given twice"),
        ("model_config: {dmodel: '8,seed=1'}", "not a number"),
        ("augments_config: {speed: {factor: \"__import__('os').getcwd()\"}}", "not a number"),
        ("model_config: !!python/object/apply:os.getcwd []", "not plain YAML"),
        ("a: &a [1]\nb: [" + "*a," * 31 + "]", "30 aliases"),
        ("- 1", "must hold sections"),
    ],
)
def test_what_is_not_supported_is_named(tmp_path, text, problem):
    with pytest.raises(UserError, match=problem):
        read(tmp_path, text)


@given(st.integers(0, len(DATA + MODEL)), st.text("[]{}:,&*!-\n \"'a1~", max_size=4))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path_factory, place, noise):
    text = (DATA + MODEL)[:place] + noise + (DATA + MODEL)[place + 1 :]
    try:
        hparams, _ = read(tmp_path_factory.getbasetemp(), text)
    except UserError as error:
        assert "0.yml" in str(error)
    else:
        assert hparams
