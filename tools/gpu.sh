# shellcheck shell=bash disable=SC2154
# Building for a GPU. Sourced by ./run, after tools/setup.sh.

has_gpu() { have nvcc && have nvidia-smi && nvidia-smi --list-gpus 2>/dev/null | grep -q '^GPU'; }

fetch_cudnn_frontend() {
  is_current cudnn-frontend && return
  note "Fetching cudnn-frontend from PyPI into .deps/cudnn-frontend"
  local target=$deps/cudnn-frontend
  rm -rf "$target"
  python3 -m pip install --quiet --disable-pip-version-check --root-user-action=ignore --no-deps --target "$target" \
    -r "$pins/cudnn-frontend.txt" >&2 ||
    die "pip could not install tools/pins/cudnn-frontend.txt." "Check the network, then run the same command again."
  find "$target" -mindepth 1 -maxdepth 1 ! -name include -exec rm -rf {} +
  mark_current cudnn-frontend
}

# add_cuda_options ARRAY appends what CMake needs to the array of that name.
add_cuda_options() {
  local -n list=$1
  have nvcc || die "the GPU back end needs CUDA 13 with cuDNN 9, and nvcc is not on PATH." \
    "Install the toolkit, then:  export PATH=/usr/local/cuda/bin:\$PATH"
  fetch_cudnn_frontend
  local cudnn=${CUDNN_ROOT:-$(python3 -c 'import nvidia.cudnn as c; print(c.__path__[0])' 2>/dev/null || true)}
  list+=(-DSYMGRAPH_CUDA=ON "-DCUDNN_FRONTEND_ROOT=$deps/cudnn-frontend" ${cudnn:+"-DCUDNN_ROOT=$cudnn"}
    "-DCMAKE_CUDA_COMPILER_LAUNCHER=$deps/tools/bin/ccache;base_dir=$PWD;hash_dir=false")
}
