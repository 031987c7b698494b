#!/bin/sh
# install.sh libraries|sealroom VENV: the image's two install steps, run from the repository's root.
set -eu
pip() { "$venv/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check "$@"; }
venv=$2

case $1 in
libraries)
    python3 -m venv "$venv"
    # PyPI's torch for Linux brings gigabytes of CUDA libraries, so the CPU build comes first if it can be had.
    if [ -n "${TORCH_INDEX:-}" ]; then
        pip --no-deps --retries 1 --index-url "$TORCH_INDEX" "$(grep '^torch==' requirements.lock)" ||
            echo "$TORCH_INDEX did not supply torch, so it comes from the default index." >&2
    fi
    pip --requirement requirements.lock
    ;;
sealroom)
    pip --no-deps --no-build-isolation .
    "$venv/bin/pip" check
    ;;
*)
    exit 2
    ;;
esac
