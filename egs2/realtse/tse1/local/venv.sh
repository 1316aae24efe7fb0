#!/usr/bin/env bash
# Print the path of a Python that has the package, making the checkout's .venv from the lock file if need be.
set -euo pipefail

say() { echo "$*" >&2; }

root=$(cd -P "$(dirname "${BASH_SOURCE[0]}")" && cd ../../../.. && pwd)
lock=${root}/requirements.lock
venv=${root}/.venv

if [ ! -f "${lock}" ] || [ ! -d "${root}/espnet2_realtse" ]; then
    # The recipe was copied elsewhere, such as into an ESPnet checkout.
    if python3 -c "import espnet2_realtse" 2>/dev/null; then
        command -v python3
        exit
    fi
    say "python3 does not have espnet2-realtse. Install it with its [recipe] extra, or name a Python with --python."
    exit 1
fi

find_python() {
    local candidate
    for candidate in python3.12 python3.13 python3 \
        "${PYENV_ROOT:-${HOME}/.pyenv}"/versions/3.1[23]*/bin/python \
        "$(uv python find --no-project '>=3.12,<3.14' 2>/dev/null)"; do
        "${candidate}" -c "import sys, ensurepip; sys.exit(sys.version_info[:2] not in [(3, 12), (3, 13)])" \
            2>/dev/null && echo "${candidate}" && return
    done
    say "ESPnet needs Python 3.12 or 3.13 with its venv module, and none was found. Install one, for example with"
    say "'apt install python3.12-venv', 'brew install python@3.12', 'pyenv install 3.12' or 'uv python install 3.12'."
    return 1
}

# The stamp is written last, so an interrupted installation carries on. It holds the path: a venv cannot move.
stamp="$(cat "${lock}" "${root}/pyproject.toml" | cksum) ${root}"
if [ "$(cat "${venv}/installed" 2>/dev/null)" != "${stamp}" ]; then
    say "Installing into ${venv}. The first time, this takes a few minutes and about 8 GB."
    if ! "${venv}/bin/python" -m pip --version >/dev/null 2>&1; then
        python=$(find_python)
        "${python}" -m venv "${venv}"
    fi
    {
        "${venv}/bin/python" -m pip install --quiet "$(grep -o '^uv==[^ ]*' "${lock}")"
        # Byte-compiling now spares the first run a minute. --system-certs trusts what pip and the system trust.
        "${venv}/bin/python" -m uv pip install --system-certs --compile-bytecode --no-deps \
            --python "${venv}/bin/python" --requirement "${lock}" --editable "${root}"
    } >&2
    echo "${stamp}" >"${venv}/installed"
fi
echo "${venv}/bin/python"
