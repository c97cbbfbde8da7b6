"""The compiled modules, and whether they can run."""
