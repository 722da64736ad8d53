"""Small ONNX models, written in the standard's text form."""

import onnx

import graft


def parse(text, opset=23, **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} model {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def run_model(model, **feeds):
    """Return the only output, with the model's dynamic dimensions open."""
    (output,) = graft.InferenceSession(model).run(None, feeds)
    return output
