# Sourced by the other scripts. `install EXTRAS` makes .venv and installs the checkout in it.

root=$(cd "$(dirname "$0")/.." && pwd)
venv=$root/.venv

find_python() {
    for name in ${PYTHON:-python3 python3.13 python3.12 python3.11 python3.14}; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "error: Python 3.11 or later was not found. Install it, or set PYTHON to its path." >&2
    return 1
}

install() {
    # The stamp changes when the dependencies do, or when the checkout moves.
    stamp=$venv/installed-$({ echo "$root $1"; cat "$root/pyproject.toml"; } | cksum | tr ' ' -)
    [ -e "$stamp" ] && return
    echo "Installing into $venv ..." >&2
    if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
        python=$(find_python)
        "$python" -m venv --clear "$venv" >&2
    fi
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$root$1" >&2
    touch "$stamp"
}

# PyTorch goes first and pinned: left to its dependants, pip takes the newest and largest build.
install_with_references() {
    install ""
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check torch==2.13.0
    install "[test,reference,lint]"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps mistral-common==1.13.1
}
