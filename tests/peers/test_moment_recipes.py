"""The recipes with local moments, against libraries that we did not write."""

import dataclasses

import dm_pix
import numpy as np
import pandas as pd
import pytest
from pages import run_examples
from scipy import ndimage
from skimage import data
from skimage.metrics import structural_similarity

from benchmarks.suites import programs

PHOTO = data.astronaut()[100:200, 150:280]
NOISY = (PHOTO + np.random.default_rng(0).normal(0, 12, PHOTO.shape)).clip(0, 255).astype("uint8")


def recipe(name):
    return run_examples("recipes.md")[name]


@pytest.mark.parametrize(
    "ours, theirs",
    [
        ({}, {"gaussian_weights": True, "use_sample_covariance": False}),
        ({"window": 7, "ddof": 1}, {}),
    ],
)
def test_ssim_of_scikit_image(ours, theirs):
    mean, wanted = structural_similarity(PHOTO, NOISY, channel_axis=-1, full=True, **theirs)
    found = recipe("ssim_map")(PHOTO, NOISY, 255, **ours)
    rim = (len(PHOTO) - len(found)) // 2
    np.testing.assert_allclose(found, wanted[rim:-rim, rim:-rim], atol=1e-5)
    np.testing.assert_allclose(found.mean(), mean, rtol=1e-6)


def test_ssim_of_dm_pix():
    x, y = PHOTO / np.float32(255), NOISY / np.float32(255)
    np.testing.assert_allclose(recipe("ssim_map")(x, y).mean(), dm_pix.ssim(x, y), rtol=1e-4)


def moments_in_float64(pool, x, y):
    x, y = x.astype(float), y.astype(float)
    a, b = pool(x), pool(y)
    return a, b, pool(x * x) - a * a, pool(y * y) - b * b, pool(x * y) - a * b


def test_correlation_of_ct_values():
    x, noise = np.random.default_rng(0).standard_normal((2, 14, 15, 16, 1), "float32")
    x, y = x - 1000, x + noise + 1200
    *_, of_x, of_y, both = moments_in_float64(
        lambda a: ndimage.uniform_filter(a, 9, mode="mirror"), x, y
    )
    np.testing.assert_allclose(
        recipe("local_correlation")(x, y), both**2 / (of_x * of_y + 1e-5), atol=1e-4
    )


def test_guided_filter_and_local_contrast():
    def box(a):
        return ndimage.uniform_filter(a, (17, 17, 1))

    x, guide = NOISY / np.float32(255), PHOTO[..., :1] / np.float32(255)
    mean, of_guide, _, variance, both = moments_in_float64(box, x, guide)
    slope = both / (variance + 0.01)
    wanted = box(slope) * guide + box(mean - slope * of_guide)
    np.testing.assert_allclose(recipe("guided_filter")(x, guide), wanted, atol=1e-5)
    mean, _, variance, *_ = moments_in_float64(
        lambda a: ndimage.gaussian_filter(a, (2, 2, 0), mode="mirror"), x, x
    )
    np.testing.assert_allclose(
        recipe("local_contrast")(x), (x - mean) / np.sqrt(variance + 1e-3), atol=1e-4
    )


def test_z_scores_of_pandas():
    x = np.random.default_rng(0).normal(280, 0.05, 3000).astype("float32")
    series = pd.Series(x, dtype=float)
    rolling = series.rolling(20, min_periods=2)
    np.testing.assert_allclose(
        recipe("z_scores")(x, 20), ((series - rolling.mean()) / rolling.std()).fillna(0), atol=2e-3
    )


@pytest.mark.parametrize("program", programs.PROGRAMS[::7], ids=lambda program: program.title)
def test_the_benchmarks_peers_are_right(program, monkeypatch):
    monkeypatch.setattr(programs.timing, "race", lambda found, **_: dict.fromkeys(found))
    row = dataclasses.replace(program.row, batch=1, size=(30,) * len(program.row.size))
    found = programs.compare(dataclasses.replace(program, row=row), is_step=False)
    assert found["seconds"].keys() > found["bytes"].keys()
