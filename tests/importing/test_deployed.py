"""Each folder of deployed/ is a small model of a kind that runtimes have got wrong."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import graft

CASES = Path(__file__).parent / "deployed"


def tensors(folder, kind):
    paths = sorted(folder.glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_a_session_gives_the_expected_outputs(name):
    session = graft.InferenceSession(CASES / name / "model.onnx")
    names = [port.name for port in session.get_inputs()]
    folders = sorted((CASES / name).glob("test_data_set_*"))
    assert folders
    for folder in folders:
        outputs = session.run(None, dict(zip(names, tensors(folder, "input"), strict=True)))
        for actual, expected in zip(outputs, tensors(folder, "output"), strict=True):
            if expected.dtype.kind != "f":
                np.testing.assert_array_equal(actual, expected, strict=True)
                continue
            share = 1e-2 if expected.dtype == np.float16 else 1e-3
            scale = min(1, float(abs(expected[np.isfinite(expected)]).max(initial=0)))
            np.testing.assert_allclose(
                actual, expected, share, share * scale / 5 + 1e-7, strict=True
            )
