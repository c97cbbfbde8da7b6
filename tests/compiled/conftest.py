"""What can be shown of the CUDA module by compiling for an H100. `make test-cuda` runs these."""

from benchmarks.gpu import h100  # noqa: F401, before JAX starts
