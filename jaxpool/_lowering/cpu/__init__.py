"""Decides when XLA operations beat the CPU kernels by fusing with the operand's producers.

producers.py inspects the operations that compute the operand, and fusion.py makes the choice. This
folder may import `_core` and `_lowering.xla`.
"""
