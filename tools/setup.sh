# shellcheck shell=bash
# Checks the machine, and fetches pinned packages into .deps/. Sourced by ./run, in the project's root.

deps=$PWD/.deps
pins=$PWD/tools/pins

note() { printf '%s\n' "$*" >&2; }

# die PROBLEM [FIX...]
die() {
  note "error: $1"
  shift
  for line in "$@"; do note "  $line"; done
  exit 1
}

have() { command -v "$1" >/dev/null; }

check_platform() {
  local platform
  platform=$(uname -sm)
  case $platform in
    "Linux x86_64" | "Linux aarch64") ;;
    *) die "symgraph builds on 64-bit Linux, and this is $platform." "Use a Linux container, a virtual machine or WSL 2." ;;
  esac
  getconf GNU_LIBC_VERSION >/dev/null 2>&1 ||
    die "conda-forge's libraries need glibc, which this system lacks." \
      "Install the packages of tools/pins/libraries.txt and codecs.txt yourself, and give CMake -DSYMGRAPH_FETCH=OFF."
}

check_compiler() {
  local compiler=${CXX:-c++} problem
  local fix=("Install GCC 12 or later, and name it in CXX if it is not the default:"
    "  Debian, Ubuntu:  sudo apt install g++        (Ubuntu 22.04: g++-12, then CXX=g++-12 ./run ...)"
    "  Fedora:          sudo dnf install gcc-c++")
  have "${compiler%% *}" || die "there is no C++ compiler called \"$compiler\"." "${fix[@]}"
  problem=$($compiler -std=c++20 -fopenmp -fsyntax-only -x c++ - 2>&1 <<'PROBE'
#if defined(__clang__) ? __clang_major__ < 16 : __GNUC__ < 12
#error this compiler is too old
#endif
#include <omp.h>
#include <source_location>
auto here = std::source_location::current();
PROBE
  ) || die "\"$compiler\" cannot build C++20 with OpenMP: $(grep -m1 error <<<"$problem")" "${fix[@]}"
}

# A folder of .deps/ keeps a copy of the list that it was made from. It is written last, so a broken fetch is redone.
is_current() { cmp -s "$pins/$1.txt" "$deps/$1/pins.txt"; }
mark_current() { cp "$pins/$1.txt" "$deps/$1/pins.txt"; }

# fetch_pypi NAME [PYTHON] makes the virtual environment .deps/NAME from tools/pins/NAME.txt, over that Python's packages.
fetch_pypi() {
  is_current "$1" && return
  note "Fetching $1 from PyPI into .deps/$1"
  "${2:-python3}" -m venv --clear ${2:+--system-site-packages} "$deps/$1" >&2 ||
    die "this step needs Python 3.11 or later with its venv module." "Debian, Ubuntu:  sudo apt install python3-venv"
  "$deps/$1/bin/python" -m pip install --quiet --disable-pip-version-check -r "$pins/$1.txt" >&2 ||
    die "pip could not install tools/pins/$1.txt." "Check the network, then run the same command again."
  mark_current "$1"
}

# create_prefix PREFIX SPEC...
create_prefix() {
  local prefix=$1 client
  shift
  for client in micromamba mamba conda; do
    if have "$client"; then
      "$client" create --yes --override-channels --channel conda-forge --prefix "$prefix" "$@" >"$prefix.log" 2>&1 &&
        return
      tail -n 20 "$prefix.log" >&2
      return 1
    fi
  done
  fetch_pypi rattler
  "$deps/rattler/bin/python" tools/conda_install.py "$prefix" "$@"
}

# fetch_conda NAME makes the prefix .deps/NAME from tools/pins/NAME.txt.
fetch_conda() {
  is_current "$1" && return
  local specs
  mapfile -t specs < <(grep -v -e '^#' -e '^$' "$pins/$1.txt")
  note "Fetching $1 from conda-forge into .deps/$1: ${specs[*]}"
  rm -rf "${deps:?}/$1"
  mkdir -p "$deps"
  create_prefix "$deps/$1" "${specs[@]}" ||
    die "could not fetch the packages of tools/pins/$1.txt." "Check the network, then run the same command again."
  mark_current "$1"
}

has_recent_cmake() {
  have cmake && printf '3.25\n%s\n' "$(cmake --version | sed -n 's/^cmake version //p')" | sort --version-sort --check=quiet
}

# Leaves the build tools in .deps/ or on PATH.
prepare_toolchain() {
  check_platform
  check_compiler
  fetch_conda tools
  if ! has_recent_cmake; then
    fetch_conda cmake
    PATH=$deps/cmake/bin:$PATH
  fi
}
