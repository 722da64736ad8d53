"""Exported libraries, as C programs use them. GRAFT_TEST_AARCH64 runs them under qemu instead."""

import base64
import math
import os
import platform
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from quantized_graphs import FORMS, LAYERS, quantized_model

IS_CROSS = "GRAFT_TEST_AARCH64" in os.environ
TRIPLE = ["--triple", "aarch64-linux-gnu"] if IS_CROSS else []
CC = ["aarch64-linux-gnu-gcc" if IS_CROSS else "cc", "-std=c99", "-Wall", "-Wextra", "-Werror"]
LAUNCHER = ["qemu-aarch64"] if IS_CROSS else []

# Kernels of many tasks and of one, with scratch space, padded rows and the C library's functions.
NETWORK = """graft 1
input %x: f32[1, 19, 30, 30]
input %w: f32[35, 19, 3, 3]
input %q: f32[2, 21, 35]
%c = conv(%x, %w) {pads_before = [1, 1], pads_after = [1, 1]}
%t = sin(%c)
%p = pool(%t) {kind = "max", window = [3, 3], strides = [2, 2]}
%a = attention(%q, %q, %q) {scale = 0.125}
%s = softmax(%p) {axis = 1}
output s = %s
output a = %a
"""

LOOKUP = """graft 1
input %id: i64[1]
const %table: f32[2] = [{}, 0]
%found = gather(%table, %id)
output found = %found
"""


@pytest.fixture
def export(command):
    def export(text, name, *flags):
        Path(f"{name}.txt").write_text(text)
        command("export", f"{name}.txt", "-o", ".", *TRIPLE, *flags)

    return export


@pytest.fixture
def run_example(run):
    """Build the example and return the bytes of its outputs."""

    def run_example(name, inputs, output_count, threads=2, library="a"):
        run(*CC, f"{name}_example.c", f"lib{name}.{library}", "-lm", "-pthread", "-o", "example")
        for i, array in enumerate(inputs):
            array.tofile(f"in{i}")
        outputs = [Path(f"out{i}") for i in range(output_count)]
        files = [f"in{i}" for i in range(len(inputs))] + outputs
        # The workspace is not zero, as it need not be.
        environment = os.environ | {"LD_LIBRARY_PATH": ".", "MALLOC_PERTURB_": "1"}
        run(*LAUNCHER, "./example", threads, *files, env=environment)
        return [output.read_bytes() for output in outputs]

    return run_example


def test_both_libraries_match_the_reference_on_any_number_of_threads(export, run_example, command):
    export(NETWORK, "net", "--threads", 3)
    random = np.random.default_rng(1)
    shapes = [(1, 19, 30, 30), (35, 19, 3, 3), (2, 21, 35)]
    inputs = [random.uniform(-0.5, 0.5, shape).astype(np.float32) for shape in shapes]
    np.savez("inputs.npz", *inputs)
    command("run", "net.txt", "-i", "inputs.npz", "--target", "reference", "--output-dir", ".")

    for threads, library in [(1, "a"), (2, "so"), (3, "a"), (37, "so")]:
        for i, output in enumerate(run_example("net", inputs, 2, threads, library)):
            expected = np.load(f"output_{i}.npy").ravel()
            np.testing.assert_allclose(np.frombuffer(output, "f4"), expected, rtol=1e-4, atol=1e-6)


def test_a_library_needs_only_the_system_and_exports_one_symbol(command, run, demo):
    command("export", demo / "shapes.onnx", "-o", "new/folder", *TRIPLE)
    files = {"shapes.h", "shapes_example.c", "libshapes.a", "libshapes.so"}
    assert {path.name for path in Path("new/folder").iterdir()} == files

    def words(*program):
        return [line.split()[-1] for line in run(*program).stdout.splitlines() if " " in line]

    needed = {word for word in words("readelf", "-d", "new/folder/libshapes.so") if "[" in word}
    system = {"[libm.so.6]", "[libgcc_s.so.1]", "[libpthread.so.0]", "[libc.so.6]"}
    assert needed == system | {"[libshapes.so]"}
    assert words("nm", "-D", "--defined-only", "new/folder/libshapes.so") == [
        "shapes_is_supported",
        "shapes_run",
    ]
    symbols = words("nm", "-g", "--defined-only", "new/folder/libshapes.a")
    assert len(symbols) > 2
    assert all(symbol.startswith("shapes_") for symbol in symbols)


def test_two_models_link_together_and_report_their_errors(export, run):
    export(LOOKUP.replace("{}", "3"), "three")
    export(LOOKUP.replace("{}", "5"), "other", "--name", "five")
    Path("both.c").write_text("""
        #include <stdio.h>
        #include "five.h"
        #include "three.h"
        static char workspace[THREE_WORKSPACE_BYTES(1) + 1];
        int main(void) {
          const int64_t good = 0, bad = 2;
          const size_t bytes = sizeof workspace - 1;
          float a, b, c;
          printf("%d ", three_run(&bad, &c, workspace, bytes, 1) == THREE_INDEX_OUT_OF_RANGE);
          printf("%d ", three_run(&good, &c, workspace, bytes - 1, 1) == THREE_BAD_WORKSPACE);
          printf("%d ", three_run(&good, &c, workspace, bytes, 0) == THREE_BAD_WORKSPACE);
          printf("%d ", three_run(&good, &c, NULL, bytes, 1) == THREE_BAD_WORKSPACE);
          printf("%d ", three_run(&good, &a, workspace, bytes, 1) == THREE_OK);
          printf("%d ", five_run(&good, &b, workspace + 1, bytes, 1) == FIVE_OK);
          printf("%g %g", a, b);
        }""")
    run(*CC, "both.c", "libthree.a", "libfive.a", "-pthread", "-static", "-o", "both")
    assert run(*LAUNCHER, "./both").stdout == "1 1 1 1 1 1 3 5"


def test_outputs_may_be_inputs_constants_repeats_or_empty(export, run_example):
    export(
        """graft 1
        input %x: i16[2]
        input %unused: f16[3]
        input %nothing: f32[0]
        const %c: i16[2] = [7, 8]
        %y = neg(%x)
        %z = neg(%nothing)
        output "*/ #error ??/" = %x
        output constant = %c
        output y = %y
        output again = %y
        output empty = %z
        """,
        "odd",
    )
    inputs = [np.int16([1, 2]), np.zeros(3, "f2"), np.zeros(0, "f4")]
    outputs = [np.frombuffer(output, "i2").tolist() for output in run_example("odd", inputs, 5)]
    assert outputs == [[1, 2], [7, 8], [-1, -2], [-1, -2], []]


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--target", "reference"], 3, "node 'only' (relu) cannot be exported"),
        (["--target", "reference"], 3, "the backend 'reference', which exports no library"),
        (["--name", "../up"], 2, "name '../up' has to be a letter"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(command, flags, status, cause):
    Path("m.txt").write_text(
        'graft 1\ninput %x: f32[2]\n%y = relu(%x) from "only"\noutput y = %y\n'
    )
    assert cause in command("export", "m.txt", "-o", "out", *flags, status=status).stderr
    assert not Path("out").exists()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it compiles for the other architecture")
def test_aarch64_gets_neon_kernels(command, run, demo):
    flags = ["--triple", "aarch64-linux-gnu", "--config", "cpu.dump=asm"]
    assert ".4s" in command("export", demo / "shapes.onnx", "-o", ".", *flags).stderr
    assert "AArch64" in run("readelf", "-h", "libshapes.so").stdout


@pytest.mark.parametrize(("processor", "name"), [("cortex-a76", "sdot"), ("neoverse-v1", "usmmla")])
@pytest.mark.parametrize("seed", range(len(LAYERS) if IS_CROSS else 1))
def test_neon_multiplies_bytes_with_dot_products(processor, name, seed, command, run, run_example):
    model, x = quantized_model(
        seed, FORMS[seed % 3], ["concat", "residual", LAYERS[seed], "depthwise"]
    )
    onnx.save(model, "net.onnx")
    flags = ["--triple", "aarch64-linux-gnu", "--cpu", processor, "--config", "cpu.dump=asm"]
    assembly = command("export", "net.onnx", "-o", ".", *flags).stderr
    assert name in assembly
    if not IS_CROSS:
        return
    np.save("x.npy", x)
    command("run", "net.onnx", "-i", "x.npy", "--target", "reference", "--output-dir", ".")
    for i, output in enumerate(run_example("net", [x], len(model.graph.output))):
        assert output == np.load(f"output_{i}.npy").tobytes()
    Path("ask.c").write_text('#include "net.h"\nint main(void) { return net_is_supported(); }')
    run(*CC, "ask.c", "libnet.a", "-lm", "-pthread", "-o", "ask")
    run(*LAUNCHER, "-cpu", "cortex-a53", "./ask", status=0)
    run(*LAUNCHER, "-cpu", "max", "./ask", status=1)


def test_an_open_model_runs_at_any_size_unless_that_is_fixed(export, run):
    graph = """graft 1 symbol n: 1..900 input %x: f32[n, 33]
        %y = softmax(%x) {axis = 1} output y = %y"""
    export(graph, "net", "--dim", "n")
    run(*CC, "net_example.c", "libnet.a", "-lm", "-pthread", "-o", "example")
    for rows in (1, 900):
        x = np.random.default_rng(rows).uniform(-1, 1, (rows, 33)).astype("f4")
        x.tofile("x")
        assert run(*LAUNCHER, "./example", 3, rows, "x", "y").stdout == f"y: {rows} 33\n"
        expected = np.exp(x) / np.exp(x).sum(1, keepdims=True)
        np.testing.assert_allclose(np.fromfile("y", "f4"), expected.ravel(), rtol=1e-5)
    export(graph, "m", "--shape", "n=7")
    assert "M_OUTPUT_0_LENGTH 231 " in Path("m.h").read_text()


def schedule_cases():
    text = (Path(__file__).parents[1] / "targets/schedule_cases.hpp").read_text()
    cases = re.findall(r'\{"(\w+)",[^R]*R"\((.*?)\)"\}', text, re.DOTALL)
    assert len(cases) == text.count('R"(') > 0
    return [pytest.param(graph, id=name) for name, graph in cases]


@pytest.mark.skipif(not IS_CROSS, reason="cpu_test runs them on this architecture")
@pytest.mark.parametrize("graph", schedule_cases())
def test_each_schedule_matches_the_reference(graph, export, run_example, command):
    random = np.random.default_rng(1)

    def constant(match):
        dims = [int(dim) for dim in match[2].split()]
        bound = 2 * math.sqrt(dims[0] / math.prod(dims))
        elements = base64.b64encode(random.uniform(-bound, bound, dims).astype("f4").tobytes())
        return f'const {match[1]}: f32{dims} = base64 "{elements.decode()}"'

    export("graft 1" + re.sub(r"weights (%\w+): (.*)", constant, graph) + "\n", "net")
    shapes = re.findall(r"input %\w+: f32\[(.*)\]", graph)
    inputs = [
        random.uniform(-1, 1, [int(dim) for dim in shape.split(",")]).astype("f4")
        for shape in shapes
    ]
    np.savez("inputs.npz", *inputs)
    command("run", "net.txt", "-i", "inputs.npz", "--target", "reference", "--output-dir", ".")
    for i, output in enumerate(run_example("net", inputs, graph.count("\noutput "))):
        expected = np.load(f"output_{i}.npy").ravel()
        actual = np.frombuffer(output, expected.dtype)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * abs(expected).max())


@pytest.mark.skipif(IS_CROSS, reason="verifying runs the kernels on this machine")
def test_verify_keeps_a_wrong_pass_out_of_the_library(export, run_example, build):
    graph = "graft 1\ninput %x: f32[40]\n%n = neg(%x)\n%y = relu(%n)\noutput y = %y\n"
    plugin = build / "tests/faults/pass-miscomputes/pass-miscomputes.so"
    x = np.linspace(-1, 1, 40, dtype="f4")

    def is_right(*flags):
        export(graph, "net", "--plugin", plugin, *flags)
        return np.array_equal(np.frombuffer(run_example("net", [x], 1)[0], "f4"), np.maximum(-x, 0))

    assert not is_right()
    assert is_right("--verify")
