"""The lowering decisions that are specific to CUDA.

choice.py chooses between the kernels and XLA, staging.py splits a pooling into several launches,
and moving_averages.py lowers moving averages to slices. This folder may import `_core`, `_native`,
`_lowering.xla`, and the modules `context`, `custom_call` and `request` of `_lowering`.
"""
