#!/usr/bin/env bash
# Writes the lock files from pyproject.toml. Pins stay as they are where they can. Arguments go to
# `uv pip compile`, such as --upgrade or --upgrade-package=numpy. Run scripts/check.sh first, for uv.
set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

# uv reads one of TensorFlow's wheels for all Pythons, but the one for 3.14 needs a later h5py.
h5py="h5py<3.15; python_version < '3.14'
h5py>=3.15,<3.16; python_version >= '3.14'"

lock() {
  "${UV:-.venv/bin/uv}" pip compile --quiet --universal --python-version=3.11 --no-annotate \
    --custom-compile-command=scripts/lock.sh --overrides=<(echo "$h5py") --group=editable \
    --output-file="$1" "${@:2}"
}
full=(pyproject.toml --extra=litert --extra=pinyin --extra=redis)

# What scripts/check.sh installs. Later releases of ml-dtypes add a second to every start.
lock requirements-dev.txt "${full[@]}" --extra=beam --group=dev \
  --constraints=<(echo 'ml-dtypes<0.6') "$@"
# What the scripts install: the same pins, for fewer packages.
lock requirements.txt "${full[@]}" --constraints=requirements-dev.txt
# What they install to transcribe and score.
lock requirements-small.txt skinny/pyproject.toml <(echo mir-eval) \
  --constraints=requirements-dev.txt --refresh-package=estimator-trainer-skinny
