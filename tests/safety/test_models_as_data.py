"""A model is data: it runs no code, depends on no file once loaded, and stays its user's."""

import os
import stat
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_text import parse

import graft

X = np.ones(5000, "f4")


def scaling(factor):
    return parse("(float[5000] x) => (y) { y = Mul(x, w) }", w=X * factor)


def save_with_data(model, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")


def write_into(path, content):
    with Path(path).open("r+b") as file:
        file.write(content)


def entries():
    return [path for path in Path("cache/graft").rglob("*") if path.is_file()]


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_a_loaded_artifact_outlives_its_file(target):
    for factor in (2, 3):
        graft.compile(scaling(factor), target=target).save(f"{factor}.graft")
    model = graft.load("2.graft")
    write_into("2.graft", Path("3.graft").read_bytes())
    np.testing.assert_array_equal(model(X), 2)
    os.truncate("2.graft", 0)
    np.testing.assert_array_equal(model(X), 2)


@pytest.mark.parametrize("is_external", [False, True])
def test_a_session_that_compiles_later_keeps_the_weights_that_it_opened(is_external):
    def save(factor, folder):
        text = "(float[5000] x, int64[1] shape) => (y) { p = Mul(x, w) y = Reshape(p, shape) }"
        Path(folder).mkdir()
        (save_with_data if is_external else onnx.save)(
            parse(text, w=X * factor), f"{folder}/m.onnx"
        )

    save(2, "first")
    save(3, "second")
    session = graft.InferenceSession("first/m.onnx")
    for path in Path("second").iterdir():
        write_into(Path("first") / path.name, path.read_bytes())
    np.testing.assert_array_equal(session.run(None, {"x": X, "shape": np.array([-1])})[0], 2)


@pytest.mark.parametrize("is_mapped", [False, True])
def test_files_are_mapped_only_on_request(is_mapped):
    graft.compile(scaling(2)).save("model.graft")
    with graft.PassContext(config={"map_files": is_mapped}):
        model = graft.load("model.graft")
    assert (str(Path("model.graft").resolve()) in Path("/proc/self/maps").read_text()) == is_mapped
    np.testing.assert_array_equal(model(X), 2)


def test_only_load_or_its_name_runs_an_artifact(command):
    graft.compile(scaling(2)).save("model.graft")
    content = Path("model.graft").read_bytes()
    Path("model.onnx").write_bytes(content)
    for disguised in ("model.onnx", content):
        for enter in (graft.compile, graft.InferenceSession, graft.extract_tasks):
            with pytest.raises(graft.InvalidInputError, match=r"native code.*graft\.load"):
                enter(disguised)
        np.testing.assert_array_equal(graft.load(disguised)(X), 2)
    np.testing.assert_array_equal(graft.compile("model.graft")(X), 2)
    assert "ends in .graft" in command("bench", "model.onnx", status=4).stderr


def test_a_model_from_memory_is_cached_only_on_request(build, run):
    graft.compile(scaling(2))
    onnx.save(scaling(2), "model.onnx")
    run("sh", "-c", 'cat model.onnx | "$0" compile /dev/stdin -o piped.graft', build / "bin/graft")
    assert not entries()
    with graft.PassContext(config={"cache.from_memory": True}):
        graft.compile(scaling(2))
    assert entries()


def test_the_cache_is_private_whoever_writes_first(command):
    onnx.save(scaling(2), "model.onnx")
    command("compile", "model.onnx", "--target", "opencl", "--no-cache", "-o", "model.graft")
    command("bench", "model.graft", "--runs", 1, "--warmup", 0, umask=0)
    command("compile", "model.onnx", "-o", "model.graft", umask=0)
    assert {path.suffix for path in entries()} == {".bin", ".graft", ".needs"}
    for path in (Path("cache/graft"), *Path("cache/graft").rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def give_away(path):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    os.chown(path, 12345, -1)


@pytest.mark.parametrize(
    "expose", [lambda path: path.chmod(0o666), give_away, lambda path: give_away(path.parent)]
)
def test_an_entry_that_another_user_could_write_is_not_used(expose, command):
    def is_cached():
        return "from the cache" in command("compile", "model.onnx", "-o", "m.graft", "-v").stderr

    onnx.save(scaling(2), "model.onnx")
    assert [is_cached(), is_cached()] == [False, True]
    expose(next(Path("cache/graft").glob("*.graft")))
    assert not is_cached()


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def download(shared):
    """Lay a model out as huggingface_hub does, with the named files in the store of all."""
    save_with_data(scaling(2), "source/model.onnx")
    repository = Path("hub/models--org--name")
    for number, name in enumerate(("model.onnx", "weights.bin")):
        blob = repository / "blobs" / str(number)
        stored = Path(f"hub/blobs/0{number}/hash") if name in shared else blob
        stored.parent.mkdir(parents=True, exist_ok=True)
        (Path("source") / name).rename(stored)
        if stored != blob:
            link(blob, stored)
        link(repository / "snapshots/revision/onnx" / name, blob)
    return repository / "snapshots/revision/onnx/model.onnx"


@pytest.mark.parametrize(
    "shared", [(), ("weights.bin",), ("model.onnx",), ("model.onnx", "weights.bin")]
)
def test_external_data_loads_from_the_hubs_cache(shared):
    np.testing.assert_array_equal(graft.compile(download(shared))(X), 2)


@pytest.mark.parametrize("linked", ["snapshots/revision/onnx/weights.bin", "blobs/1"])
@pytest.mark.parametrize("elsewhere", ["hub/token", "hub/models--other--name/blobs/1", "blobs/1"])
def test_a_link_to_anywhere_else_is_refused(linked, elsewhere):
    model = download(["weights.bin"])
    Path(elsewhere).parent.mkdir(parents=True, exist_ok=True)
    Path(elsewhere).write_bytes(X.tobytes())
    link(Path("hub/models--org--name") / linked, elsewhere)
    with pytest.raises(graft.InvalidInputError, match="leads out"):
        graft.compile(model)


@pytest.mark.parametrize("node", ["y = Mystery(x)", "y = Neg <mystery = 1> (x)"])
def test_a_session_refuses_at_once_whatever_its_path_says(node):
    onnx.save(parse(f"(float[N] x) => (y) {{ {node} }}"), "decides a shape.onnx")
    with pytest.raises(graft.UnsupportedError, match="ystery"):
        graft.InferenceSession("decides a shape.onnx")


def test_a_session_waits_for_the_inputs_that_it_needs():
    session = graft.InferenceSession(parse("(float[N, N] x) => (y) { y = Det(x) }"))
    for size in (2, 3):
        assert session.run(None, {"x": 2 * np.eye(size, dtype="f4")})[0] == 2**size
