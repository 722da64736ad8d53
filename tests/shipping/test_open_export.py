"""Libraries of models with open dimensions, sizes from the data, control flow and a state."""

import ctypes
import re
from pathlib import Path

import libraries
import numpy as np
import onnx
import pytest
from decoder_graphs import VOCABULARY, small_decoder
from libraries import Library, tensors_in
from onnx.reference import ReferenceEvaluator
from onnx_text import assert_same, normal, parse

import graft

CASES = Path(__file__).parents[1] / "importing/deployed"
LAYER = """(float[rows, 24] x, float[rows, "the width"] z) => (y, w) {
    p = MatMul(x, m) y = Softmax(p) w = Concat <axis = 0> (z, z) }"""


@pytest.fixture
def export(command):
    def export(model, *flags):
        if not isinstance(model, Path):
            onnx.save(model, "net.onnx")
        path = model if isinstance(model, Path) else "net.onnx"
        command("export", path, "-o", ".", "--name", "net", "--open-dims", *flags)
        return Library("net")

    return export


def standard(model, *arrays):
    feeds = {port.name: array for port, array in zip(model.graph.input, arrays, strict=True)}
    return ReferenceEvaluator(model).run(None, feeds)


def test_each_size_in_the_range_is_right_and_the_others_are_refused(export):
    model = parse(LAYER, m=normal(24, 40))
    library = export(model, "--dim", "rows=1..300", "--dim", "the width=0..9")
    assert "#define NET_MIN_ROWS 1\n#define NET_MAX_ROWS 300\n" in library.header
    assert "#define NET_DIM_THE_WIDTH 1 " in library.header
    for threads, rows, width in [(1, 1, 0), (2, 300, 9), (5, 77, 1)]:
        library.call.threads = threads
        inputs = normal(rows, 24), normal(rows, width)
        assert_same(library.run(*inputs), standard(model, *inputs))
        assert library.call.outputs[1].bytes == 2 * rows * width * 4

    for dims in [(0, 1), (301, 1), (77, 10), (77, -1), (1 << 62, 1)]:
        library.call.dims[:] = dims
        for function in ("get_sizes", "get_sizes_up_to", "run"):
            assert library.invoke(function) == libraries.BAD_SIZE


def test_a_started_call_keeps_its_threads(export):
    table = normal(5000, 320)  # It covers a huge page.
    text = "(int64[n] ids) => (y) { rows = Gather(table, ids) y = Softmax(rows) }"
    model = parse(text, table=table)
    library = export(model)

    def threads():
        return {path.name for path in Path("/proc/self/task").iterdir()}

    before = threads()
    library.call.threads = 3
    assert library.invoke("start") == library.invoke("start") == libraries.OK
    helpers = threads() - before
    ids = np.arange(0, 5000, 7)
    for count in (3, 3, 2, 3):
        library.call.threads = count
        assert_same(library.run(ids), standard(model, ids))
        library.set_inputs([ids + 9])
        assert library.invoke("run") == libraries.INDEX_OUT_OF_RANGE
    assert len(helpers & threads()) == 2
    for _ in range(2):
        library.invoke("stop")
    assert library.call.kept is None
    assert_same(library.run(ids), standard(model, ids))


def test_too_little_memory_is_an_error_code(export):
    library = export(parse(LAYER, m=normal(24, 40)))
    call = library.call
    library.run(normal(5, 24), normal(5, 2))
    for part, code in [(call.inputs[1], libraries.BAD_SIZE), (call.outputs[0], libraries.NO_ROOM)]:
        part.bytes -= 1
        assert (library.invoke("run"), part.needed) == (code, part.bytes + 1)
        part.bytes += 1
    for part in (call.outputs[1], call.workspace):
        data, part.data = part.data, None
        assert library.invoke("run") == libraries.NO_ROOM
        part.data = data
    call.dims[:] = 2**31 - 1, 2**31 - 1  # Each is in its range, and no tensor can be so large.
    assert library.invoke("get_sizes") == library.invoke("run") == libraries.BAD_SIZE
    call.threads = 0
    assert library.invoke("get_sizes") == library.invoke("run") == libraries.BAD_WORKSPACE


def test_sizes_that_break_a_rule_of_the_model_are_refused(export):
    library = export(parse("(float[n] x) => (y) { y = Reshape(x, s) }", s=np.array([-1, 3])))
    assert library.run(normal(6))[0].shape == (2, 3)
    library.call.dims[0] = 5
    assert library.invoke("get_sizes") == library.invoke("run") == libraries.BAD_SIZE


def test_the_room_for_sizes_from_the_data_follows_from_the_inputs(export):
    model = parse("""(float[n] x) => (places, kinds) {
        found = NonZero(x) places = Add(found, found) kinds = Unique(x) }""")
    library = export(model)
    assert not library.has_limit
    for x in (np.zeros(4, "f4"), np.float32([0, 3, 0, 3, 1]), np.arange(1, 900, dtype="f4")):
        assert_same(library.run(x), standard(model, x))
        assert [output.bytes for output in library.call.outputs] == [8 * len(x), 4 * len(x)]


@pytest.mark.parametrize(
    "name",
    [
        "bidirectional_lstm_open_length",
        "crop_and_resize_found_boxes",
        "detector_finds_nothing",
        "function_attributes_in_branches",
        "loop_appends_to_sequence",
        "loop_carried_value_grows",
        "loop_zero_trips",
        "merged_decoder_empty_past",
    ],
)
def test_a_library_gives_what_an_artifact_does(name, export):
    path = CASES / name / "model.onnx"
    library, artifact = export(path), graft.compile(path)
    assert "lstm" not in name or not library.has_limit
    for folder in sorted(path.parent.glob("test_data_set_*")):
        inputs = tensors_in(folder, "input")
        assert_same(library.run(*inputs, limit=100), artifact.run(feeds_of(artifact, inputs)))


def feeds_of(model, arrays):
    return {port.name: array for port, array in zip(model.inputs, arrays, strict=True)}


NESTED = """(int64 count, float[n] x) => (rows, a, b) { yes = Constant <value = bool {1}> ()
    minus = Neg(x)
    a, b, rows = Loop(count, yes, x, minus) <body = outer (int64 i, bool go, float[n] p, float[n] q)
                                                    => (bool go, float[n] q, r, row) {
        r = Loop(i, go, p) <body = inner (int64 j, bool on, float[n] s) => (bool on, t) {
            two = Constant <value = int64 {2}> () rest = Mod(j, two) odd = Cast <to = 9> (rest)
            t = If(odd) <then_branch = one () => (u) { u = Add(s, x) },
                         else_branch = other () => (v) { v = Sin(s) }> }>
        row = Mul(r, q) }> }"""


@pytest.mark.parametrize("flags", [[], ["--isolate", "--verify"]], ids=" ".join)
def test_a_run_that_outgrows_the_limit_says_what_it_needs(flags, export):
    model = parse(NESTED)
    library = export(model, *flags)
    assert library.has_limit
    inputs = np.array(40), normal(700)
    expected = graft.compile(model, target="reference").run({"count": inputs[0], "x": inputs[1]})
    assert_same(library.run(*inputs, limit=40), expected)

    library.call.limit = 0
    assert library.invoke("get_sizes") == libraries.OK
    codes = []
    while libraries.OK not in codes and len(codes) < 10:
        library.make_room()
        codes.append(library.invoke("run"))
    assert set(codes[:-1]) == {libraries.NO_ROOM}
    assert_same([library.result(i) for i in range(3)], expected)


def test_a_fixed_model_with_branches_has_the_fixed_interface(command, run):
    text = """(bool c, float[3] x) => (y) {
        y = If(c) <then_branch = a () => (u) { u = Neg(x) },
                   else_branch = b () => (v) { v = Abs(x) }> }"""
    onnx.save(parse(text), "net.onnx")
    command("export", "net.onnx", "-o", ".")
    assert "NET_WORKSPACE_BYTES" in Path("net.h").read_text()
    run("cc", "net_example.c", "libnet.a", "-lm", "-pthread", "-o", "example")
    np.float32([1, -2, 3]).tofile("x")
    for condition, expected in [(True, [-1, 2, -3]), (False, [1, 2, 3])]:
        np.array(condition).tofile("c")
        run("./example", 1, "c", "x", "y")
        assert np.fromfile("y", "f4").tolist() == expected


def test_a_decoder_updates_its_caches_in_place(export):
    model = small_decoder(layers=1, level=0)
    library = export(model, "--shape", "batch=1", "--shape", "depth=16")
    call = library.call
    assert re.findall(r"{(\d), (\d), (\d)}", library.header) == [("1", "2", "1"), ("2", "3", "1")]
    assert library.dims == ["steps", "keys", "past"]
    capacity = 12
    call.dims[:] = 5, capacity, capacity
    assert library.invoke("get_sizes_up_to") == libraries.OK
    library.make_room()
    for cache in (1, 2):
        past, present = call.inputs[cache + 1], call.outputs[cache]
        ctypes.memset(present.data, 0, present.bytes)
        past.data, past.bytes = present.data, present.bytes

    state = graft.compile(model).new_state()
    total = 0
    for steps in (5, 1, 1, 4, 1):
        total += steps
        ids = np.random.default_rng(total).integers(0, VOCABULARY, (1, steps))
        library.set_inputs([ids, np.ones((1, total), int)])
        assert library.invoke("run") == libraries.OK
        assert_same(library.result(0), state.run({"ids": ids, "mask": np.ones((1, total), int)})[0])
    library.set_inputs([ids, np.ones((1, capacity + 1), int)])
    assert library.invoke("run") == libraries.BAD_OVERLAP


def test_the_models_names_stay_text(command, run):
    Path("odd.txt").write_text("""graft 1
        symbol "a b": 1..4  symbol "a*/b": 1..4  symbol "\\x0a#error": 1..4
        input %"*/ int": f32["a b", "a*/b"]  input %"/* int": f32["\\x0a#error"]
        %y = reshape(%"*/ int") {shape = ["a b" * "a*/b"]}
        output "??/" = %y  output "" = %"/* int"
    """)
    command("export", "odd.txt", "-o", ".", "--open-dims")
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
    run("c++", *strict, "-fsyntax-only", "-x", "c++", "odd.h")
    run("cc", "-std=c99", *strict, "odd_example.c", "libodd.a", "-pthread", "-o", "example")
    normal(6).tofile("x")
    normal(4).tofile("z")
    assert run("./example", 1, 2, 3, 4, "x", "z", "p", "q").stdout == "p: 6\nq: 4\n"
    assert (Path("p").read_bytes(), Path("q").read_bytes()) == (
        normal(6).tobytes(),
        normal(4).tobytes(),
    )
    assert "sizes" in run("./example", 1, 2, 3, 5, "x", "z", "p", "q", status=1).stderr


def test_a_backend_that_exports_graphs_gets_only_fixed_ones(command, build):
    name = "backend-exports-graphs"
    flags = ["-o", "out", "--plugin-dir", build / "tests/faults" / name, "--target", name]
    Path("m.txt").write_text("graft 1 symbol n: 1..9 input %x: f32[n] %y = relu(%x) output y = %y")
    command("export", "m.txt", *flags, "--open-dims", status=3)
    assert not Path("out").exists()
    command("export", "m.txt", *flags, "--shape", "n=7")
    assert "relu(%x) : f32[7]" in Path("out/m.txt").read_text()
