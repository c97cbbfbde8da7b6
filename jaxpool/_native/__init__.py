"""Loads the compiled CPU and CUDA modules, whose sources are in ffi/.

handlers.py registers their custom call targets with XLA, and driver.py checks whether the NVIDIA
driver can run the CUDA kernels. This folder imports no other folder of jaxpool.
"""
