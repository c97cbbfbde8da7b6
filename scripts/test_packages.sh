#!/usr/bin/env bash
# Installs a wheel, an sdist and a git URL into clean environments, and tests each from outside the
# checkout. Needs Clang, CUDA 13's nvcc and cuobjdump, Python 3.12 in NEW_PYTHON, and a later Python
# in LATER_PYTHON.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export SKBUILD_CMAKE_DEFINE=CMAKE_COMPILE_WARNING_AS_ERROR=ON

install() { # ENVIRONMENT PIP-ARGUMENTS...
  [[ -d $1 ]] || "${NEW_PYTHON:-python3.12}" -m venv --without-pip "$1"
  python -m pip --python "$1/bin/python" install -q --no-compile flatbuffers pytest pytest-xdist scipy "${@:2}"
  "$1/bin/python" -c 'import jaxpool; jaxpool.show_config()'
}
check() { # ENVIRONMENT PYTEST-ARGUMENTS...
  "$1/bin/pytest" -q -n 2 -p no:cacheprovider --ignore "$root/tests/peers" "${@:2}"
}

echo "== one wheel, on the oldest and the newest JAX"
make -C "$root" wheel PYTHON="${NEW_PYTHON:-python3.12}" WHEEL_OUTPUT="$work/dist"
test -f dist/jaxpool-*-cp312-abi3-manylinux_*.whl
install wheel dist/*.whl jax==0.10.2
test -f wheel/lib/*/site-packages/jaxpool/py.typed
test -f wheel/lib/*/site-packages/jaxpool/_cpu.abi3.so
check wheel "$root/tests/test_export.py"
install wheel --upgrade jax
check wheel "$root/tests"

echo "== the same wheel, on a later Python"
"${LATER_PYTHON:-python3.13}" -m venv --without-pip later
install later dist/*.whl
check later "$root/tests/test_export.py"

echo "== a git URL, built with Clang"
CXX=clang++ install git "git+file://$root"
check git "$root/tests/test_cpu_paths.py" "$root/tests/test_values.py" -k 'not xla'

echo "== an sdist, with CUDA"
python -m build -q --sdist --no-isolation -o dist "$root"
# The AVX kernels were tested above.
install sdist -Ccmake.define.JAXPOOL_AVX=OFF -Ccmake.define.JAXPOOL_CUDA=ON dist/*.tar.gz
sdist/bin/python -c 'import jaxpool._cuda'
code=$(cuobjdump --list-elf sdist/lib/*/site-packages/jaxpool/_cuda*.so)
for architecture in 75 80 90 100 120; do grep "sm_$architecture\." <<<"$code"; done
check sdist "$root/tests/test_export.py"
