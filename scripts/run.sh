#!/usr/bin/env bash
# usage: run.sh COMMAND [ARGUMENT...]
# Runs a command of the project's own environment, which it makes on first use.
set -euo pipefail

root="$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd -P)"
venv="$root/.venv"
stamp="$venv/.installed"
unfinished="$venv/.installing"
# An environment holds absolute paths, so a checkout that has moved needs it made again too.
wanted="$root $(cat "$root/requirements.txt" "$root/setup.py" | cksum)"

is_installed() { [[ -f "$stamp" && "$(<"$stamp")" == "$wanted" ]]; }

find_python() {
  local name
  for name in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
    if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$name"
      return
    fi
  done
  echo "error: Python 3.11 or later is needed. Install it, or name it in \$PYTHON." >&2
  return 1
}

if ! is_installed; then
  python="$(find_python)"
  mkdir -p "$venv"
  (
    # The lock belongs to descriptor 9, so it lasts until this subshell ends, however it ends.
    "$python" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
    if ! is_installed; then
      echo "Installing into $venv. This takes a few minutes, once."
      # pip takes a package that it was stopped in for installed, so start again from nothing.
      if [[ -e "$unfinished" ]]; then
        find "$venv" -mindepth 1 -maxdepth 1 ! -name .lock ! -name .installing -exec rm -rf {} +
      fi
      touch "$unfinished"
      rm -f "$stamp"
      "$venv/bin/pip" --version >/dev/null 2>&1 || "$python" -m venv "$venv"
      pip=("$venv/bin/python" -m pip install --quiet --disable-pip-version-check --compile)
      "${pip[@]}" --requirement "$root/requirements.txt"
      "${pip[@]}" --no-deps --editable "$root"
      "$venv/bin/python" -m compileall -q "$root/estimator_trainer" "$root/transcription"
      rm "$unfinished"
      echo "$wanted" >"$stamp"
    fi
  ) 9>"$venv/.lock" >&2
fi

exec "$venv/bin/$1" "${@:2}"
