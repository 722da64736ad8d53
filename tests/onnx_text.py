"""Small ONNX models, written in the standard's text form."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import graft


def parse(text, opset=23, **weights):
    domains = f'"": {opset}, "com.microsoft": 1, "ai.onnx.ml": 3'
    header = f"<ir_version: 10, opset_import: [{domains}]>"
    model = onnx.parser.parse_model(f"{header} model {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def run_model(model, **feeds):
    """Return the only output, with the model's dynamic dimensions open."""
    (output,) = graft.InferenceSession(model).run(None, feeds)
    return output


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_same(actual, expected):
    """Compare tensors, or lists of them."""
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif expected.dtype.kind == "f":
        floor = 1e-5 * abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, 1e-4, floor, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def assert_follows_standard(model, *all_inputs, **options):
    """Compile once, and compare with the standard's evaluator on each list of inputs."""
    compiled = graft.compile(model, **options)
    for inputs in all_inputs:
        feeds = {port.name: value for port, value in zip(model.graph.input, inputs, strict=True)}
        assert_same(list(compiled.run(feeds)), ReferenceEvaluator(model).run(None, feeds))
