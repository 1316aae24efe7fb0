#!/usr/bin/env bash
# The one test command: installs what it needs, then lints and tests. Arguments go to pytest, and skip the lint.
set -euo pipefail
cd "$(dirname "$0")/.."

missing=()
for program in shellcheck chromium ffmpeg sox; do
    command -v "${program}" >/dev/null || missing+=("${program}")
done
if [ ${#missing[@]} -gt 0 ]; then
    as_root=()
    [ "$(id -u)" -eq 0 ] || as_root=(sudo)
    echo "Installing ${missing[*]}."
    if ! { "${as_root[@]}" apt-get update -qq && "${as_root[@]}" apt-get install -qq -y "${missing[@]}"; }; then
        echo "The tests need these programs; install them and run this again: ${missing[*]}" >&2
        exit 1
    fi
fi

python=$(egs2/realtse/tse1/local/venv.sh)
PATH=$(dirname "${python}"):${PATH}

if [ $# -eq 0 ]; then
    ruff check .
    ruff format --check .
    mypy
    lint-imports
    git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR
fi

# One thread in each worker: the models under test are too small to gain from more.
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
pytest=(pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile)
[ $# -eq 0 ] || exec "${pytest[@]}" "$@"

# The recipe's tests fork, so they get processes in which no other test has started threads.
"${pytest[@]}" tests/recipe
"${pytest[@]}" --ignore=tests/recipe
