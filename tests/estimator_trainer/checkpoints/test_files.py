import os
import shutil

import pytest

import estimator_trainer as et


@pytest.fixture
def run(counter):
    counter.make(save_checkpoints_steps=5).train(counter.endless, steps=10)
    return counter.folder


def test_every_way_of_naming_a_checkpoint_finds_it(run):
    suffixes = ["", ".index", ".meta", ".data-00000-of-00001"]
    assert {et.find_checkpoint(run / f"model.ckpt-5{s}") for s in suffixes} == {
        str(run / "model.ckpt-5")
    }
    for path in run, f"{run}/", run / "checkpoint":
        assert et.find_checkpoint(path) == str(run / "model.ckpt-10")
    for path in run.parent, run / "model.ckpt-1", run / "nowhere/model.ckpt-5":
        with pytest.raises(et.UserError, match="no checkpoint"):
            et.find_checkpoint(path)


@pytest.mark.parametrize("state", ['model_checkpoint_path: "/old/model.ckpt-10"', "{", "", None])
def test_a_moved_folder_works_whatever_its_state_file_says(run, state):
    moved = shutil.move(run, run.with_name("moved (1)"))
    (moved / "checkpoint").unlink()
    if state is not None:
        (moved / "checkpoint").write_text(state)
    assert et.find_checkpoint(moved) == str(moved / "model.ckpt-10")


def test_brackets_in_a_path_are_not_taken_for_corruption(run):
    with pytest.raises(et.UserError, match="brackets"):
        et.find_checkpoint(shutil.move(run, run.with_name("run [1]")))


def test_the_state_file_can_roll_a_run_back_but_cannot_hide_a_later_save(run):
    (run / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-5"')
    os.utime(run / "model.ckpt-10.index", (1, 1))
    assert et.latest_checkpoint(run).endswith("-5")
    (run / "model.ckpt-10.index").touch()
    assert et.latest_checkpoint(run).endswith("-10")


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("index", lambda data: data[:-9]),
        ("data-00000-of-00001", lambda data: data[:-1]),
        ("data-00000-of-00001", lambda data: data[:-1] + bytes([data[-1] ^ 1])),
    ],
)
def test_a_damaged_checkpoint_is_reported_and_the_one_before_used(
    run, counter, caplog, suffix, damage
):
    path = run / f"model.ckpt-10.{suffix}"
    path.write_bytes(damage(path.read_bytes()))
    (run / "model.ckpt-12.index.tempstate123").touch()
    with pytest.raises(et.UserError, match="incomplete or corrupt"):
        et.find_checkpoint(path)
    estimator = counter.make().train(counter.endless, steps=1)
    assert estimator.get_variable_value("weight") == 6
    assert "model.ckpt-10 is incomplete or corrupt" in caplog.text
    assert not list(run.glob("*tempstate*"))


def test_a_run_with_no_whole_checkpoint_does_not_start_again(run, counter):
    for path in run.glob("*.data-*"):
        path.unlink()
    with pytest.raises(et.UserError, match="Every checkpoint"):
        counter.make().train(counter.endless, steps=1)
