"""Poolings that no kernel takes, written in terms of simpler ones."""
