"""Rewrites that express a pooling in terms of simpler ones. `_lowering.rule` sets their order.

They handle explicit meshes (shards.py, with halos.py), padding that repeats cells (borders.py),
8-bit numbers (eight_bit.py) and symbolic windows (symbolic.py). This folder may import `_core`,
`_lowering.request` and `_lowering.xla`.
"""
