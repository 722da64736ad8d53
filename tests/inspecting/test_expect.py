"""`graft run --expect`, names of nodes and near names, and the verdict of `--verify`."""

import platform
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_text import normal, parse

import graft

X = normal(2, 3)


@pytest.fixture
def expect(command):
    model = parse("""(float[2, 3] image) => (scores, best) {
        hidden = Neg(image) scores = Relu(hidden)
        best = ArgMax <axis = 1, keepdims = 0> (hidden) }""")
    for node, name in zip(model.graph.node, ["/first/Neg", "a=b", ""], strict=True):
        node.name = name
    onnx.save(model, "m.onnx")
    np.save("x.npy", X)
    np.save("hidden.npy", -X)
    np.save("scores.npy", np.maximum(-X, 0))

    def expect(*files, flags=(), model="m.onnx", status=0):
        words = [word for file in files for word in ("--expect", file)]
        return command("run", model, "-i", "x.npy", *words, *flags, status=status)

    return expect


def test_outputs_inner_values_and_nodes_are_compared(expect):
    onnx.save_tensor(onnx.numpy_helper.from_array((-X).argmax(1).astype("i4")), "best.pb")
    np.savez("some.npz", hidden=-X.astype("f8"), scores=np.maximum(-X, 0))
    files = ["scores.npy", "best.pb", "/first/Neg=hidden.npy", "a=b=scores.npy"]
    lines = expect(*files, flags=["--output-dir", "out"]).stdout.splitlines()
    assert lines == [f"{name}: ok: equal" for name in ("scores", "best", "/first/Neg", "a=b")]
    assert sorted(path.name for path in Path("out").iterdir()) == ["output_0.npy", "output_1.npy"]
    assert expect("some.npz", "best.pb").stdout.count(": ok") == 3


def test_the_largest_error_is_given_with_its_place(expect):
    off = -X
    off[0, 1] += 0.001
    off[1, 2] += 0.25
    np.save("off.npy", off)
    done = expect("hidden=off.npy", "scores.npy", status=1)
    assert (
        "hidden: differs: 2 of 6 elements are off; the largest error is 0.25 at [1, 2]"
        in done.stdout
    )
    assert "1 of 2 tensors" in done.stderr
    assert "1 of 6" in expect("hidden=off.npy", flags=["--atol", "0.01"], status=1).stdout
    assert (
        "ok: the largest error is 0.25" in expect("hidden=off.npy", flags=["--atol", "0.3"]).stdout
    )


@pytest.mark.parametrize(
    ("x", "wanted", "agrees"),
    [
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1.00001], True),
        ([np.nan, 0, 1], [0, 0, 1], False),
        ([0, 0, 1], [np.nan, 0, 1], False),
        ([3e38, 0, 1], [np.inf, 0, 1], False),
        ([-3e38, 0, 1], [-3e38, 0, 1.01], False),  # A mask excuses nothing.
        ([0, 0, 1], [[0, 0, 1]], False),
        (np.array([2**62, 0, 1]), np.array([2**62 + 1, 0, 1]), False),
    ],
)
def test_what_agrees(x, wanted, agrees, command):
    is_integer = isinstance(x, np.ndarray)
    Path("m.txt").write_text(f"graft 1 input %x: {'i64' if is_integer else 'f32'}[3] output y = %x")
    np.save("x.npy", x if is_integer else np.float32(x))
    np.save("y.npy", wanted if is_integer else np.float32(wanted))
    command("run", "m.txt", "-i", "x.npy", "--expect", "y.npy", status=0 if agrees else 1)


def test_mistakes_are_named(expect, command):
    assert "did you mean 'hidden'" in expect("hiden=hidden.npy", status=2).stderr
    assert "no output is left" in expect(*["scores.npy"] * 3, status=2).stderr
    assert "missing.npy" in expect("scores=missing.npy", status=4).stderr
    assert "not a .npy" in expect("scores=/dev/null", status=4).stderr
    assert "need --expect" in expect(flags=["--rtol", "1"], status=2).stderr
    assert "'-1'" in expect("scores.npy", flags=["--atol=-1"], status=2).stderr

    command("compile", "m.onnx", "-o", "m.graft")
    expect("scores=scores.npy", model="m.graft")
    assert "output 'hidden'" in expect("hidden=hidden.npy", model="m.graft", status=2).stderr

    np.save("output_0.npy", X)
    assert "will not write" in expect("output_0.npy", flags=["--output-dir", "."], status=2).stderr
    assert np.array_equal(np.load("output_0.npy"), X)


@pytest.mark.usefixtures("expect")
def test_a_cut_takes_a_nodes_name_and_suggests_near_ones(command):
    Path("m.txt").write_text(command("opt", "m.onnx").stdout)
    for path in ("m.onnx", "m.txt"):
        model = graft.compile(path, outputs=["/first/Neg"])
        assert model.outputs[0].name == "/first/Neg"
        assert np.array_equal(model(X), -X)
        message = command("opt", path, "--outputs", "first/neg", status=2).stderr
        assert "did you mean '/first/Neg'" in message
    assert "did you mean 'image'" in command("run", "m.onnx", "-i", "imag=x.npy", status=2).stderr
    with pytest.raises(graft.UsageError, match="did you mean 'image'"):
        model.run({"imag": X})

    twins = onnx.load("m.onnx")
    twins.graph.node[1].name = "/first/Neg"
    with pytest.raises(graft.UsageError, match="2 nodes are named"):
        graft.compile(twins, outputs=["/first/Neg"])


@pytest.mark.usefixtures("expect")
def test_verifying_shows_its_steps_and_ends_with_a_verdict(command, build):
    def lines(*flags):
        return command("compile", "m.onnx", "-o", "m.graft", "--verify", *flags).stderr.splitlines()

    *steps, verdict = lines()
    assert any("cpu: verifying" in step for step in steps)
    assert "verification passed" in verdict
    assert (
        "verification failed" in lines("--plugin-dir", build / "tests/faults/pass-miscomputes")[-1]
    )
    other = "x86_64" if platform.machine() == "aarch64" else "aarch64"
    assert "verification is incomplete" in lines("--triple", f"{other}-linux-gnu")[-1]
