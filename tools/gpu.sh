# shellcheck shell=bash disable=SC2154
# Building for a GPU, and checking the result on one. Sourced by ./run, after tools/setup.sh.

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

# gpu_step TITLE SECONDS COMMAND... runs a command, and adds a row to `rows` whatever becomes of it.
gpu_step() {
  local title=$1 limit=$2 start=$SECONDS result=passed log=$logs/${1// /-}.log
  note "== $title"
  timeout "$limit" "${@:3}" >"$log" 2>&1 || result="FAILED ($?)"
  tail -n 25 "$log" >&2
  [[ $result == passed ]] || failures=$((failures + 1))
  rows+=("$(printf '%-28s %-14s %4d s   %s' "$title" "$result" $((SECONDS - start)) "$log")")
}

# The limits add up to ten minutes. The timings use the PyTorch of `python3`, which must see the GPU.
gpu_check() {
  has_gpu || die "there is no GPU here, or nvcc or nvidia-smi is not on PATH."
  local logs tests=build-cuda/bin/symgraph-tests rows=() failures=0
  local compare=(python3 bench/compare.py --program build-cuda/bin/symgraph --device gpu --tf32 --rounds 1 --seconds 1)
  logs=${OUT:-$(mktemp -d)}
  gpu_step "build" 150 ./run build --cuda -DSYMGRAPH_MPI=OFF # Fetching MPI would need a network.
  gpu_step "operators against the CPU" 190 ctest --test-dir build-cuda -R '^GPU samples' -j "$(nproc)" --output-on-failure
  gpu_step "replay and training" 40 "$tests" '[device]'
  gpu_step "compute-sanitizer" 80 compute-sanitizer --error-exitcode 1 --report-api-errors no "$tests" 'GPU kernels*'
  gpu_step "ResNet-50 beside PyTorch" 70 "${compare[@]}" resnet-50
  gpu_step "BERT-base beside PyTorch" 70 "${compare[@]}" bert-base
  printf '\n'
  printf '%s\n' "${rows[@]}"
  grep -hE '^Network .* Speed-up|^(resnet-50|bert-base) .*[0-9]x ' "$logs"/*PyTorch.log | sort -u || true
  ((failures == 0))
}
