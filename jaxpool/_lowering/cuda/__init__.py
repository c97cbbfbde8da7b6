"""When the CUDA kernels pay, and in how many launches."""
