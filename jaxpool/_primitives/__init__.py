"""The JAX primitives, with their rules for shapes, differentiation and batching.

plain.py defines the forward and backward primitives of unweighted pooling, and weighted.py those of
weighted means. Both register the rules in `_lowering` with JAX. This folder may import `_lowering`
and `_core`.
"""
