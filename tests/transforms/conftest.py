import pytest


@pytest.fixture(autouse=True)
def _all_compile_quickly(quick_compiles):
    pass
