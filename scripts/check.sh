#!/usr/bin/env bash
# Lint, format check, type check, import rules and tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

scripts/run.sh python -m pip install --quiet --disable-pip-version-check --no-deps -r requirements-dev.txt
scripts/run.sh ruff check
scripts/run.sh ruff format --check
scripts/run.sh python -m mypy
scripts/run.sh lint-imports
scripts/run.sh python -m pytest --quiet --numprocesses=2 --dist=loadfile "$@"
