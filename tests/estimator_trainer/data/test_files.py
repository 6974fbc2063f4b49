from estimator_trainer.data.files import find_files


def test_finding_files_skips_debris_and_survives_a_loop(tmp_path):
    for name in ["a.WAV", "x/b.wav", "x/._b.wav", "__MACOSX/c.wav", ".git/d.wav", "e.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "x" / "loop").symlink_to(tmp_path)
    assert find_files(tmp_path, {".wav"}) == [tmp_path / "a.WAV", tmp_path / "x/b.wav"]
