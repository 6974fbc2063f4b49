import sys
from pathlib import Path

import pytest

import estimator_trainer as et
from estimator_trainer.distributed.local_cluster import main

ROOT = Path(__file__).parents[3]

# Every worker's gradient is constant, so the final weight tells who took part in each update.
PROGRAM = """
import sys
import tensorflow.compat.v1 as tf
import estimator_trainer as et

def input_fn(input_context):
    shard = input_context.num_input_pipelines, input_context.input_pipeline_id
    return tf.data.Dataset.from_tensor_slices([1.0, 3.0]).shard(*shard).repeat()

def model_fn(features, mode):
    loss = -features * tf.get_variable("weight", initializer=0.0)
    train_op = et.create_train_op(loss, tf.train.GradientDescentOptimizer(1.0))
    return et.EstimatorSpec(mode, loss=loss, train_op=train_op)

evaluation = et.EvalSpec(input_fn, steps=1, start_delay_secs=0, throttle_secs=0)
et.train_and_evaluate(et.Estimator(model_fn, sys.argv[1]), et.TrainSpec(input_fn, 20), evaluation)
"""

ROLE_PLAYER = """
import json, os, pathlib, sys, time
kind = json.loads(os.environ["TF_CONFIG"])["task"]["type"]
mark = pathlib.Path(sys.argv[1])
if kind == "ps" and not mark.exists():
    mark.touch()
    os.kill(os.getpid(), 9)
if kind == "ps":
    mark.write_text("restarted")
    time.sleep(60)
while not (mark.exists() and mark.read_text()):
    time.sleep(0.05)
print("done")
sys.exit(3 if kind == "evaluator" else 0)
"""


@pytest.mark.slow
def test_synchronous_workers_average_their_shards_while_an_evaluator_follows(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    assert main(["--synchronous", sys.executable, "-c", PROGRAM, str(tmp_path)]) == 0
    assert et.summaries.read_metrics(str(tmp_path / "eval"))[20] == {"loss": -40}


def test_a_killed_task_is_restarted_and_a_failure_is_passed_on(tmp_path, capsys):
    assert main([sys.executable, "-c", ROLE_PLAYER, str(tmp_path / "mark")]) == 3
    output = capsys.readouterr().err
    assert output.count("[ps0] started") == 2 and "[evaluator] done" in output


def test_a_missing_command_is_named(capsys):
    assert main(["./no-such-command"]) == 2
    assert "Cannot run ./no-such-command" in capsys.readouterr().err
