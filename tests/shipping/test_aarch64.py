"""The runtime that `./dev aarch64` cross-compiles, on artifacts that this machine compiles."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

pytestmark = pytest.mark.skipif(
    "GRAFT_TEST_AARCH64" not in os.environ, reason="it needs the cross build"
)

SOURCE = Path(__file__).resolve().parents[2]
CROSS = SOURCE / "build-aarch64"


@pytest.fixture
def emulated(run):
    return lambda *words, **options: run("qemu-aarch64", CROSS / "bin/graft", *words, **options)


def test_each_plugin_and_the_worker_load(emulated, run):
    plugins = json.loads(emulated("plugins", "--json").stdout)
    assert {"cpu", "opencl", "local", "nats"} <= {plugin["name"] for plugin in plugins}
    for path in {plugin["path"] for plugin in plugins}:
        emulated("plugins", "load", path)
    worker = CROSS / "lib/graft/graft-worker-process"
    assert "Graft starts this program by itself" in run("qemu-aarch64", worker, status=2).stderr


@pytest.mark.parametrize(
    "case", sorted(SOURCE.glob("tests/plugins/onnx/cases/*")), ids=lambda path: path.name
)
def test_an_artifact_gives_the_right_outputs(case, command, emulated):
    data = case / "test_data_set_0"
    inputs = [word for path in sorted(data.glob("input_*.pb")) for word in ("--input", path)]
    flags = ["--triple", "aarch64-linux-gnu", "--no-fallback"]
    command("compile", case / "model.onnx", "-o", "model.graft", *inputs, *flags)
    emulated("run", "model.graft", *inputs, "--output-dir", ".", "--threads", 2)
    for path in data.glob("output_*.pb"):
        expected = onnx.numpy_helper.to_array(onnx.load_tensor(path))
        np.testing.assert_allclose(np.load(f"{path.stem}.npy"), expected, 1e-4, 1e-5, strict=True)
