import json

import pytest

import estimator_trainer as et

CLUSTER = {"chief": ["c:1"], "worker": ["w:1", "w:2"], "ps": ["p:1"]}


def config_for(monkeypatch, kind, index=0, cluster=CLUSTER, **more):
    settings = {"cluster": cluster, "task": {"type": kind, "index": index}, **more}
    monkeypatch.setenv("TF_CONFIG", json.dumps(settings))
    return et.RunConfig()


def test_defaults_describe_one_process():
    config = et.RunConfig()
    assert (config.save_checkpoints_secs, config.save_checkpoints_steps) == (600, None)
    assert (config.task_type, config.is_chief, config.master) == ("worker", True, "")
    assert (config.num_worker_replicas, config.cluster_spec.as_dict()) == (1, {})


def test_replace_copies_and_one_interval_clears_the_other():
    config = et.RunConfig()
    changed = config.replace(save_checkpoints_steps=5)
    assert (changed.save_checkpoints_secs, changed.save_checkpoints_steps) == (None, 5)
    assert config.save_checkpoints_secs == 600
    with pytest.raises(ValueError, match="master is not one"):
        config.replace(master="x")


def test_settings_are_read_only_but_programs_may_add_and_override():
    class Fixed(et.RunConfig):
        model_dir = property(lambda self: "fixed")

    config = Fixed()
    config.own = 1
    assert (config.replace(tf_random_seed=2).own, config.model_dir) == (1, "fixed")
    with pytest.raises(AttributeError, match="read-only"):
        config.tf_random_seed = 2


@pytest.mark.parametrize(
    "settings",
    [
        {"save_checkpoints_steps": 1, "save_checkpoints_secs": 1},
        {"model_dir": ""},
        {"keep_checkpoint_max": -1},
        {"tf_random_seed": 1.0},
        {"device_fn": lambda: ""},
        {"train_distribute": object()},
    ],
)
def test_bad_settings_are_named(settings):
    for make in et.RunConfig, et.RunConfig().replace:
        with pytest.raises(ValueError, match=next(iter(settings))):
            make(**settings)


@pytest.mark.parametrize(
    ("kind", "index", "expected"),
    [
        ("chief", 0, (True, "grpc://c:1", 0, 3, 1)),
        ("worker", 1, (False, "grpc://w:2", 2, 3, 1)),
        ("ps", 0, (False, "grpc://p:1", 3, 3, 1)),
        ("evaluator", 0, (False, "", None, 0, 0)),
    ],
)
def test_roles_come_from_the_environment(monkeypatch, kind, index, expected):
    c = config_for(monkeypatch, kind, index)
    counts = c.num_worker_replicas, c.num_ps_replicas
    assert (c.is_chief, c.master, c.global_id_in_cluster, *counts) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("wroker",), "Did you mean 'worker'"),
        (("worker", 2), "index 2 is out of range"),
        (("worker", 0, {"worker": ["w:1"]}), 'one "chief"'),
        (("chief", 0, {"chief": "c:1"}), "list of"),
        (("chief", 0, {}), 'no "cluster"'),
        (("chief", 0, {"chief": ["c:1"], "master": ["m:1"]}), "exactly one"),
        (("evaluator", 0, {"master": ["m:1"]}), "evaluates for itself"),
        (("evaluator", -1), "index -1 is out of range"),
        (("worker", None), 'an "index"'),
        (("chief", "x"), "JSON object"),
    ],
)
def test_a_bad_cluster_is_explained(monkeypatch, arguments, message):
    with pytest.raises(et.UserError, match=message):
        config_for(monkeypatch, *arguments)
