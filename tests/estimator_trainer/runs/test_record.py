import pytest

from estimator_trainer import RunRecord, UserError


@pytest.fixture
def run(tmp_path):
    RunRecord("small", {"units": 4, "sizes": (1, 2), "rate": 0.1}).save(tmp_path)
    (tmp_path / "model.ckpt-1.index").touch()
    return tmp_path


def test_resuming_with_other_fixed_hparams_lists_them_and_keeps_the_record(run):
    changed = RunRecord("small", {"units": 8, "sizes": (1, 3), "rate": 0.2})
    with pytest.raises(UserError, match=r"sizes was \[1, 2\], now \[1, 3\]; units was 4, now 8\."):
        changed.save(run, fixed=["units", "sizes"])
    assert RunRecord.load(run).hparams["units"] == 4


def test_other_changes_are_logged_and_stored(run, caplog):
    RunRecord("small", {"units": 4, "sizes": (1, 2), "rate": 0.2}).save(run, fixed=["sizes"])
    assert "rate was 0.1, now 0.2" in caplog.text
    assert RunRecord.load(run).hparams["rate"] == 0.2


def test_the_config_may_change_only_before_the_first_checkpoint(run):
    with pytest.raises(UserError, match="config 'small', not 'large'"):
        RunRecord("large", {}).save(run)
    (run / "model.ckpt-1.index").unlink()
    RunRecord("large", {}).save(run)
    assert RunRecord.load(run) == RunRecord("large", {})


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}', '{"version": 2}'])
def test_a_damaged_record_is_named(run, text):
    (run / "run.json").write_text(text)
    with pytest.raises(UserError, match=r"run\.json"):
        RunRecord.load(run)
