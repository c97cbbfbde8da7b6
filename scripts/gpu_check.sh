#!/usr/bin/env bash
# Builds for the local GPU, then tests, sanitizes and benchmarks there, with the packages at hand.
#
#   scripts/gpu_check.sh FOLDER            everything, within 9 minutes
#   scripts/gpu_check.sh FOLDER TEXT...    rebuilds, and times the rows whose label holds each TEXT
#
# It also works with Python 3.12 and JAX 0.11.2, since machines with a GPU often lag behind.
# REHEARSE=1 runs it with no GPU: on the CPU and in emulation, small, and with no time limits.
set -uo pipefail
mkdir -p "${1:?name a folder for the logs and results}" && out=$(cd "$1" && pwd) || exit
shift
cd "$(dirname "$0")/.." || exit
python=("${PYTHON:-python3}" -P) # -P keeps the checkout's jaxpool/ from shadowing the build
export PYTHONPATH="$PWD/build/gpu/site:$PWD${PYTHONPATH:+:$PYTHONPATH}"
export PYTHONUNBUFFERED=1 XLA_PYTHON_CLIENT_PREALLOCATE=false
end=520 # seconds

if [[ ${REHEARSE:-} ]]; then
  architectures=90-real limited=0 memcheck=() racecheck=() overrun=heap-buffer-overflow
  native=(-DCUDA_EMULATION=ON "-DCMAKE_CXX_FLAGS=-O1 -fsanitize=address") cases=(-40 -10 -10)
  tests=(tests/backends/test_cuda.py) benchmark=(--megabytes 1)
else
  architectures=native limited=1 overrun='Invalid __global__ write'
  memcheck=(compute-sanitizer --error-exitcode 1) racecheck=("${memcheck[@]}" --tool racecheck)
  native=(-DCUDA_DEVICE=ON -DCMAKE_CXX_FLAGS=-O2) cases=(3000 -600 -150)
  tests=(-n auto --maxprocesses 8 --maxschedchunk 1 -m 'not slow and not cpu and not vulkan')
  benchmark=()
fi

rm -f "$out"/{summary.txt,results.json,speedup.png,build.log,tests.log,kernels.log,benchmark.log}
step() { # NAME LOG SECONDS COMMAND...
  local start=$SECONDS seconds=$(($3 < end - SECONDS ? $3 : end - SECONDS)) log status
  log=$(timeout -k 5 $(((seconds > 0 ? seconds : 1) * limited)) "${@:4}" 2>&1)
  status=$?
  printf '== %s\n%s\n' "$1" "$log" >>"$out/$2.log"
  local outcome=passed lines=0
  ((status)) && outcome="FAILED ($status), see $2.log" lines=3
  [[ $1 == tests ]] && lines=$((status ? 7 : 1))
  [[ $1 == benchmark ]] && lines=10
  {
    printf '%-10s %4d s  %s\n' "$1" $((SECONDS - start)) "$outcome"
    tail -n $lines <<<"$log" | cut -c 1-150 | sed 's/^/    /'
  } >>"$out/summary.txt"
  return $status
}
finish() {
  cat "$out/summary.txt"
  ! grep -q FAILED "$out/summary.txt"
  exit
}

step python build 20 bash -c '! "$@" -m pip list --editable | grep "^jaxpool " ||
  ! echo "that editable install would hide the build: set PYTHON to a Python without it"' - "${python[@]}" || finish
[[ ${REHEARSE:-} ]] || step device build 60 "${python[@]}" -c 'import jax; print(jax.devices("gpu"))' || finish

check_kernels() {
  local test=build/gpu/native/cuda_test
  step compile build 300 bash -c 'cmake "$@" && cmake --build build/gpu/native --target cuda_test' - \
    -S tests/native -B build/gpu/native -G Ninja --compile-no-warning-as-error -DCMAKE_CUDA_ARCHITECTURES=$architectures "${native[@]}" || return
  step oracle kernels 100 $test "${cases[0]}" &
  step racecheck kernels 100 "${racecheck[@]}" $test "${cases[2]}" &
  step memcheck kernels 100 "${memcheck[@]}" $test "${cases[1]}"
  step planted kernels 30 bash -c '"${@:2}" 2>&1 | grep -F "$1" || ! echo "the overrun was not seen"' - \
    "$overrun" "${memcheck[@]}" $test overrun
  wait
}
(($#)) || check_kernels &

if step build build 300 "${python[@]}" -m pip install -q --no-build-isolation --no-deps --no-index --upgrade \
  --ignore-requires-python --target build/gpu/site -Cbuild-dir=build/gpu/cmake -Ccmake.define.JAXPOOL_CUDA=ON \
  -Ccmake.define.JAXPOOL_AVX=OFF -Ccmake.define.CMAKE_CUDA_ARCHITECTURES=$architectures . &&
  step import build 60 "${python[@]}" -c 'import jaxpool._cuda'; then
  (($#)) || TEST_SECONDS=$((limited * 130)) step tests tests 170 "${python[@]}" -m pytest -q "${tests[@]}"
  wait
  step benchmark benchmark $end "${python[@]}" -m benchmarks.gpu.measure --output "$out" "${benchmark[@]}" \
    --seconds $((limited ? end - SECONDS - 60 : 30)) "${@/#/--filter=}"
fi
wait
finish
