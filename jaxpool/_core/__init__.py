"""What the layers share: window geometry, dtypes, sharding types and small array operations.

Start at geometry.py, which defines `Pooling` and the terms used throughout the package. This folder
imports no other folder of jaxpool.
"""
