"""`graft info`, and what Python says of a model."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_text import normal, parse

import graft

STORED = Path(__file__).parents[1] / "compatibility/revision-1/stored"
MODEL = """(float[batch, 8] x, int64 k) => (y, places) {
    p = MatMul(x, w) y = Relu(p) flat = Relu(y) places = NonZero(flat) }"""


@pytest.fixture
def info(command):
    return lambda *words: json.loads(command("info", *words, "--json").stdout)


@pytest.fixture
def model():
    onnx.save(parse(MODEL, w=normal(8, 16)), "m.onnx")
    return "m.onnx"


def test_a_model_is_described_in_its_own_terms(model, info, command):
    found = info(model, "--dim", "batch=1..4")
    assert found["inputs"] == [
        {"name": "x", "type": "f32", "shape": ["batch", 8]},
        {"name": "k", "type": "i64", "shape": []},
    ]
    assert found["outputs"][0] == {"name": "y", "type": "f32", "shape": ["batch", 16]}
    assert [(one["min"], one["max"], one["from"]) for one in found["dimensions"]] == [
        (1, 4, "input"),
        (0, 64, "data"),
    ]
    assert found["operators"] == {"MatMul": 1, "NonZero": 1, "Relu": 2}
    assert found["weights"] == {"bytes": 512, "elements": 128}
    assert {"kind": "importer", "name": "onnx", "installed": True} in found["plugins"]
    assert found == graft.info(model, dims={"batch": (1, 4)})
    assert found == graft.info(onnx.load(model), dims={"batch": (1, 4)})
    text = command("info", model).stdout
    for part in (
        "f32[batch, 8]",
        "0..2147483647",
        "NonZero",
        "512 bytes",
        "ai.onnx 23",
        "importer",
    ):
        assert part in text


def test_a_model_lists_the_op_plugins_that_it_needs(info):
    found = info(Path(__file__).parents[1] / "importing/deployed/four_bit_matmul/model.onnx")
    assert found["operators"]["com.microsoft.MatMulNBits"] > 0
    assert {"kind": "op", "name": "graft.block_matmul", "installed": True} in found["plugins"]


def test_a_model_that_is_refused_is_still_described(info):
    onnx.save(parse("(float[n, ?] x) => (float[n] y) { y = com.microsoft.Novel(x) }"), "m.onnx")
    found = info("m.onnx")
    assert "Novel" in found["refusal"]
    assert found["operators"] == {"com.microsoft.Novel": 1}
    assert [one["name"] for one in found["dimensions"]] == ["n", "x:1"]
    assert found["outputs"] == [{"name": "y", "type": "f32", "shape": ["n"]}]


def test_graph_text_is_described(info):
    found = info(STORED / "model.txt")
    assert found["outputs"][0] == {"name": "the scores", "type": "f32", "shape": [4, 9]}
    assert (found["operators"]["relu"], found["weights"]["elements"]) == (2, 48 + 4 + 36 + 1)


def test_an_artifact_for_another_machine_is_described_under_any_name(model, info, command):
    flags = ["--triple", "aarch64-linux-gnu", "--cpu", "cortex-a76", "--dim", "batch=1..4"]
    command("compile", model, "-o", "m.bin", *flags)
    found = info("m.bin")
    assert found["inputs"] == info(model)["inputs"]
    assert found["dimensions"][0] == {"name": "batch", "min": 1, "max": 4, "from": "input"}
    assert found["operators"]["matmul"] == 1
    assert found["weights"]["bytes"] >= 512
    assert found["processors"] == [
        {"architecture": "aarch64", "name": "cortex-a76", "features": []}
    ]
    assert found["plugins"] == [{"kind": "runtime", "name": "cpu", "installed": True}]
    assert found == graft.info(Path("m.bin").read_bytes())


@pytest.mark.parametrize("path", sorted(STORED.glob("*.graft")), ids=lambda path: path.stem)
def test_an_artifact_of_the_first_release_is_described(path, info, command):
    found = info(path)
    assert [port["name"] for port in found["outputs"]] == ["the scores", "pooled"]
    assert found["operators"]["conv"] == 1
    assert found["weights"]["bytes"] >= 48 * 2
    assert bool(found["dimensions"]) == (path.stem == "open-x86")
    assert [one["architecture"] for one in found["processors"]] == ["x86_64"] * ("x86" in path.stem)
    kinds = {plugin["kind"] for plugin in found["plugins"]}
    assert kinds == ({"runtime", "device"} if path.stem in ("opencl", "adreno") else {"runtime"})
    assert "the scores" in command("info", path).stdout


def test_a_missing_runtime_is_named(command, build):
    name = "backend-is-sound"
    Path("m.txt").write_text("graft 1 input %x: f32[2] %y = relu(%x) output y = %y")
    flags = ["--plugin-dir", build / "tests/faults" / name, "--target", name]
    command("compile", "m.txt", "-o", "m.graft", *flags)
    assert f"runtime  {name}  not installed" in command("info", "m.graft").stdout


@pytest.mark.parametrize("source", [STORED / "cpu-x86.graft", "m.onnx"], ids=["artifact", "model"])
@pytest.mark.usefixtures("model")
def test_a_damaged_file_is_refused(source, command):
    copy = Path(shutil.copy(source, "damaged"))
    copy.write_bytes(copy.read_bytes()[:-9])
    assert "damaged: " in command("info", copy, status=4).stderr
    assert "nothing" in command("info", "nothing", status=4).stderr
    for path in (copy, "nothing"):
        with pytest.raises(graft.InvalidInputError):
            graft.info(path)


def test_python_gets_the_report_also_of_a_failure(model):
    assert graft.compile(model).report is None
    report = graft.compile(model, report=True).report
    assert {partition["backend"] for partition in report["partitions"]} == {"cpu"}
    with pytest.raises(graft.UsageError, match="did you mean 'flat'") as failure:
        graft.compile(model, report=True, outputs=["flatt"])
    assert failure.value.report["errors"][0]["code"] == "invalid_usage"


def test_python_gets_the_profile(model):
    compiled = graft.compile(model, outputs=["y"])
    feeds = {"x": normal(3, 8), "k": np.array(0)}
    profile = compiled.profile(feeds, runs=3)
    (kernel,) = profile["kernels"]
    assert kernel["flops"] >= 2 * 3 * 8 * 16
    assert (kernel["backend"], kernel["sources"]) == ("cpu", "p, y")
    assert len(profile["trace"]["traceEvents"]) == 6
    with pytest.raises(graft.UsageError, match="at least 1"):
        compiled.profile(feeds, runs=0)
