#!/usr/bin/env bash
# Fetches the pinned libraries into the given folder. CMake runs this, however the project is being built.
set -euo pipefail
cd -P "$(dirname "${BASH_SOURCE[0]}")/.."
source tools/setup.sh
deps=$1
# pip points these at its own build environment, which would spoil the one that fetching may need.
unset PYTHONPATH PYTHONNOUSERSITE

check_platform
fetch_conda libraries
fetch_conda codecs
fetch_conda protobuf
fetch_conda patchelf
if [[ $(uname -m) == x86_64 ]]; then fetch_conda assembler; fi
