"""The recipes for those who come from another library, against that library."""

import os

import numpy as np
import pytest
from pages import ROOT, run_examples

os.environ["KERAS_BACKEND"] = "jax"


@pytest.mark.parametrize("library", ["mxnet", "tensorflow"])
def test_recipes_match_the_recorded_results(library):
    variables = run_examples("coming-from.md")
    for name, recorded in np.load(ROOT / f"tests/data/{library}.npz").items():
        np.testing.assert_allclose(variables[name], recorded, atol=1e-6, strict=True)


def test_int8_recipe_matches_the_recorded_result():
    recorded = np.load(ROOT / "tests/data/tflite_int8.npz")["4 3 SAME"]
    found = run_examples("coming-from.md")["like_tflite_int8"]
    np.testing.assert_array_equal(found, recorded, strict=True)
