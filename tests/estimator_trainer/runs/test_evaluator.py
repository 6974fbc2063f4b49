import concurrent.futures
import json
import time

import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et


def logged_steps(counter):
    lines = (counter.folder / "eval/metrics.jsonl").read_text().splitlines()
    return [json.loads(line)["global_step"] for line in lines]


def test_it_waits_for_the_trainer_and_ends_with_its_last_checkpoint(counter):
    estimator = counter.make(save_checkpoints_steps=5, keep_checkpoint_max=1)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        evaluator = pool.submit(
            et.evaluate_repeatedly, estimator, counter.finite, stop_when_trained=True
        )
        with et.claim_run(counter.folder):
            estimator.train(counter.endless, steps=5)
            time.sleep(1)
            assert not evaluator.done()
            estimator.train(counter.endless, max_steps=50)
        assert evaluator.result(30) == {"global_step": 50, "loss": 50}
    assert logged_steps(counter) == sorted(set(logged_steps(counter)))


def test_it_gives_up_after_the_timeout(counter):
    assert et.evaluate_repeatedly(counter.make(), counter.finite, timeout_secs=0.1) is None


def test_a_restart_scores_nothing_twice_and_remembers_the_best(counter, tmp_path):
    estimator, best = counter.make(keep_checkpoint_max=1), tmp_path / "best"
    et.RunRecord("counter", {}).write(counter.folder)
    for last_step in 1, 1, 2:
        estimator.train(counter.endless, max_steps=last_step)
        et.evaluate_repeatedly(estimator, counter.finite, timeout_secs=0, best_dir=best)
        with (counter.folder / "eval/metrics.jsonl").open("a") as log:
            log.write('{"global_step": 2, "lo' if last_step == 1 else "")  # Cut short by a kill.
    assert logged_steps(counter) == [1, 2]
    assert estimator.evaluate(counter.finite, checkpoint_path=best)["global_step"] == 1
    assert et.RunRecord.load(best).config == "counter"

    estimator.train(counter.endless, max_steps=3)
    options = {"timeout_secs": 0, "best_dir": best, "higher_is_better": True}
    et.evaluate_repeatedly(estimator, counter.finite, **options)
    assert [path.name for path in best.glob("*.index")] == ["model.ckpt-3.index"]


def test_a_half_written_checkpoint_is_passed_over(counter, caplog):
    estimator = counter.make(save_checkpoints_steps=1).train(counter.endless, steps=2)
    (counter.folder / "model.ckpt-2.data-00000-of-00001").write_bytes(b"\0")
    assert et.evaluate_repeatedly(estimator, counter.finite, timeout_secs=0)["global_step"] == 1
    assert caplog.text.count("model.ckpt-2 is incomplete or corrupt") == 1


def test_a_checkpoint_deleted_while_it_is_scored_still_becomes_the_best(counter, tmp_path):
    estimator = counter.make().train(counter.endless, steps=2)

    def input_fn():
        for path in counter.folder.glob("model.ckpt-*"):
            path.unlink()
        return counter.finite()

    et.evaluate_repeatedly(estimator, input_fn, timeout_secs=0, best_dir=tmp_path / "best")
    assert tf.train.load_variable(str(tmp_path / "best"), "weight") == 2


def test_a_misspelt_best_metric_is_named(counter, tmp_path):
    estimator = counter.make().train(counter.finite)
    with pytest.raises(et.UserError, match="Did you mean 'loss'"):
        et.evaluate_repeatedly(estimator, counter.finite, best_dir=tmp_path, best_metric="los")
