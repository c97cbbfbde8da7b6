"""The JAX primitives, with their rules for every transform."""
