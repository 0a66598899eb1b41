# shellcheck shell=bash disable=SC2154
# Packs programs for a machine with a GPU, and checks the back end with them. Sourced by ./run, after tools/setup.sh.

gpu_archive=build-cuda/gpu-check.tar.xz

# Each step's name, its limit in seconds, and its title. All of them together get `gpu_check_seconds`.
gpu_steps=(
  "smoke 30 Layers, replay and training"
  "tests 120 Kernels, executors and optimisers"
  "samples 240 Every operator sample"
  "lenet 120 LeNet reaches the CPU's weights"
  "resnet-50 120 ResNet-50 beside eager PyTorch"
  "bert-base 120 BERT-base beside eager PyTorch"
  "sanitizer 180 compute-sanitizer"
  "compile 560 Both beside torch.compile"
)
gpu_check_seconds=570
# In a run of every step, these get the time that is left, and fail only if they find a fault.
optional_steps=(sanitizer compile)
# A step's exit status when it cannot run on this machine.
cannot_run=77

# An archive that was built from other sources would check other code.
source_sum() {
  find autograd cli cmake engine executor graph io ops tests train CMakeLists.txt -type f \
    -regex '.*\.\(cpp\|hpp\|inl\|cu\|txt\|cmake\)' -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum
}

# NVIDIA's libraries stay behind: they are far too large, and the other machine has them.
pack_gpu_check() {
  local folder=$build/gpu-check data name
  rm -rf "$folder"
  mkdir -p "$folder"/{bin,lib/stand-in,data}
  cp "$build"/bin/symgraph{,-tests,-stand-in,-stand-in-tests} "$folder/bin"
  cp "$build"/lib/{libsymgraph.so.*,libcuda-stand-in.so,symgraph/*} "$("${CXX:-c++}" -print-file-name=libgomp.so.1)" "$folder/lib"
  cp "$build"/lib/stand-in/libsymgraph.so.* "$folder/lib/stand-in"
  strip "$folder"/bin/* "$folder"/lib/{,stand-in/}libsymgraph.* "$folder"/lib/libcuda-stand-in.so
  # shellcheck disable=SC2016
  local search='$ORIGIN:$ORIGIN/..:$ORIGIN/../lib'
  fetch_conda patchelf
  find "$folder"/{bin,lib} -type f -exec "$deps/patchelf/bin/patchelf" --set-rpath "$search" {} +

  data=$(find_fashion_mnist)
  [[ -n $data ]] || die "gpu-check trains on Fashion-MNIST."
  for name in "${!fashion_mnist_sha256[@]}"; do
    # A fifth of the training images, to keep the archive small.
    head --bytes $((16 + 12000 * 28 * 28)) < <(gzip --decompress <"$data/$name") | gzip >"$folder/data/$name"
  done
  source_sum >"$folder/sources.sum"
  # The long dictionary stores the stand-in's programs as differences from the real ones.
  tar --create --directory "$folder" sources.sum bin lib data | xz --lzma2=preset=1,dict=128MiB >"$gpu_archive.partial"
  mv "$gpu_archive.partial" "$gpu_archive"
  rm -rf "$folder"
  note "Packed $gpu_archive ($(($(stat --format %s "$gpu_archive") / 1000000)) MB). Copy it to the same place in the other checkout."
}

is_packed() {
  [[ -f $gpu_archive && $(tar --extract --to-stdout --occurrence --file "$gpu_archive" sources.sum) == "$(source_sum)" ]]
}

# each_test SPEC [LAUNCHER...] gives each test a process, which fails if the test was skipped or there is none.
each_test() {
  local names
  names=$("$tests" --list-tests --verbosity quiet "$1" | sed 's/,/\\,/g')
  [[ -n $names ]] || return 1
  OMP_NUM_THREADS=1 xargs --delimiter '\n' --max-args 1 --max-procs "$(nproc)" "${@:2}" "$tests" --durations yes <<<"$names"
}

# time_networks OPTIONS NETWORK...; on the stand-in, which PyTorch cannot use, it only tries the script on a small network.
time_networks() {
  local compare=(python3 -B bench/compare.py --program "$program" --device gpu --tf32)
  if $stand_in; then
    "${compare[@]}" --peers none --rounds 1 --seconds 0.01 mlp >/dev/null
    return "$cannot_run"
  else
    "${compare[@]}" --seconds 0.3 "$@"
  fi
}

# The stand-in runs one thread at a time, so races and barriers are checked only here.
sanitize() {
  local options=(--error-exitcode 1 --report-api-errors no)
  if $stand_in || ! have compute-sanitizer; then return "$cannot_run"; fi
  if [[ $(compute-sanitizer "$tests" 'GPU errors*' 2>&1) == *"not supported"* ]]; then return "$cannot_run"; fi
  each_test '[gpu][memcheck]' compute-sanitizer "${options[@]}"
  each_test '[gpu][barriers]' compute-sanitizer --tool racecheck "${options[@]}"
  each_test '[gpu][barriers]' compute-sanitizer --tool synccheck "${options[@]}"
}

run_gpu_step() {
  local samples=12000
  if $stand_in; then samples=256; fi
  case $1 in
    smoke) each_test '[gpu][smoke]' ;;
    tests) each_test '[gpu]~[smoke]~[samples]' ;;
    samples) each_test '[gpu][samples]' ;;
    lenet) python3 -B bench/train_lenet.py --program "$program" --data "$unpacked/data" --samples "$samples" ;;
    sanitizer) sanitize ;;
    compile) time_networks resnet-50 bert-base ;;
    *) time_networks --no-compile "$1" ;;
  esac
}

# gpu_row NAME SECONDS TITLE runs a step, and prints its row.
gpu_row() {
  local start=$SECONDS log=$logs/$1.log limit=$((gpu_check_seconds * patience - SECONDS)) status=0 result
  ((limit < $2 * patience)) || limit=$(($2 * patience))
  if ((limit > 0)); then
    timeout --kill-after 5 "$limit" bash -euo pipefail -c "run_gpu_step $1" >"$log" 2>&1 || status=$?
  else
    echo "No time was left. Run this step alone." >"$log"
    status=124
  fi
  case $status in
    0) if grep --quiet Speed-up "$log"; then result=measured; else result=passed; fi ;;
    "$cannot_run") result="not run" ;;
    124 | 137) result="OUT OF TIME" ;;
    *) result=FAILED ;;
  esac
  printf '%-10s %-12s %3d s   %s\n' "$1" "$result" $((SECONDS - start)) "$3"
  local is_excused=false
  if ((${#chosen[@]} == 0)) && [[ $result != FAILED && " ${optional_steps[*]} " == *" $1 "* ]]; then is_excused=true; fi
  if $stand_in && ((status == cannot_run)); then is_excused=true; fi
  if ((status != 0)) && ! $is_excused; then
    failed+=("$1")
    tail --lines 20 "$log" | sed 's/^/    /'
  else
    sed -n -e '/weights are/s/^ */    /p' -e '/Speed-up/,/^$/s/^./    &/p' "$log"
  fi
}

gpu_check() {
  local stand_in=false chosen=() failed=() argument step name seconds title
  for argument in "$@"; do
    if [[ $argument == --stand-in ]]; then
      stand_in=true
    else
      [[ " ${gpu_steps[*]%% *} " == *" $argument "* ]] || die "there is no step \"$argument\"." "The steps: ${gpu_steps[*]%% *}"
      chosen+=("$argument")
    fi
  done
  local subject="the host stand-in, which is no GPU"
  $stand_in || subject=$(nvidia-smi --query-gpu=name --format=csv,noheader --id=0 2>/dev/null) ||
    die "there is no GPU here, or nvidia-smi is not on PATH." "To rehearse without one:  ./run gpu-check --stand-in"
  if ! is_packed; then
    note "$gpu_archive is missing, or was made from other sources. Building it."
    command_gpu-pack
    SECONDS=0
  fi
  unpacked=$(mktemp -d)
  trap 'rm -rf "$unpacked"' EXIT
  tar --extract --file "$gpu_archive" --directory "$unpacked"

  local logs=${OUT:-$(mktemp -d)} program=$unpacked/bin/symgraph libraries patience=1
  if $stand_in; then
    program+=-stand-in libraries=$unpacked/lib/stand-in patience=20
    fetch_pypi python # For NumPy.
    PATH=$deps/python/bin:$PATH
  else
    # PyTorch's packages have cuDNN and the rest. Without them, the system's libraries are used.
    libraries=$(python3 -c 'import glob, nvidia; print(*glob.glob(nvidia.__path__[0] + "/*/lib"), sep=":")' 2>/dev/null) ||
      libraries=$unpacked/lib
  fi
  local tests=$program-tests
  export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} SYMGRAPH_KERNEL_CACHE=$unpacked/kernels
  export stand_in unpacked program tests cannot_run
  export -f have each_test sanitize time_networks run_gpu_step

  echo "Checking on $subject. The logs go to $logs."
  for step in "${gpu_steps[@]}"; do
    read -r name seconds title <<<"$step"
    if ((${#chosen[@]} == 0)) || [[ " ${chosen[*]} " == *" $name "* ]]; then gpu_row "$name" "$seconds" "$title"; fi
  done
  ((${#failed[@]} == 0)) || die "these steps did not pass: ${failed[*]}."
}
