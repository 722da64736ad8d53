"""Operators that pick or pool, at sizes where their kernels change their ways."""

import numpy as np
import pytest
from onnx_text import assert_follows_standard, assert_same, normal, parse

import graft

TARGETS = pytest.mark.parametrize("target", ["cpu", "opencl"])
TYPES = {
    "float": np.float32,
    "double": np.float64,
    "int8": np.int8,
    "uint32": np.uint32,
    "int64": np.int64,
}


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_is_a_stable_sort_cut_short(name, largest):
    dtype = np.dtype(TYPES[name])
    bits = np.random.default_rng(0).integers(0, 256, (3, 5000 * dtype.itemsize), np.uint8)
    x = np.nan_to_num(bits.view(dtype))
    ends = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    x[1] = np.sort(x[1])
    x[2, ::3], x[2, 1::3] = ends.min, ends.max
    model = parse(
        f"({name}[3, 5000] x, int64[1] k) => (y, i) {{ y, i = TopK<largest={largest}>(x, k) }}"
    )
    compiled = graft.compile(model)
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, kind="stable")
    for k in 1, 24, 25, 300, 2500, 5000:
        values, indices = compiled.run({"x": x, "k": np.array([k])})
        np.testing.assert_array_equal(indices, order[:, :k])
        np.testing.assert_array_equal(values, np.take_along_axis(x, order[:, :k], 1))


@TARGETS
def test_suppression_looks_further_when_the_best_boxes_hide_each_other(target):
    corners = np.repeat(np.arange(6, dtype=np.float32) * 10, 150)[:, None] + abs(normal(900, 2)) / 9
    boxes = np.hstack([corners, corners + 5])[None]
    scores = np.stack([np.linspace(1, 0, 900, dtype=np.float32), normal(900)])[None]
    model = parse(
        """(float[1, n, 4] b, float[1, 2, n] s, float[1] least) => (y) {
        y = NonMaxSuppression(b, s, most, overlap, least) }""",
        most=np.array([5]),
        overlap=np.float32([0.5]),
    )
    assert_follows_standard(
        model, *([boxes, scores, np.float32([least])] for least in (-9, 0.6, 9)), target=target
    )


@TARGETS
def test_unique_and_non_zero_stay_on_the_backend(target, caplog):
    model = parse("(float[n] x) => (y, i, j, c, z) { y, i, j, c = Unique(x)  z = NonZero(x) }")
    assert_follows_standard(
        model, *([np.round(normal(n) * 2) + 0] for n in (1, 50, 3001)), target=target
    )
    assert "reference" not in caplog.text


def test_max_roi_pool_takes_every_cell_of_a_bin():
    x = normal(2, 9, 20, 24)
    regions = np.float32([[0, 3, 2, 7, 6], [1, 0, 0, 23, 19], [1, 5, 9, 6, 18]])
    model = parse(
        "(float[2, 9, 20, 24] x, float[n, 5] r) => (y) "
        "{ y = MaxRoiPool<pooled_shape=[4, 4]>(x, r) }"
    )

    def bins(first, last):
        size = (last - first + 1) / 4
        return [
            slice(first + int(i * size), first + int(np.ceil((i + 1) * size))) for i in range(4)
        ]

    expected = [
        [
            [x[image, :, rows, columns].max((1, 2)) for columns in bins(left, right)]
            for rows in bins(top, bottom)
        ]
        for image, left, top, right, bottom in regions.astype(int)
    ]
    assert_same(graft.compile(model).run({"x": x, "r": regions})[0], np.moveaxis(expected, -1, 1))
