"""The public functions, and the checks that turn their arguments into a `Pooling`.

average.py, resize.py and weighted.py define the pooling functions, and config.py `show_config`. The
other modules check arguments, prepare operands and bind the primitives. This folder may import
`_primitives` and `_core`, and `_native` to report on the build.
"""
