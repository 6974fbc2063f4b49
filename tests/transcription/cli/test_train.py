import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import mir_eval
import numpy as np
import pretty_midi
import pytest
import tensorflow as tf

import estimator_trainer as et
from transcription import train_util
from transcription.cli import infer, train, transcribe


def read_figures(text):
    return {name: float(value) for name, value in (x.split(": ") for x in text.splitlines())}


def last_step(folder):
    return tf.train.load_variable(et.find_checkpoint(folder), "global_step")


def mir_eval_f1(true_path, found_path, **tolerances):
    def read(path):
        notes = pretty_midi.PrettyMIDI(str(path)).instruments[0].notes
        pitches = mir_eval.util.midi_to_hz(np.array([note.pitch for note in notes]))
        return np.array([(note.start, note.end) for note in notes]), pitches

    measure = mir_eval.transcription.precision_recall_f1_overlap
    return measure(*read(true_path), *read(found_path), **tolerances)[2]


@pytest.fixture
def run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run")


def test_eval_test_infer_and_mir_eval_on_the_transcriptions_agree(run, tone_pairs, capsys):
    data, out = f"--examples_path={tone_pairs}", run / "midi"
    assert train.main(["--mode=test", data, f"--run_dir={run}", "--hparams=batch_size=2"]) == 0
    tested = read_figures(capsys.readouterr().out)
    assert tested["scores/note_f1"] > 0.8
    assert "a.wav" in (run / "test/report.html").read_text()

    assert train.main(["--mode=eval", data, f"--run_dir={run}", "--timeout=0"]) == 0
    (line,) = map(json.loads, (run / "eval/metrics.jsonl").read_text().splitlines())
    assert {name: line[name] for name in tested} == pytest.approx(tested, abs=1e-6)
    assert last_step(run / "best") == line["global_step"] == 150

    assert infer.main([data, f"--acoustic_run_dir={run}", f"--run_dir={run}/infer"]) == 0
    inferred = read_figures(capsys.readouterr().out)
    assert all(inferred[name] == tested[name] for name in tested if name.startswith("scores/"))

    assert transcribe.main([f"--run_dir={run}/best", f"--output_dir={out}", str(tone_pairs)]) == 0
    for name, ratio in ("note", None), ("note_with_offsets", 0.2):
        scores = [
            mir_eval_f1(tone_pairs / p.name, p, offset_ratio=ratio) for p in out.glob("*.mid")
        ]
        assert tested[f"scores/{name}_f1"] == pytest.approx(np.mean(scores), abs=1e-6)


def test_an_evaluator_started_first_scores_the_last_checkpoint_and_ends(
    tmp_path, tone_pairs, tiny_hparams
):
    common = [f"--examples_path={tone_pairs}", f"--model_dir={tmp_path}"]
    hparams = f"--hparams={tiny_hparams},offset_lstm_units=0,transform_audio=false"
    with ThreadPoolExecutor() as pool:
        evaluator = pool.submit(
            train.main, [*common, "--mode=eval", "--stop_when_trained", "--timeout=100"]
        )
        assert train.main([*common, hparams, "--num_steps=3"]) == 0
        assert evaluator.result() == 0
    last = json.loads((tmp_path / "eval/metrics.jsonl").read_text().splitlines()[-1])
    assert last["global_step"] == 3 and "metrics/note_f1_score" in last
    # With --model_dir, --num_steps is the final step, and it has been reached.
    assert train.main([*common, "--num_steps=3"]) == 0
    assert last_step(tmp_path) == 3


def test_num_steps_means_that_many_more_with_the_stored_hparams(run, tone_pairs):
    flags = ["--num_steps=4", "--max_steps=900", "--save_checkpoint_steps=2"]
    assert train.main([f"--examples_path={tone_pairs}", f"--run_dir={run}", *flags]) == 0
    assert last_step(run / "train") == 154
    assert (run / "train/model.ckpt-152.index").exists()


def test_thresholds_chosen_on_held_out_pieces_are_stored_and_used(run, tone_pairs, capsys):
    flags = [f"--examples_path={tone_pairs}", f"--run_dir={run}"]
    deaf = ["--hparams=predict_onset_threshold=1", f"--eval_examples_path={tone_pairs}"]
    assert train.main([*flags, *deaf, "--max_steps=150"]) == 0
    assert et.RunRecord.load(run / "train").hparams["predict_onset_threshold"] <= 0.7
    assert train.main([*flags, "--mode=test"]) == 0
    assert read_figures(capsys.readouterr().out)["scores/note_f1"] > 0.8


def test_a_warm_start_takes_the_model_and_its_statistics_but_not_the_step(
    tiny_run, tmp_path, tone_pairs
):
    flags = [f"--warm_start_from={tiny_run}", "--num_steps=1", "--hparams=batch_norm_decay=0.5"]
    assert train.main([f"--examples_path={tone_pairs}", f"--run_dir={tmp_path}", *flags]) == 0
    source, start = et.find_checkpoint(tiny_run / "train"), f"{tmp_path}/train/model.ckpt-0"
    for name in "onsets/fc_end/weights", "onsets/conv0/BatchNorm/moving_mean":
        np.testing.assert_array_equal(*(tf.train.load_variable(c, name) for c in (source, start)))
    assert not tf.train.load_variable(start, "onsets/fc_end/weights/Adam").any()
    assert last_step(tmp_path / "train") == 1


def test_a_resumed_deterministic_run_ends_as_one_left_alone(tmp_path, tone_pairs, tiny_hparams):
    hparams = tiny_hparams.replace("keep_amt=1", "keep_amt=0.5") + ",excerpt_secs=1"
    flags = [f"--examples_path={tone_pairs}", f"--hparams={hparams}", "--seed=7", "--deterministic"]
    for name, steps in ("whole", 4), ("resumed", 2), ("resumed", 4):
        assert train.main([*flags, f"--run_dir={tmp_path / name}", f"--max_steps={steps}"]) == 0
    whole, resumed = (
        tf.train.load_variable(f"{tmp_path}/{name}/train/model.ckpt-4", "onsets/conv0/weights")
        for name in ("whole", "resumed")
    )
    np.testing.assert_array_equal(whole, resumed)


def test_drums_train_and_are_written_to_the_drum_channel(tmp_path, tone_pairs, tiny_hparams):
    hparams = f"--hparams={tiny_hparams},offset_network=false,splice_n_examples=2"
    common = [f"--examples_path={tone_pairs}", f"--model_dir={tmp_path}"]
    assert train.main([*common, "--config=drums", hparams, "--num_steps=1"]) == 0
    assert train.main([*common, "--mode=test"]) == 0
    figures = json.loads((tmp_path / "test/metrics.json").read_text())
    assert {"metrics/drums/pitch/Kick_note_f1_score", "losses/onset"} <= set(figures)
    flags = [f"--model_dir={tmp_path}", f"--output_dir={tmp_path}", "--onset_threshold=1e-9"]
    assert transcribe.main([*flags, str(tone_pairs / "a.wav")]) == 0
    assert pretty_midi.PrettyMIDI(str(tmp_path / "a.mid")).instruments[0].is_drum


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--hparams=fc_size=9"], "fc_size was 32, now 9"),
        (["--config=onsets_frames_paper"], "has config 'onsets_frames_2018'"),
        (["--master=grpc://elsewhere"], "TF_CONFIG"),
        (["--model_dir=x"], "Give one"),
        (["--checkpoint_path=x"], "--warm_start_from"),
        (["--mode=test", "--checkpoint_path=model.ckpt-9"], "model.ckpt-9"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_the_run_alone(run, tone_pairs, capsys, flags, cause):
    record = (run / "train/run.json").read_text()
    assert train.main([f"--examples_path={tone_pairs}", f"--run_dir={run}", "--log=ERROR", *flags])
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert (run / "train/run.json").read_text() == record


@pytest.mark.parametrize("flags", [["--mode=test"], ["--mode=eval", "--timeout=0"]])
def test_a_run_with_no_checkpoint_is_never_scored(tmp_path, tone_pairs, capsys, flags):
    assert train.main([f"--examples_path={tone_pairs}", f"--run_dir={tmp_path}", *flags]) == 1
    printed = capsys.readouterr()
    assert not printed.out and str(tmp_path) in printed.err.splitlines()[-1]


def test_truncated_length_cuts_the_metrics_and_not_the_scores(tiny_run, tone_pairs, tmp_path):
    # Of the three pieces, 100 frames hold only the first.
    whole, cut = (
        train_util.test(tiny_run, tmp_path / str(n), tone_pairs, f"truncated_length={n}")
        for n in (0, 100)
    )
    assert cut["metrics/true_positives"] < whole["metrics/true_positives"]
    scores = {name: value for name, value in whole.items() if name.startswith("scores/")}
    assert {name: cut[name] for name in scores} == pytest.approx(scores)
