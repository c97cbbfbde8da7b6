import pathlib
import sys

# For `benchmarks`. It goes last, so that the checkout does not shadow an installed jaxpool.
sys.path.append(str(pathlib.Path(__file__).parents[2]))
