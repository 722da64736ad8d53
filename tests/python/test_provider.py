"""Graft as an execution provider of ONNX Runtime."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from decoder_graphs import group_attention, small_decoder
from onnx_text import assert_same, normal, parse

import graft

NAME = "GraftExecutionProvider"
LAYER = "(float[n, 40] x) => (float[n, 40] y) { p = MatMul(x, w) y = Tanh(p) }"
# Graft has no MurmurHash3.
SPLIT = """(float[n, 4] x) => (float[n, 4] y, float[n, 4] side) {
    a = Add(x, x) side = Neg(x) b = com.microsoft.MurmurHash3(a) c = Cast <to = 1> (b)
    d = com.microsoft.MurmurHash3(c) e = Cast <to = 1> (d) y = Mul(e, side) }"""


@pytest.fixture(scope="module", autouse=True)
def _registered():
    ort.register_execution_provider_library(NAME, graft.onnxruntime_provider())


def session_of(model, *, is_whole=True, profiles=False, **provider_options):
    options = ort.SessionOptions()
    devices = [device for device in ort.get_ep_devices() if device.ep_name == NAME]
    options.add_provider_for_devices(devices, provider_options)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(is_whole)))
    options.enable_profiling = profiles
    stored = model if isinstance(model, Path) else model.SerializeToString()
    return ort.InferenceSession(stored, options, enable_fallback=False)


def assert_agrees(model, *all_feeds, is_whole=True):
    """Compare with ONNX Runtime alone, and return the provider of each node that ran."""
    session = session_of(model, is_whole=is_whole, profiles=True)
    alone = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    for feeds in all_feeds:
        assert_same(session.run(None, feeds), alone.run(None, feeds))
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    return ["graft" if node["provider"] == NAME else node["op_name"] for node in nodes]


def test_it_takes_a_whole_model_with_open_sizes():
    feeds = ({"x": normal(rows, 40)} for rows in (1, 9, 0))
    assert assert_agrees(parse(LAYER, w=normal(40, 40)), *feeds) == ["graft"] * 3


def test_it_leaves_what_only_onnx_runtime_has():
    model = parse(SPLIT)
    ran = assert_agrees(model, {"x": normal(3, 4)}, is_whole=False)
    assert ran == ["graft", "MurmurHash3", "graft", "MurmurHash3", "graft"]
    with pytest.raises(Exception, match="fallback to CPU EP has been explicitly disabled"):
        session_of(model)


def test_strings_and_unknown_ranks_stay_with_onnx_runtime():
    text = """(string[2] words, float[] any, float[2] x) => (float[2] y, float[] z) {
        numbers = Cast <to = 1> (words) y = Mul(numbers, x) z = Neg(any) }"""
    feeds = {"words": np.array(["1.5", "2"], object), "any": normal(2, 3), "x": normal(2)}
    assert sorted(assert_agrees(parse(text), feeds, is_whole=False)) == ["Cast", "Neg", "graft"]


def test_it_takes_control_flow_with_its_bodies():
    text = """(int64 n, bool up, float[300] x) => (float[300] y) {
        y = Loop(n, "", x) <body =
          step (int64 i, bool on, float[300] a) => (bool more, float[300] b) {
            more = Identity(on)
            b = If(up) <then_branch = g () => (float[300] c) { c = Add(a, w) },
                        else_branch = h () => (float[300] d) { d = Sub(a, x) }> }> }"""
    feeds = ({"n": np.array(3), "up": np.array(up), "x": normal(300)} for up in (True, False))
    assert assert_agrees(parse(text, w=normal(300)[::-1].copy()), *feeds) == ["graft"] * 2


def test_a_default_can_be_overridden():
    model = parse("(float[1] x, float[1] bias = {10}) => (float[1] y) { y = Add(x, bias) }")
    assert_agrees(model, {"x": normal(1)}, {"x": normal(1), "bias": np.ones(1, "f4")})


def test_it_takes_a_decoder():
    feeds = {"ids": np.array([[3, 1, 4]]), "mask": np.ones((1, 8), int)}
    feeds |= {f"past_{name}0": normal(1, 2, 5, 16) for name in "kv"}
    assert assert_agrees(small_decoder(1, level=0), feeds) == ["graft"]


@pytest.mark.parametrize("options", [{}, {"target": "reference"}])
def test_an_output_may_be_bound_to_an_inputs_memory(options):
    def run_in_place(session, feeds, pairs):
        values = {name: ort.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feeds.items()}
        binding = session.io_binding()
        for name, value in values.items():
            binding.bind_ortvalue_input(name, value)
        for output, name in pairs.items():
            binding.bind_ortvalue_output(output, values[name])
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()

    x = normal(40, 40)
    turned = session_of(parse("(float[40, 40] x) => (y) { y = Transpose(x) }"), **options)
    assert_same(run_in_place(turned, {"x": x}, {"y": "x"}), [x.T])
    cases = map(group_attention, range(99))
    model, feeds, right = next(c for c in cases if c[1]["past_k"].shape[2] == c[1]["total"])
    (keys,) = run_in_place(session_of(model, **options), feeds, {"present_k": "past_k"})
    assert_same(keys[0], right[1][0])


def test_runs_may_be_concurrent():
    w = normal(40, 40)
    session = session_of(parse(LAYER, w=w))
    inputs = [normal(rows, 40) for rows in range(1, 60)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda x: session.run(None, {"x": x})[0], inputs))
    assert_same(outputs, [np.tanh(x @ w) for x in inputs])


def test_provider_options_are_a_pass_context(capfd):
    def passes(**options):
        session_of(parse(LAYER, w=normal(40, 40)), instruments="timing", **options)
        return capfd.readouterr().err

    Path("context.json").write_text('{"version": 1, "opt_level": 0, "config": {"threads": 1}}')
    assert "simplify" in passes()
    assert "simplify" not in passes(disabled_passes="simplify,fold-constants")
    assert "simplify" not in passes(context="context.json")
    assert "simplify" in passes(context="context.json", opt_level="2")
    assert "matmul nx40x40" in passes(**{"cpu.dump": "plan"})


@pytest.mark.parametrize(
    "key",
    ["target", "threads", "opt_level", "disabled_passes", "context", "plugins", "database", "x"],
)
def test_a_bad_option_is_named(key):
    with pytest.raises(Exception, match=r"nonsense|'x'"):
        session_of(parse(LAYER, w=normal(40, 40)), is_whole=False, **{key: "nonsense"})


def test_only_a_model_from_a_file_is_cached(tmp_path):
    model = parse(LAYER, w=normal(40, 40))
    session_of(model)
    assert not list(tmp_path.glob("cache/graft/*.graft"))
    onnx.save(model, "model.onnx", save_as_external_data=True)
    session_of(Path("model.onnx"))
    assert len(list(tmp_path.glob("cache/graft/*.graft"))) == 1


def test_a_c_program_runs_a_split_model(source, build, run):
    cache = dict(line.partition("=")[::2] for line in (build / "CMakeCache.txt").open())
    headers = cache["GRAFT_ONNXRUNTIME_INCLUDE:PATH"].strip()
    (library,) = Path(ort.__file__).parent.glob("capi/libonnxruntime.so*")
    Path("libonnxruntime.so.1").symlink_to(library)
    example = source / "sdk/examples/onnxruntime/provider.c"
    run(
        "gcc",
        "-std=c99",
        "-Wall",
        "-Werror",
        "-isystem",
        headers,
        example,
        library,
        "-Wl,-rpath,$ORIGIN",
    )
    onnx.save(parse(SPLIT.replace("[n,", "[1,")), "model.onnx")
    done = run("./a.out", graft.onnxruntime_provider(), "model.onnx", 2, 1, 0, 4)
    (expected,) = ort.InferenceSession("model.onnx").run(["y"], {"x": [[2, 1, 0, 4]]})
    assert_same(np.array([done.stdout.split()], "f4"), expected)
    assert done.stderr.count("ONNX Runtime keeps") == 2
