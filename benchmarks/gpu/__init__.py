"""Measurements on a GPU, and estimates without one."""
