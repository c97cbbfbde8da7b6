#!/usr/bin/env bash
# Installs a wheel, an sdist and a git URL into clean environments, and tests each from outside the
# checkout. Needs Clang, cuobjdump, and in LATER_PYTHON a later Python than that of the build.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export SKBUILD_CMAKE_DEFINE=CMAKE_COMPILE_WARNING_AS_ERROR=ON

# The builds must fetch their own nvcc, so the system's is hidden behind one that fails.
mkdir hidden driver
ln -s /bin/false hidden/nvcc
export PATH=$work/hidden:$PATH
unset CUDACXX CUDA_HOME CUDA_PATH CUDAToolkit_ROOT
c++ -shared -fPIC "$root/tests/native/fake_driver.cc" -o driver/libcuda.so.1

"${LATER_PYTHON:-python3.15}" -m venv --without-pip user
install() {
  python -m pip --python user/bin/python uninstall -q -y jaxpool
  python -m pip --python user/bin/python install -q --no-compile --group "$root/pyproject.toml:test" "$@"
}
reports() { user/bin/python -c 'import jaxpool; jaxpool.show_config()' >config && cat config && grep -q "$1" config; }
check() { user/bin/pytest -q -n 2 -p no:cacheprovider "${@/#tests/$root/tests}"; }

echo "== one wheel with both modules, on a later Python and with no GPU"
make -C "$root" wheel WHEEL_OUTPUT="$work/dist"
test -f dist/jaxpool-*-cp314-abi3-manylinux_*.whl
install dist/*.whl
package=$(echo user/lib/*/site-packages/jaxpool)
test -f "$package/py.typed"
code=$(cuobjdump --list-elf "$package/_cuda.abi3.so")
for architecture in 75 80 90 100 120; do grep "sm_$architecture\." <<<"$code"; done
reports "CUDA: built with CUDA 13.5, but there is no NVIDIA driver"
LD_LIBRARY_PATH=$work/driver FAKE_DRIVER="12080 90" reports "XLA lowering: .* only CUDA 12.8"
check tests/project tests/api/test_arrays.py tests/backends/test_{driver,fusion}.py \
  tests/transforms/test_{export,transforms,moment_transforms}.py -k 'not xla and not random'

echo "== a git URL, built with Clang and with no driver"
# The AVX-512 kernels take half of that build, so only a CPU that can run them builds them.
avx512=$(grep -q avx512_bf16 /proc/cpuinfo && echo ON || echo OFF)
CXX=clang++ install -Ccmake.define.JAXPOOL_AVX512="$avx512" "git+file://$root"
reports "CUDA: not built"
check tests/backends/test_cpu_paths.py tests/api/test_values.py -k 'not xla and not other_instruction_set'

echo "== an sdist, with a driver"
python -m build -q --sdist --no-isolation -o dist "$root"
export LD_LIBRARY_PATH=$work/driver FAKE_DRIVER="13000 90"
# The other architectures and the AVX kernels were built above.
CUDAARCHS=90-real install -Ccmake.define.JAXPOOL_AVX=OFF dist/*.tar.gz
reports "CUDA: built with CUDA 13.5$"
check tests/transforms/test_export.py -k stored
