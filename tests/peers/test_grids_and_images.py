"""Borders, weights, area resizing and 8-bit pooling, against the libraries that users come from."""

import itertools
import pathlib

import cv2
import numpy as np
import pytest
import torch
import xarray
from geometries import random_array, random_bytes
from scipy.ndimage import uniform_filter
from skimage.transform import resize_local_mean

import jaxpool
from benchmarks.peers.byte_peers import onnx_runtime_pool

SCIPY_MODES = {
    "constant": "constant",
    "edge": "nearest",
    "reflect": "mirror",
    "symmetric": "reflect",
    "wrap": "wrap",
}


@pytest.mark.parametrize("modes", list(itertools.product(SCIPY_MODES, repeat=2)), ids="-".join)
def test_scipy_with_mixed_modes(modes):
    x = random_array((18, 36))
    for window in (3, 4), (12, 9), (41, 2):
        np.testing.assert_allclose(
            jaxpool.avg_pool(x, window, 1, "SAME_LOWER", axes=(0, 1), pad_mode=modes),
            uniform_filter(x, window, mode=[SCIPY_MODES[mode] for mode in modes]),
            atol=1e-6,
        )


@pytest.fixture
def field():
    values = random_array((18, 37))
    values[random_array(values.shape, seed=1) > 0.2] = np.nan
    return xarray.DataArray(values, {"lat": np.arange(-85, 90, 10)}, ("lat", "lon"))


@pytest.mark.parametrize("center, padding", [(True, "SAME_LOWER"), (False, "CAUSAL")])
@pytest.mark.parametrize("window", [(3, 5), (4, 2)])
@pytest.mark.parametrize("least", [1, 4, 8])
def test_xarray_rolling(field, window, least, center, padding):
    x = field.values
    np.testing.assert_allclose(
        jaxpool.masked_avg_pool(x, ~np.isnan(x), window, 1, padding, axes=(0, 1), min_count=least),
        field.rolling(lat=window[0], lon=window[1], center=center, min_periods=least).mean(),
        atol=1e-6,
    )


@pytest.mark.parametrize("boundary", ["trim", "pad"])
def test_xarray_coarsen(field, boundary):
    x, options = field.values, {"axes": (0, 1), "ceil_mode": boundary == "pad"}
    blocks = field.coarsen(lat=4, lon=2, boundary=boundary)
    ours = jaxpool.masked_avg_pool(x, ~np.isnan(x), (4, 2), (4, 2), **options)
    np.testing.assert_allclose(ours, blocks.mean(), atol=1e-6)

    weights = np.cos(np.deg2rad(field.lat.values))[:, None] * ~np.isnan(x)
    split = blocks.construct(lat=("y", "i"), lon=("x", "j"))
    theirs = split.weighted(np.cos(np.deg2rad(split.lat)).fillna(0)).mean(("i", "j"))
    ours = jaxpool.weighted_avg_pool(x, weights, (4, 2), (4, 2), **options)
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("size", [(224, 224), (100, 37), (256, 150), (511, 1), (700, 400)])
def test_area_resize(size):
    image = random_bytes((512, 300, 3), "uint8")
    ours = jaxpool.area_resize(image, size)
    np.testing.assert_allclose(ours, resize_local_mean(image, size, preserve_range=True), atol=1e-3)
    if size[0] <= 512:
        # OpenCV drops overlaps below a thousandth of a cell.
        theirs = cv2.resize(image.astype("float32"), size[::-1], interpolation=cv2.INTER_AREA)
        np.testing.assert_allclose(ours, theirs, atol=0.01)


def test_tflite_bit_for_bit():
    recorded = dict(np.load(pathlib.Path(__file__).parents[1] / "data/tflite_int8.npz"))
    q = recorded.pop("q")
    assert len(recorded) == 8
    for name, theirs in recorded.items():
        window, stride, padding = name.split()
        ours = jaxpool.quantized_avg_pool(
            q, (int(window),) * 2, int(stride), padding, False, ties="away"
        )
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize("zero_point", [0, 128, 37])
@pytest.mark.parametrize("window, stride, pad", [(2, 2, 0), (3, 1, 1), (3, 2, 1), (6, 3, 2)])
@pytest.mark.filterwarnings("ignore:.*quantized tensor creation")
def test_quantized_pytorch_and_onnx_runtime(window, stride, pad, zero_point, counted):
    q = random_bytes((2, 5, 20, 20), "uint8")
    geometry, axes = (window, stride, pad, counted), (2, 3)
    ours = np.asarray(jaxpool.quantized_avg_pool(q, *geometry, axes=axes, zero_point=zero_point))
    means = np.asarray(jaxpool.avg_pool(q.astype("float32") - zero_point, *geometry, axes=axes))
    is_tie = means % 1 == 0.5

    tensor = torch._make_per_tensor_quantized_tensor(torch.from_numpy(q), 0.05, zero_point)
    in_torch = torch.nn.functional.avg_pool2d(tensor, window, stride, pad, False, counted)
    attributes = {"kernel_shape": [window] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
    in_onnx = onnx_runtime_pool(q.shape, zero_point, count_include_pad=int(counted), **attributes)
    # They work in floats, which can put a tie on either side.
    for theirs in in_torch.int_repr().numpy(), in_onnx(q):
        assert (np.abs(ours.astype(int) - theirs) <= is_tie).all()
