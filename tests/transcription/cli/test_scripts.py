"""The scripts' bootstrap, on a stand-in project whose installs are only recorded."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

SCRIPTS = Path(__file__).parents[3] / "scripts"


def test_scripts_started_together_install_once_and_keep_the_callers_folder(tmp_path):
    root = tmp_path / "my project"
    shutil.copytree(SCRIPTS, root / "scripts")
    for name in "requirements.txt", "setup.py":
        (root / name).touch()
    programs = {
        "pip": "",
        "python": f'echo "$*" >> "{tmp_path}/calls"; sleep 0.1',
        "onsets_frames_transcription_train": 'printf "%s\\n" "$PWD" "$@"',
    }
    (root / ".venv/bin").mkdir(parents=True)
    for name, body in programs.items():
        (root / ".venv/bin" / name).write_text(f"#!/bin/sh\n{body}\n")
        (root / ".venv/bin" / name).chmod(0o755)

    running = {
        mode: subprocess.Popen(
            [root / "scripts" / script, "--run_dir=a b"],
            cwd=tmp_path,
            env={**os.environ, "PYTHON": sys.executable},
            stdout=subprocess.PIPE,
            text=True,
        )
        for mode, script in {"train": "train.sh", "eval": "evaluate.sh", "test": "test.sh"}.items()
    }
    for mode, process in running.items():
        expected = [str(tmp_path), f"--mode={mode}", "--run_dir=a b"]
        assert process.communicate()[0].splitlines() == expected
    assert (tmp_path / "calls").read_text().count("--requirement") == 1


def test_an_environment_whose_install_was_stopped_is_made_again(tmp_path):
    shutil.copytree(SCRIPTS, tmp_path / "scripts")
    for name in "requirements.txt", "setup.py":
        (tmp_path / name).touch()
    # It makes an environment of copies of itself, whose pip is stopped halfway the first time.
    python = tmp_path / "python"
    python.write_text(f"""#!/bin/sh
cd "{tmp_path}"
case "$*" in
  "-m venv"*) mkdir -p .venv/bin; cp python .venv/bin/python; cp python .venv/bin/pip ;;
  *--requirement*) [ -e stopped ] || {{ touch stopped .venv/half-a-package; exit 130; }} ;;
  "import") [ ! -e .venv/half-a-package ] ;;
esac
""")
    python.chmod(0o755)
    command = [tmp_path / "scripts/run.sh", "python", "import"]
    environment = {**os.environ, "PYTHON": str(python)}
    assert [subprocess.run(command, env=environment).returncode for _ in range(2)] == [130, 0]
