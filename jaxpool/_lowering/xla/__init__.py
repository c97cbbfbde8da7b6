"""Pooling in plain XLA operations."""
