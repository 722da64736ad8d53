"""`graft debug` names the first node at fault, and writes a small model that shows it."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_text import normal, parse

import graft

X = normal(1, 4, 8, 8)


def network(blocks=4, **weights):
    """Return residual blocks. The nodes of each are called as their results, with a slash."""
    lines = [
        f"c{i} = Conv <pads = [1, 1, 1, 1]> (x{i}, w{i}) n{i} = Neg(c{i}) r{i} = Relu(n{i}) "
        f"x{i + 1} = Add(r{i}, x{i})"
        for i in range(blocks)
    ]
    usual = {f"w{i}": normal(4, 4, 3, 3) / (6 + i) for i in range(blocks)}
    text = f"(float[1, 4, h, w] x0) => (y) {{ {' '.join(lines)} y = GlobalAveragePool(x{blocks}) }}"
    model = parse(text, 21, **(usual | weights))
    for node in model.graph.node:
        node.name = f"/{node.output[0]}"
    return model


def with_faulty(model, name):
    next(node for node in model.graph.node if node.name == name).name = "faulty"
    return model


@pytest.fixture
def debug(command):
    def debug(model, *flags, x=X, status=1):
        if not isinstance(model, str):
            onnx.save(model, "m.onnx")
        np.save("x.npy", x)
        path = model if isinstance(model, str) else "m.onnx"
        return json.loads(
            command("debug", path, "-i", "x.npy", "--json", *flags, status=status).stdout
        )

    return debug


@pytest.fixture
def wrong_backend(build):
    name = "backend-errs-in-one-node"
    return ["--plugin-dir", build / "tests/faults" / name, "--target", f"{name},cpu"]


def test_a_sound_model_has_no_fault(debug):
    assert debug(network(), "--reduce", "bug", status=0)["fault"] is None
    assert not Path("bug").exists()


@pytest.mark.parametrize(
    "weights",
    [np.full((4, 4, 3, 3), 3e38, "f4"), np.full((4, 4, 3, 3), np.nan, "f4")],
    ids=["huge", "nan"],
)
def test_an_overflow_is_named_with_its_operands(weights, debug, command):
    found = debug(network(w2=weights), "--reduce", "bug")
    fault = found["fault"]
    assert (fault["kind"], fault["node"], fault["op"]) == ("not_finite", "/c2", "Conv")
    x, w = fault["operands"]
    assert (x["name"], x["nan"], x["inf"], w["name"]) == ("x2", 0, 0, "w2")
    assert w["max"] == pytest.approx(3e38) or w["nan"] == w["shape"][0] * 36

    reduced = onnx.load("bug/reduced.onnx")
    onnx.checker.check_model(reduced, full_check=True)
    assert [node.name for node in reduced.graph.node] == ["/c2"]
    assert np.load("bug/input_0.npy").size < X.size
    again = command("debug", "bug/reduced.onnx", "-i", "bug/input_0.npy", status=1).stdout
    assert "node '/c2' (Conv) is the first whose result is not finite" in again
    assert "operand 'w2': f32[4, 4, 3, 3]" in again


@pytest.mark.parametrize("block", [0, 3])
def test_a_backend_that_is_wrong_in_one_node(block, debug, wrong_backend, command):
    found = debug(with_faulty(network(), f"/r{block}"), *wrong_backend, "--reduce", "bug")
    assert (found["fault"]["kind"], found["fault"]["node"]) == ("differs", "faulty")
    assert found["reduced"]["nodes"] == 1
    check = ["run", "bug/reduced.onnx", "-i", "bug/input_0.npy", "--expect", "bug/expected_0.npy"]
    command(*check)
    command(*check, *wrong_backend, status=1)


def test_the_first_of_two_faults_is_named(debug, wrong_backend):
    model = with_faulty(network(w3=np.full((4, 4, 3, 3), 3e38, "f4")), "/r1")
    assert debug(model, *wrong_backend)["fault"]["node"] == "faulty"


def test_a_fault_that_only_fused_code_has(debug, build):
    plugin = ["--plugin-dir", build / "tests/faults/pass-misfuses"]
    assert debug(network(), *plugin, "--reduce", "bug")["fault"]["node"] == "/r0"
    assert [node.name for node in onnx.load("bug/reduced.onnx").graph.node] == ["/n0", "/r0"]


def test_open_dimensions_stay_open(debug, wrong_backend):
    model = with_faulty(network(1), "/r0")
    # That backend takes only fixed shapes.
    assert not debug(model, *wrong_backend, "--dim", "h", "--dim", "w=1..9", status=0)["fault"]


def test_a_fault_that_the_outputs_hide(debug, wrong_backend):
    model = parse("(float[1, 4, 8, 8] x) => (y) { r = Relu(x) y = Sign(r) }")
    model.graph.node[0].name = "faulty"
    fault = debug(model, *wrong_backend)["fault"]
    assert (fault["node"], fault["reaches_outputs"]) == ("faulty", False)
    fault = graft.debug(parse("(float[2] x) => (y) { e = Exp(x) y = Tanh(e) }"), {"x": [1, 99]})
    assert (fault.node, fault.place, fault.reaches_outputs) == ("e", [1], False)


def test_a_mask_is_no_fault():
    text = """(bool[2, 3] keep, float[2, 3] x) => (y) {
        mask = Where(keep, zero, lowest) e = Exp(x) s = Add(e, mask) y = Softmax(s) }"""
    model = parse(text, zero=np.float32(0), lowest=np.float32(-np.inf))
    keep, x = np.tri(2, 3, dtype=bool), normal(2, 3)
    assert graft.debug(model, {"keep": keep, "x": x}) is None
    assert graft.debug(model, {"keep": keep, "x": x + 99}).node == "e"
    assert graft.debug(model, {"keep": keep & [[False], [True]], "x": x}).node == "y"


def test_a_mask_of_the_lowest_number_may_overflow():
    model = parse("(float16[2] x, float16[2] mask) => (y) { s = Add(x, mask) y = Softmax(s) }")
    assert not graft.debug(model, {"x": np.float16([1, -99]), "mask": np.float16([0, -65504])})


def test_an_overflow_that_fused_code_gets_past_is_the_cause():
    text = "(float16[2] x) => (y) { square = Mul(x, x) mean = ReduceMean(square) y = Sqrt(mean) }"
    fault = graft.debug(parse(text), {"x": np.float16([1, 300])})
    assert (fault.kind, fault.node) == ("not_finite", "square")


def test_random_numbers_are_no_fault_and_hide_none():
    model = parse(
        "(float[9] x) => (y) { noise = RandomUniformLike(x) s = Add(x, noise) y = Log(s) }", 21
    )
    for against in ("reference", "onnxruntime"):
        assert graft.debug(model, {"x": np.ones(9, "f4")}, against=against) is None
        assert graft.debug(model, {"x": np.full(9, -2, "f4")}, against=against).node == "y"


def test_an_overflow_among_the_weights_names_its_own_node():
    text = "(float[2] x) => (y) { big = Mul(w, w) y = Add(x, big) }"
    fault = graft.debug(parse(text, w=np.float32([1, 1e30])), {"x": [1, 2]})
    assert (fault.node, fault.place) == ("big", [1])


def test_magnified_rounding_is_told_from_a_wrong_node(debug, wrong_backend):
    # The backend's error of 1% passes for rounding here, and the floor makes more of it.
    text = "(float[2] x) => (y) { r = Relu(x) y = Floor(r) }"
    model = parse(text)
    model.graph.node[0].name = "faulty"
    fault = debug(model, *wrong_backend, "--rtol", "0.02", x=np.float32([0.995, 0.5]))["fault"]
    assert (fault["kind"], fault["node"]) == ("magnifies", "y")


def test_graph_text_keeps_its_names(debug, command):
    Path("m.txt").write_text(
        """\ufeffgraft 1  # input %not: f32[1]\r
        symbol n: 1..9 input %"the \\"x\\"": f32[n] require 2 * (n + 1) <= max(n, 99) else "long"
        const %c: f32[] = [-1e0] %i = iota() {shape = [n]} %f = cast(%i) {to = "f32"}
        %a = add(%"the \\"x\\"", %f) %output = mul(%a, %c) : f32[n] from "flip" meta {"k" = "}"}
        %root.1 = sqrt(%output) %y = neg(%root.1) output output = %y"""
    )
    fault = debug("m.txt", "--reduce", "bug", x=np.float32([-4, -4, 4]))["fault"]
    assert (fault["node"], fault["place"]) == ("root.1", [2])
    assert (
        "'root.1'" in command("debug", "bug/reduced.txt", "-i", "bug/input_0.npy", status=1).stdout
    )


def test_unsorted_nodes_branches_and_external_data(debug, command):
    text = """(float[1, 4, 8, 8] x) => (y) { y = Neg(z)
        z = If(positive) <then_branch = a () => (u) { u = Div(p, zeros) },
                          else_branch = b () => (v) { v = Neg(p) }>
        p = Mul(x, w) most = ReduceMax <keepdims = 0> (x) positive = Cast <to = 9> (most) }"""
    Path("folder").mkdir()
    model = parse(text, w=X, zeros=np.zeros(8, "f4"))
    onnx.save(model, "folder/m.onnx", save_as_external_data=True, size_threshold=0)
    assert debug("folder/m.onnx", "--reduce", "bug")["fault"]["op"] == "If"
    inputs = [word for path in sorted(Path("bug").glob("input_*")) for word in ("-i", path)]
    assert "(If)" in command("debug", "bug/reduced.onnx", *inputs, status=1).stdout
    assert graft.debug("folder/m.onnx", {"x": X}, against="onnxruntime").op == "If"


def test_mistakes_are_named(command):
    onnx.save(network(1), "m.onnx")
    assert "'x0' is not given" in command("debug", "m.onnx", status=2).stderr
    command("compile", "m.onnx", "-o", "m.graft", "--open-dims")
    assert "holds no graph" in command("debug", "m.graft", status=2).stderr
    with pytest.raises(graft.UsageError, match="'torch'"):
        graft.debug("m.onnx", {"x0": X}, against="torch")


def test_python_compares_with_onnxruntime(build, run):
    onnx.save(with_faulty(network(), "/r2"), "m.onnx")
    np.save("x.npy", X)
    assert graft.debug("m.onnx", {"x0": X}, against="onnxruntime") is None
    name = "backend-errs-in-one-node"
    script = f"""if True:
        import graft, numpy
        graft.replace_onnxruntime()  # The real one is still the measure.
        graft.add_plugin({str(build / "tests/faults" / name)!r})
        with graft.PassContext(config={{"target": "{name},cpu"}}):
            fault = graft.debug("m.onnx", {{"x0": numpy.load("x.npy")}}, against="onnxruntime")
        fault.reduced.save("bug")
        print(fault)"""
    assert (
        "'faulty' (Relu) is the first whose result leaves that of onnxruntime"
        in run(sys.executable, "-c", script).stdout
    )
    assert np.array_equal(np.load("bug/expected_0.npy"), np.maximum(np.load("bug/input_0.npy"), 0))
