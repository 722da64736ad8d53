"""InferenceSession and onnx.backend."""

import logging

import numpy as np
import onnx
import onnx.parser
import pytest

import graft as ort
import graft.backend


def model_of(text):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + text)


EMBED = model_of("""
    embed (int64[batch, seq] ids) => (float[batch, seq, 2] tokens, float[batch, 2] mean)
    <float[3, 2] table = {0, 1, 2, 3, 4, 5}> {
      tokens = Gather(table, ids)
      mean = ReduceMean<axes = [1], keepdims = 0>(tokens)
    }""")
RESHAPE = model_of("f (float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }")
TABLE = np.arange(6, dtype="f4").reshape(3, 2)


@pytest.fixture
def count_compiles(caplog):
    caplog.set_level(logging.DEBUG, "graft")
    return lambda: caplog.messages.count("importing the model")


def test_a_session_describes_its_model_as_onnx_runtime_does():
    session = ort.InferenceSession(EMBED.SerializeToString(), providers=["CPUExecutionProvider"])
    assert session.get_inputs() == [ort.NodeArg("ids", "tensor(int64)", ["batch", "seq"])]
    assert session.get_outputs()[1] == ort.NodeArg("mean", "tensor(float)", ["batch", 2])


def test_a_session_compiles_once_whatever_the_lengths(count_compiles):
    session = ort.InferenceSession(EMBED)
    for shape in [(1, 1), (2, 7), (3, 40)]:
        ids = np.random.default_rng(0).integers(0, 3, shape)
        mean, tokens = session.run(["mean", "tokens"], {"ids": ids})
        np.testing.assert_array_equal(tokens, TABLE[ids])
        np.testing.assert_allclose(mean, TABLE[ids].mean(1), rtol=1e-6)
    assert count_compiles() == 1
    with pytest.raises(ort.UsageError, match="no output 'sum'"):
        session.run(["sum"], {"ids": [[0]]})


def test_session_options_fix_dimensions_and_the_level(caplog):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 2)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    with caplog.at_level(logging.DEBUG, "graft"):
        session = ort.InferenceSession(EMBED, options)
    assert session.get_outputs()[0].shape == [2, "seq", 2]
    assert "recognize-attention" not in caplog.text
    with caplog.at_level(logging.DEBUG, "graft"):
        ort.InferenceSession(EMBED)
    assert "recognize-attention" in caplog.text


def test_an_input_that_decides_a_shape_needs_no_further_compile(count_compiles):
    with ort.PassContext(config={"cache": False}):
        session = ort.InferenceSession(RESHAPE)
    before = count_compiles()
    for shape in ([2, 3], [3, 2], [2, 3]):
        (y,) = session.run(None, {"x": TABLE.ravel(), "shape": shape})
        np.testing.assert_array_equal(y, TABLE.reshape(shape))
    assert count_compiles() == before


def test_an_initializer_can_be_overridden():
    model = model_of("f (float[1] x, float[1] bias = {10}) => (float[1] y) { y = Add(x, bias) }")
    session = ort.InferenceSession(model)
    assert [arg.name for arg in session.get_inputs()] == ["x"]
    assert session.run(None, {"x": [1.0], "bias": [2.0]})[0] == 3
    assert session.run(None, {"x": [1.0]})[0] == 11


def test_an_unknown_operator_is_refused_at_once():
    with pytest.raises(ort.UnsupportedError, match="Frobnicate"):
        ort.InferenceSession(model_of("f (float[n] x) => (float[n] y) { y = Frobnicate(x) }"))


def test_the_backend_runs_models_and_nodes():
    outputs = graft.backend.prepare(EMBED).run([np.int64([[2, 0]])])
    np.testing.assert_array_equal(outputs["mean"], [[2, 3]])
    assert graft.backend.run_model(RESHAPE, [TABLE.ravel(), np.int64([1, 6])])[0].shape == (1, 6)
    node = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"])
    assert graft.backend.run_node(node, [TABLE, np.float32(2)])[0].max() == 2
    assert graft.backend.supports_device("CPU")
    assert not graft.backend.supports_device("CUDA")
