"""The backends on the OpenCL device in the child of a fork, and on a device that is too small."""

import base64
import json
import sys
from pathlib import Path

import numpy as np
import pytest

MEGABYTE = 1 << 20
TARGETS = ["opencl", "adreno"]


def write_model(*lines):
    Path("model.txt").write_text("\n".join(["graft 1", *lines, "output y = %y", ""]))
    return "model.txt"


def weights(name, *shape):
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    return f'const %{name}: f32{list(shape)} = base64 "{base64.b64encode(values).decode()}"'


def random_input(*shape):
    np.save("x.npy", np.random.default_rng(1).standard_normal(shape, np.float32))
    return ["x.npy"]


def backends_of(report):
    return {partition["backend"] for partition in report["partitions"]}


FORKING = """
import gc, os, signal, sys
import graft, numpy

target, before, action = sys.argv[1:]
x = numpy.ones((1, 8), numpy.float32)

def compile(**options):
    with graft.PassContext(config={"fallback": False}):
        return graft.compile("model.txt", target=target, **options)

model = compile(for_deployment=before == "compile")
model.save("model.graft")
if before == "run":
    expected = model(x)

if (child := os.fork()) == 0:
    signal.alarm(30)
    try:
        if action == "run":
            model(x)
        elif action == "load":
            graft.load("model.graft")(x)
        elif action == "compile":
            compile()(x)
        else:
            print(graft.compile("model.txt", target=target)(x).sum())
    except graft.Error as error:
        print(error.code, error)
    del model
    gc.collect()
    sys.stdout.flush()
    os._exit(0)

assert os.waitpid(child, 0)[1] == 0, "the child hung or crashed"
if before == "run":
    numpy.testing.assert_array_equal(model(x), expected)
"""


@pytest.fixture
def in_child(run):
    """Use a model in one way, fork, use it in another, and return what the child prints."""
    write_model("input %x: f32[1, 8]", "%y = relu(%x)")
    return lambda *words: run(sys.executable, "-c", FORKING, *words, timeout=120).stdout


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("before", "action"),
    [("run", "run"), ("run", "load"), ("run", "compile"), ("open", "run"), ("compile", "load")],
)
def test_the_child_of_a_fork_gets_an_error_that_names_it(in_child, target, before, action):
    said = in_child(target, before, action)
    assert said.startswith("device_error")
    assert "fork" in said


@pytest.mark.parametrize("target", TARGETS)
def test_a_compile_in_the_child_of_a_fork_falls_back(in_child, target):
    assert in_child(target, "run", "fall back") == "8.0\n"


@pytest.fixture(scope="session")
def layer(source, run, tmp_path_factory):
    library = tmp_path_factory.mktemp("layer") / "small_device.so"
    code = source / "tests/targets/opencl_faults/small_device.c"
    run("cc", "-shared", "-fPIC", code, "-o", library)
    return library


@pytest.fixture
def shrink(layer, monkeypatch):
    def shrink(**limits):
        monkeypatch.setenv("OPENCL_LAYERS", str(layer))
        for name, limit in limits.items():
            monkeypatch.setenv(f"SMALL_DEVICE_{name.upper()}", str(limit))

    return shrink


@pytest.mark.parametrize("target", TARGETS)
def test_only_nodes_with_too_large_a_tensor_go_to_the_cpu(shrink, matches_reference, target):
    shrink(buffer=MEGABYTE)
    model = write_model(
        "input %x: f32[600, 500]",
        weights("w", 500, 16),
        "%m = matmul(%x, %w)",
        "%y = relu(%m)",
    )
    report = matches_reference(model, "--target", target, inputs=random_input(600, 500))
    assert backends_of(report) == {"cpu", "clml" if target == "adreno" else "opencl"}
    assert not report["errors"]


@pytest.mark.parametrize("target", TARGETS)
def test_too_large_weights_go_to_the_cpu(shrink, matches_reference, target):
    shrink(buffer=MEGABYTE)
    model = write_model("input %x: f32[1, 600]", weights("w", 600, 500), "%y = matmul(%x, %w)")
    report = matches_reference(model, "--target", target, inputs=random_input(1, 600))
    assert backends_of(report) == {"cpu"}


@pytest.mark.parametrize("target", TARGETS)
def test_too_large_a_padded_copy_goes_to_the_cpu(shrink, matches_reference, target):
    shrink(buffer=MEGABYTE)
    model = write_model(
        "input %x: f32[1, 4, 256, 256]",
        weights("w", 2, 4, 5, 5),
        "%y = conv(%x, %w) {pads_before = [2, 2], pads_after = [2, 2]}",
    )
    report = matches_reference(model, "--target", target, inputs=random_input(1, 4, 256, 256))
    assert backends_of(report) == {"cpu"}


@pytest.mark.parametrize("family", ["cpu", "mobile", "desktop"])
@pytest.mark.parametrize("rows", ["400", "n"])
def test_weights_and_temporaries_are_spread_over_buffers(shrink, matches_reference, family, rows):
    shrink(buffer=MEGABYTE)
    model = write_model(
        *(["symbol n: 0..2147483647"] if rows == "n" else []),
        f"input %x: f32[{rows}, 400]",
        *(weights(name, 400, 400) for name in "uvw"),
        "%a = matmul(%x, %u)",
        "%b = matmul(%a, %v)",
        "%c = matmul(%b, %w)",
        "%y = add(%c, %a)",
    )
    flags = ["--target", "opencl", "--no-fallback", "--config", f"opencl.family={family}"]
    matches_reference(model, *flags, "--open-dims", inputs=random_input(400, 400))


def test_an_open_dimension_is_held_to_its_range(shrink, matches_reference, command):
    shrink(buffer=MEGABYTE)
    model = write_model("symbol n: 0..2147483647", "input %x: f32[n, 500]", "%y = relu(%x)")
    flags = ["--target", "opencl", "--dim"]
    assert backends_of(
        matches_reference(model, *flags, "n=1..500", inputs=random_input(500, 500))
    ) == {"opencl"}
    assert backends_of(
        matches_reference(model, *flags, "n=1..600", inputs=random_input(600, 500))
    ) == {"cpu"}
    assert "a range" in command("run", model, *flags, "n", "--input", "x.npy", status=3).stderr
    matches_reference(model, *flags, "n=1..600", "--no-fallback", inputs=random_input(500, 500))


GROWING = """
import graft, numpy
with graft.PassContext(config={"fallback": False}):
    model = graft.compile("model.txt", target="opencl", dims={"n": (1, 500)})
for rows in (400, 500):
    assert model(numpy.ones((rows, 500), "f4")).sum() == rows * 500
"""


def test_a_buffer_grows_no_further_than_the_device_allows(shrink, run):
    shrink(buffer=MEGABYTE)
    write_model("symbol n: 0..2147483647", "input %x: f32[n, 500]", "%y = relu(%x)")
    run(sys.executable, "-c", GROWING)


def test_a_model_larger_than_the_memory_goes_to_the_cpu(shrink, matches_reference):
    shrink(memory=MEGABYTE)
    model = write_model(
        "input %x: f32[1, 400]",
        weights("u", 400, 400),
        weights("v", 400, 401),
        "%a = matmul(%x, %u)",
        "%y = matmul(%a, %v)",
    )
    report = matches_reference(model, "--target", "opencl", inputs=random_input(1, 400))
    assert backends_of(report) == {"cpu"}


@pytest.mark.parametrize("family", ["mobile", "desktop"])
def test_work_groups_fit_the_limit_of_their_kernel(shrink, matches_reference, family):
    shrink(kernel_group=12)
    model = write_model(
        "input %x: f32[40, 64]",
        weights("w", 64, 512),
        "%m = matmul(%x, %w)",
        "%y = softmax(%m) {axis = 1}",
    )
    flags = ["--target", "opencl", "--no-fallback", "--config", f"opencl.family={family}"]
    matches_reference(model, *flags, inputs=random_input(40, 64))


@pytest.mark.parametrize("target", TARGETS)
def test_a_portable_artifact_keeps_to_what_every_device_allows(command, target):
    model = write_model("input %x: f32[33, 1048576]", "%y = relu(%x)")

    def backends(*more):
        portable = ["--config", "opencl.family=mobile", "--config", "opencl.portable=true"]
        files = ["-o", "model.graft", "--report", "report.json"]
        command("compile", model, "--target", target, *portable, *files, *more)
        return backends_of(json.loads(Path("report.json").read_text()))

    assert backends() == {"cpu"}
    assert "cpu" not in backends("--config", "opencl.max_buffer_mb=132")
