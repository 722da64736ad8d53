"""Each folder of deployed/ is a small model of a kind that runtimes have got wrong."""

from pathlib import Path

import numpy as np
import pytest
from libraries import tensors_in

import graft

CASES = Path(__file__).parent / "deployed"


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_a_session_gives_the_expected_outputs(name):
    session = graft.InferenceSession(CASES / name / "model.onnx")
    names = [port.name for port in session.get_inputs()]
    folders = sorted((CASES / name).glob("test_data_set_*"))
    assert folders
    for folder in folders:
        outputs = session.run(None, dict(zip(names, tensors_in(folder, "input"), strict=True)))
        for actual, expected in zip(outputs, tensors_in(folder, "output"), strict=True):
            if expected.dtype.kind != "f":
                np.testing.assert_array_equal(actual, expected, strict=True)
                continue
            share = 1e-2 if expected.dtype == np.float16 else 1e-3
            scale = min(1, float(abs(expected[np.isfinite(expected)]).max(initial=0)))
            np.testing.assert_allclose(
                actual, expected, share, share * scale / 5 + 1e-7, strict=True
            )
