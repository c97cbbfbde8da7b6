"""When XLA's fusion beats the CPU kernels."""
