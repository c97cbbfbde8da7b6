"""Pooling in plain XLA operations, which run on any platform. Start at passes.py.

passes.py orders the sums of fixed_sums.py and adaptive_sums.py, and division.py turns them into
means. weighted_means.py builds weighted means from sum pools. Throughout, a "spread" is the
transpose of a sum pool: it adds each window's value to that window's cells.

This folder may import `_core` and `_lowering.request`.
"""
