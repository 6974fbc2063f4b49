#!/usr/bin/env bash
# usage: run.sh [--small] COMMAND [ARGUMENT...]
# Runs a command of the project's own environment, which it makes on first use.
# With --small, TensorFlow is installed only once the command imports it.
set -euo pipefail

root="$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd -P)"
venv="$root/.venv"
stamp="$venv/.installed"
unfinished="$venv/.installing"
# An environment holds absolute paths, so a checkout that has moved needs it made again too.
state="$root $(cat "$root/requirements.txt" "$root/pyproject.toml" | cksum)"

size=full
if [[ ${1-} == --small ]]; then
  shift
  # An environment that has TensorFlow is kept up to date as a whole.
  [[ -f $stamp && $(<"$stamp") != small\ * ]] || size=small
fi

has() { [[ -f $stamp && $(<"$stamp") == "$1 $state" ]]; }
is_installed() { has full || has "$size"; }

# The first Python that our libraries have releases for. An environment keeps the one it has.
find_python() {
  local name newest=14 names=(python3 python3.{14,13,12,11})
  local cure='Install one, or name it in $PYTHON.'
  [[ $(uname -sm) != "Darwin x86_64" ]] || newest=13 # ONNX Runtime's last for Intel Macs.
  [[ -z ${PYTHON-} ]] || names=("$PYTHON")
  if [[ -x $venv/bin/python && ! -e $unfinished ]]; then
    names=("$venv/bin/python") cure="$venv has another: delete that folder."
  fi
  for name in "${names[@]}"; do
    if "$name" -c "import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, $newest))"; then
      echo "$name"
      return
    fi
  done 2>/dev/null
  echo "error: This needs Python 3.11 to 3.$newest. $cure" >&2
  return 1
}

install() {
  local python lock=requirements.txt message="This takes a few minutes, once."
  [[ $size == full ]] || lock=requirements-small.txt message="This takes about a minute, once."
  python="$(find_python)"
  echo "Installing into $venv. $message"
  # pip takes a package that it was stopped in for installed, so start again from nothing.
  if [[ -e $unfinished ]]; then
    find "$venv" -mindepth 1 -maxdepth 1 ! -name .lock ! -name .installing -exec rm -rf {} +
  fi
  touch "$unfinished"
  rm -f "$stamp"
  "$venv/bin/pip" --version >/dev/null 2>&1 || "$python" -m venv "$venv"
  local pip=("$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps)
  "${pip[@]}" --no-compile --requirement "$root/$lock"
  "${pip[@]}" --no-build-isolation --editable "$root"
  # pip compiles on one core. As there, a library's file that doesn't compile is no error.
  "$venv/bin/python" -m compileall -qq -j0 -x '/tests?/' "$venv/lib" >/dev/null 2>&1 || true
  "$venv/bin/python" -m compileall -q "$root/estimator_trainer" "$root/transcription"
  rm "$unfinished"
  echo "$size $state" >"$stamp"
}

if ! is_installed; then
  python="$(find_python)"
  mkdir -p "$venv"
  (
    # The lock belongs to descriptor 9, so it lasts until this subshell ends, however it ends.
    "$python" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
    if ! is_installed; then
      install
    fi
  ) 9>"$venv/.lock" >&2 </dev/null
fi

if [[ $size == small ]] && ! has full; then
  exec "$venv/bin/python" -P "$root/scripts/install_on_import.py" "$venv/bin/$1" "${@:2}"
fi
exec "$venv/bin/$1" "${@:2}"
