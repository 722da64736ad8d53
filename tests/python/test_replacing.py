"""Unchanged programs that import onnxruntime, each in a process of its own."""

import sys
from pathlib import Path

import onnx
import pytest
from onnx_text import normal, parse

PROGRAM = """
import sys
import numpy as np
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
import neighbour

options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
options.add_free_dimension_override_by_name("n", 2)
if "other-weights" in sys.argv:
    weights = ort.OrtValue.ortvalue_from_numpy(np.float32([7]))
    options.add_initializer("w", weights)
session = ort.InferenceSession(sys.argv[1], options, providers=ort.get_available_providers())
binding = session.io_binding()
binding.bind_cpu_input("x", np.float32([1, 2]))
binding.bind_output("y")
for _ in range(2):
    session.run_with_iobinding(binding, ort.RunOptions())
try:
    session.run(None, {"x": np.float32([1, 2, 3])})
except InvalidArgument:
    print(__name__, ort.get_device(), ort.InferenceSession.__module__.split(".")[0])
print(binding.copy_outputs_to_cpu()[0].tolist())
"""
WARNING = "Graft refuses a model, which runs on ONNX Runtime"


@pytest.fixture
def python(run):
    Path("scripts").mkdir()
    Path("scripts/program.py").write_text(PROGRAM)
    Path("scripts/neighbour.py").touch()
    sum_model = parse("(float[n] x) => (float[n] y) { y = Add(x, w) }", w=0 * normal(1) + 1)
    onnx.save(sum_model, "sum.onnx")
    onnx.save(parse("(float[n] x) => (y) { y = com.microsoft.MurmurHash3(x) }"), "hash.onnx")
    return lambda *words, **options: run(sys.executable, *words, **options)


def test_a_script_runs_on_graft(python):
    done = python("-m", "graft.as_onnxruntime", "scripts/program.py", "sum.onnx", "--no-fallback")
    assert (done.stdout, done.stderr) == ("__main__ CPU graft\n[2.0, 3.0]\n", "")
    done = python("-m", "graft.as_onnxruntime", "-m", "program", "../sum.onnx", cwd="scripts")
    assert done.stdout == "__main__ CPU graft\n[2.0, 3.0]\n"
    assert "no script absent" in python("-m", "graft.as_onnxruntime", "absent", status=2).stderr


@pytest.mark.parametrize("words", [["hash.onnx"], ["sum.onnx", "other-weights"]])
def test_what_graft_refuses_runs_on_onnx_runtime_with_one_warning(python, words):
    done = python("-m", "graft.as_onnxruntime", "scripts/program.py", *words)
    assert done.stdout == python("scripts/program.py", *words).stdout.replace(
        "onnxruntime", "graft"
    )
    assert done.stderr.count("\n") == done.stderr.count(WARNING) == 1
    strict = ["-m", "graft.as_onnxruntime", "--no-fallback", "scripts/program.py"]
    assert "NotImplemented" in python(*strict, *words, status=1).stderr


def test_it_needs_no_onnx_runtime(python):
    start = """
import importlib.machinery as m, runpy, sys, graft
find = m.PathFinder.find_spec
m.PathFinder.find_spec = lambda name, *more: None if name == "onnxruntime" else find(name, *more)
graft.replace_onnxruntime()
graft.replace_onnxruntime()
sys.path.append("scripts")
runpy.run_path("scripts/program.py", run_name="__main__")
"""
    assert python("-c", start, "sum.onnx").stdout == "__main__ CPU graft\n[2.0, 3.0]\n"
    assert "MurmurHash3" in python("-c", start, "hash.onnx", status=1).stderr


def test_onnx_runtimes_own_tools_keep_working(python):
    onnx.save(
        parse("(float[n, 8] x) => (float[n, 8] y) { y = MatMul(x, w) }", w=normal(8, 8)), "a.onnx"
    )
    program = """
import numpy as np, onnxruntime, graft
graft.replace_onnxruntime(fallback=False)
from onnxruntime import quantization
x = np.eye(8, dtype="f4")
class Reader(quantization.CalibrationDataReader):
    feeds = iter([{"x": x}])
    def get_next(self): return next(self.feeds, None)
quantization.quantize_static("a.onnx", "b.onnx", Reader())
a, b = (onnxruntime.InferenceSession(f"{name}.onnx").run(None, {"x": x})[0] for name in "ab")
assert 0 < abs(a - b).max() < 0.05
"""
    python("-c", program)
