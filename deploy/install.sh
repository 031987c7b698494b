#!/bin/sh
# install.sh torch|sealroom VENV: the image's two install steps, run from the repository's root.
set -eu
venv=$2
pip() { "$venv/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check --constraint requirements.lock "$@"; }

case $1 in
torch)
    python3 -m venv "$venv"
    # PyPI's torch for Linux brings gigabytes of CUDA libraries, so the CPU build comes first if it can be had.
    if [ -n "${TORCH_INDEX:-}" ]; then
        pip --no-deps --retries 1 --index-url "$TORCH_INDEX" torch && exit
        echo "$TORCH_INDEX did not supply torch, so it comes from the default index." >&2
    fi
    pip torch
    ;;
sealroom)
    pip '.[postgres]'
    ;;
*)
    exit 2
    ;;
esac
