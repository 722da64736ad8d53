"""One artifact or library with code for several processors."""

import json
import platform
from pathlib import Path

import numpy as np
import onnx
import pytest
from backends import FLAGS
from onnx.reference import ReferenceEvaluator
from onnx_text import assert_same, normal, parse

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the names are x86's")

THREE = "x86-64-v3,x86-64,x86-64-v4"
OWN = "x86-64-v4" if "avx512vl" in FLAGS else "x86-64-v3" if "avx2" in FLAGS else "x86-64"
MACHINES = [
    ([], OWN),
    (["qemu-x86_64", "-cpu", "Haswell"], "x86-64-v3"),
    (["qemu-x86_64", "-cpu", "Nehalem"], "x86-64"),
]


@pytest.fixture
def expected():
    """Write a model whose table is stored alike for all, and whose matrix is not."""
    text = "(int64[n] ids) => (y) { rows = Gather(table, ids) p = MatMul(rows, m) y = Tanh(p) }"
    model = parse(text, table=normal(4000, 32), m=normal(32, 100) / 8)
    onnx.save(model, "net.onnx")
    ids = np.arange(7) * 500
    np.save("ids.npy", ids)
    ids.tofile("ids")
    return ReferenceEvaluator(model).run(None, {"ids": ids})[0]


def test_an_artifact_picks_the_best_code_that_runs(expected, command, build, run):
    command("compile", "net.onnx", "-o", "net.graft", "--cpu", THREE, "--open-dims")
    for launcher, chosen in MACHINES:
        words = ["run", "net.graft", "-i", "ids.npy", "--output-dir", ".", "-v"]
        assert f"code for {chosen}\n" in run(*launcher, build / "bin/graft", *words).stderr
        assert_same(np.load("output_0.npy"), expected)

    info = json.loads(command("info", "net.graft", "--json").stdout)
    assert [one["name"] for one in info["processors"]] == ["x86-64-v4", "x86-64-v3", "x86-64"]
    assert 4000 * 32 * 4 < info["weights"]["bytes"] < 1.2 * 4000 * 32 * 4


@pytest.mark.parametrize(("flags", "dims"), [(["--open-dims"], [7]), (["--shape", "n=7"], [])])
def test_a_library_picks_code_that_runs(flags, dims, expected, command, run):
    command("export", "net.onnx", "-o", ".", "--cpu", THREE, *flags)
    assert Path("libnet.so").stat().st_size < 1.5 * 4000 * 32 * 4
    run("cc", "net_example.c", "libnet.a", "-lm", "-pthread", "-o", "example")
    for launcher, _ in MACHINES:
        run(*launcher, "./example", 2, *dims, "ids", "y")
        assert_same(np.fromfile("y", "f4"), expected.ravel())
        Path("y").unlink()


@pytest.mark.usefixtures("expected")
def test_a_processor_below_all_is_told_what_it_lacks_for_the_least(command, build, run):
    command(
        "compile", "net.onnx", "-o", "net.graft", "--cpu", "x86-64-v3, x86-64-v4", "--open-dims"
    )
    old = ["qemu-x86_64", "-cpu", "Nehalem", build / "bin/graft"]
    message = run(*old, "run", "net.graft", "-i", "ids.npy", status=3).stderr
    assert "avx2" in message
    assert "avx512" not in message
    assert "avx512f" in run(*old, "info", "net.graft").stdout
    flags = ["--cpu", "x86-64-v3,pentium-9", "--open-dims"]
    assert "'pentium-9'" in command("compile", "net.onnx", "-o", "n.graft", *flags, status=2).stderr
