# Every target sets up what it needs in $(VENV), except gpu-check.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
NATIVE_SOURCES := $(shell find ffi tests benchmarks -name '*.h' -o -name '*.cc' -o -name '*.cu*')
SANITIZE := -O1 -fno-inline -g1 -fsanitize=address,undefined -fno-sanitize-recover=all \
  -D_GLIBCXX_ASSERTIONS
RACES := -O0 -g1 -fsanitize=thread
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-peers test-slow test-sanitized test-aarch64 test-cuda-host test-packages
.PHONY: test-threads test-meshes test-vulkan test-gpu-traffic bench-cliffs bench-publish
.PHONY: test-cuda gpu-estimate wheel bench bench-random notebooks lint format gpu-check clean
.PRECIOUS: $(VENV)/.with-%

demo: $(VENV)/.with-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/.with-test
	$(BIN)/pytest -q -n auto --maxprocesses 8

test-peers: $(VENV)/.with-test $(VENV)/.with-peers $(VENV)/.with-demo
	$(BIN)/pytest -q -n auto --maxprocesses 8 tests/peers

test-slow: $(VENV)/.with-test
	$(BIN)/pytest -q -m slow

test-meshes: $(VENV)/.with-test
	SHARDED_CASES=$(or $(CASES),200) $(BIN)/pytest -q -n auto --maxprocesses 8 \
	  tests/transforms/test_sharding.py -k random_mesh

test-vulkan: $(VENV)/.with-test $(VENV)/.with-vulkan
	$(BIN)/pytest -q -m vulkan tests/backends/test_vulkan.py

# Add PUBLISH=--publish to rewrite the table in the docs.
test-gpu-traffic: $(VENV)/.with-peers $(VENV)/.with-demo $(VENV)/cuda-plugin
	PYTHONPATH=$(VENV)/cuda-plugin $(BIN)/python -m benchmarks.gpu.traffic $(PUBLISH)

CUDA_TOOLS := PATH=$(abspath $(VENV))/cuda-plugin/nvidia/cu13/bin:$$PATH
CUDA_PYTHON := $(CUDA_TOOLS) $(VENV)/cuda/bin/python

test-cuda: $(VENV)/.with-test $(VENV)/cuda/.built
	$(VENV)/cuda/bin/python -c 'import jaxpool._cuda'
	$(VENV)/cuda/bin/python -m pytest -q -n 2 tests/backends/test_cuda.py tests/backends/test_driver.py
	PYTHONPATH=$(VENV)/cuda-plugin $(CUDA_PYTHON) -m pytest -q tests/compiled

# PUBLISH=--publish serves here too.
gpu-estimate: $(VENV)/cuda/.built
	$(CUDA_PYTHON) -m benchmarks.gpu.estimate $(PUBLISH)

# Clang without optimisation compiles the sanitized kernels four times as fast as GCC.
test-sanitized: $(VENV)/.tools
	$(BIN)/cmake -S tests/native -B build/sanitized -G Ninja -DALL_WIDTHS=ON \
	  -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS="$(SANITIZE) -O0"
	$(BIN)/cmake --build build/sanitized --target cpu_test moments_test scratch_test
	build/sanitized/scratch_test
	build/sanitized/cpu_test $(or $(CASES),2500)
	build/sanitized/moments_test 600

test-threads: $(VENV)/.tools
	$(BIN)/cmake -S tests/native -B build/threads -G Ninja -DJAXPOOL_AVX=OFF \
	  -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS="$(RACES)"
	$(BIN)/cmake --build build/threads --target cpu_test
	TSAN_OPTIONS=halt_on_error=1 setarch -R build/threads/cpu_test 600

test-aarch64: $(VENV)/.tools
	$(BIN)/cmake -S tests/native -B build/aarch64 -G Ninja -DCMAKE_SYSTEM_NAME=Linux \
	  -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
	  -DCMAKE_CXX_FLAGS=-O2 -DCMAKE_EXE_LINKER_FLAGS=-static
	$(BIN)/cmake --build build/aarch64 --target cpu_test moments_test
	qemu-aarch64 build/aarch64/cpu_test 1200
	qemu-aarch64 build/aarch64/moments_test 300

test-cuda-host: $(VENV)/.tools
	$(BIN)/cmake -S tests/native -B build/cuda-host -G Ninja -DCUDA_EMULATION=ON \
	  -DCMAKE_CXX_FLAGS="$(SANITIZE)"
	$(BIN)/cmake --build build/cuda-host --target cuda_test
	build/cuda-host/cuda_test 3000

# The isolated build pins jaxlib's headers, and fetches nvcc.
wheel: $(VENV)/.tools
	rm -rf build/wheel
	$(BIN)/pip install -q --group wheel
	$(BIN)/pip wheel -q --no-deps -w build/wheel -Ccmake.define.JAXPOOL_CUDA=ON .
	$(BIN)/auditwheel repair -w $(or $(WHEEL_OUTPUT),dist) build/wheel/*.whl

test-packages: $(VENV)/cuda-plugin
	$(CUDA_TOOLS) scripts/test_packages.sh

bench: $(VENV)/.with-peers $(VENV)/.with-demo
	$(BIN)/python -m benchmarks listed

bench-random: $(VENV)/.with-peers $(VENV)/.with-demo
	$(BIN)/python -m benchmarks random --seed $(or $(SEED),0 1 2)

bench-cliffs: $(VENV)/.with-peers $(VENV)/.with-demo
	$(BIN)/python -m benchmarks cliffs

bench-publish: $(VENV)/.with-peers $(VENV)/.with-demo
	$(BIN)/python -m benchmarks.report.publish

# Add NOTEBOOK_OUTPUT=notebooks to refresh the stored outputs.
notebooks: $(VENV)/.with-peers $(VENV)/.with-notebooks
	$(BIN)/jupyter nbconvert --to notebook --execute --ExecutePreprocessor.record_timing=False \
	  --output-dir $(or $(NOTEBOOK_OUTPUT),build/notebooks) notebooks/*.ipynb

lint: $(VENV)/.with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE_SOURCES)

format: $(VENV)/.with-lint
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(NATIVE_SOURCES)

gpu-check:
	PYTHON=$(PYTHON) scripts/gpu_check.sh $(or $(OUTPUT),build/gpu/results)

clean:
	rm -rf build $(VENV)

$(VENV)/.tools:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --group build
	touch $@

$(VENV)/.built: $(VENV)/.tools CMakeLists.txt $(shell find ffi -type f)
	$(BIN)/pip install -q --no-build-isolation -Cbuild-dir=build/dev -e .
	touch $@

# In a folder of its own, or every import of JAX would look for a GPU.
$(VENV)/cuda-plugin: $(VENV)/.tools Makefile
	version=$$($(BIN)/python -c 'import jaxlib; print(jaxlib.__version__)') && \
	  $(BIN)/pip install -q --no-deps --upgrade --target $@ \
	  jax-cuda13-plugin==$$version jax-cuda13-pjrt==$$version \
	  nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm
	touch $@

# The packages of $(VENV), with a CUDA build of jaxpool. Its CPU kernels need not be fast.
$(VENV)/cuda/.built: $(VENV)/.with-peers $(VENV)/.with-demo $(VENV)/cuda-plugin $(VENV)/.built
	$(BIN)/python -m venv --without-pip $(@D)
	echo $(abspath $(VENV))/lib/*/site-packages > $$(echo $(@D)/lib/*/site-packages)/shared.pth
	$(@D)/bin/python -m pip install -q --no-build-isolation --no-deps -e . -Cbuild-dir=build/cuda \
	  -Ccmake.define.JAXPOOL_AVX=OFF -Ccmake.define.JAXPOOL_CUDA=ON \
	  -Ccmake.define.CMAKE_CUDA_ARCHITECTURES=90-real -Ccmake.define.CMAKE_CUDA_FLAGS=-Xptxas=-warn-spills
	touch $@

$(VENV)/.with-%: pyproject.toml | $(VENV)/.built
	$(BIN)/pip install -q --group $*
	touch $@
