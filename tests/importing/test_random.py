"""The random operators."""

import numpy as np
import pytest
from onnx_text import parse

import graft

COUNT = 100_000


def drawing(node, **options):
    compiled = graft.compile(parse(f"(float[n, 3] x) => (y) {{ y = {node} }}"), **options)
    return lambda rows=COUNT: compiled.run({"x": np.tile(np.float32([0.1, 0.5, 0.9]), (rows, 1))})[
        0
    ]


@pytest.mark.parametrize("kind", ["RandomUniformLike", "Bernoulli", "Multinomial"])
def test_a_seed_gives_the_same_numbers_on_each_backend(kind):
    first, *others = (
        drawing(f"{kind}<seed=7.0>(x)", target=target)(99)
        for target in ("cpu", "opencl", "reference")
    )
    for other in others:
        np.testing.assert_array_equal(other, first)
    assert not np.array_equal(drawing(f"{kind}<seed=8.0>(x)")(99), first)


def test_without_a_seed_each_run_node_and_step_has_fresh_numbers():
    model = parse("""(int64 n) => (a, b, rows) {
      a = RandomNormal<shape=[4]>()  b = RandomNormal<shape=[4]>()
      rows = Loop(n, "") <body = step(int64 i, bool c) => (more, row) {
        more = Identity(c)  row = RandomNormal<shape=[4]>() }> }""")
    compiled = graft.compile(model)
    rows = np.vstack([part for _ in range(2) for part in compiled.run({"n": np.array(3)})])
    assert len(np.unique(rows, axis=0)) == 10


def test_the_numbers_have_their_distributions():
    normal = drawing("RandomNormalLike<mean=3.0, scale=2.0, seed=1.0>(x)")()
    np.testing.assert_allclose(
        [normal.mean(), normal.std(), (normal > 7).mean()], [3, 2, 0.0228], atol=0.015
    )
    assert abs(np.corrcoef(normal.ravel()[1:], normal.ravel()[:-1])[0, 1]) < 0.01
    uniform = drawing("RandomUniformLike<low=-1.0, high=3.0, seed=1.0>(x)")()
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.25, 0.5, 1]), [-1, 0, 1, 3], atol=0.02)
    np.testing.assert_allclose(
        drawing("Bernoulli<seed=1.0>(x)")().mean(0), [0.1, 0.5, 0.9], atol=0.01
    )
    weights = np.exp([0.1, 0.5, 0.9])
    counts = np.bincount(drawing("Multinomial<seed=1.0>(x)")().ravel())
    np.testing.assert_allclose(counts / COUNT, weights / weights.sum(), atol=0.01)
