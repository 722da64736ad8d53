"""The ABI only grows, and what was built or stored with revision 1 keeps working."""

import json
import platform
import shutil
from pathlib import Path

import abi_record
import numpy as np
import pytest

FROZEN = Path(__file__).with_name("revision-1")
STORED = FROZEN / "stored"


def test_the_abi_has_at_most_grown(source, build):
    current = abi_record.describe(source / "sdk/include", build / "lib/libgraft.so")
    assert abi_record.breaks(abi_record.read_record(), current) == []


def test_the_record_still_covers_revision_1(build):
    frozen = abi_record.describe(FROZEN / "include", build / "lib/libgraft.so")
    declared = {key: value for key, value in frozen.items() if not key.startswith("export")}
    assert abi_record.breaks(declared, abi_record.read_record()) == []


@pytest.mark.parametrize(
    ("header", "old", "new", "is_growth"),
    [
        ("pass.h", "} graft_pass;", "int32_t more; } graft_pass;", True),
        ("pass.h", "#endif", "typedef struct graft_new { int x; } graft_new;\n#endif", True),
        ("pass.h", "graft_graph* graph);", "graft_graph* renamed);", True),
        ("pass.h", "void* data;", "void* first; void* data;", False),
        ("pass.h", "graft_graph* graph);", "graft_graph* graph, int32_t more);", False),
        ("pass.h", "graft.pass/1", "graft.pass/2", False),
        ("device.h", "} graft_hardware;", "int32_t in_the_padding; } graft_hardware;", False),
        ("base.h", "} graft_bytes;", "uint64_t more; } graft_bytes;", False),
        ("base.h", "GRAFT_CRASH = 9", "GRAFT_CRASH = 19", False),
        ("graph_types.h", "uint32_t graft_node;", "int32_t graft_node;", False),
        ("embed/session.h", "GRAFT_API graft_str graft_version(void);", "", False),
    ],
)
def test_the_record_tells_growth_from_a_break(header, old, new, is_growth, source, build):
    include = shutil.copytree(source / "sdk/include", Path("include").resolve())
    path = include / "graft" / header
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    changed = abi_record.describe(include, build / "lib/libgraft.so")
    assert (abi_record.breaks(abi_record.read_record(), changed) == []) == is_growth


def test_a_lost_export_is_a_break():
    record = abi_record.read_record()
    (lost,) = [key for key in record if key.startswith("export graft_model_run")]
    without = {key: value for key, value in record.items() if key != lost}
    assert abi_record.breaks(record, without) == [f"{lost} is gone"]


def compiler_for(path):
    return ["cc"] if path.suffix == ".c" else ["c++", "-std=c++20"]


@pytest.fixture(scope="module")
def old_plugins(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    for path in FROZEN.glob("plugins/*"):
        flags = ["-shared", "-fPIC", "-fvisibility=hidden", "-I", FROZEN / "include"]
        run(*compiler_for(path), *flags, path, "-o", folder / f"{path.stem}.so")
    return folder


@pytest.mark.parametrize("path", sorted(FROZEN.glob("plugins/*")), ids=lambda path: path.stem)
def test_a_plugin_of_revision_1_works_and_still_compiles(path, old_plugins, checked, run, source):
    model = [] if path.stem in {"op", "search"} else ["--model", STORED / "model.txt"]
    result = checked(old_plugins / f"{path.stem}.so", "--graphs", 3, *model)
    assert result["did_anything"] or path.stem == "instrument"
    run(*compiler_for(path), "-fsyntax-only", "-I", source / "sdk/include", path)


def test_a_program_of_revision_1_works_and_still_compiles(run, source, build):
    library = [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lgraft"]
    for include in (FROZEN / "include", source / "sdk/include"):
        run("c++", "-std=c++20", "-I", include, FROZEN / "program.cpp", *library)
        assert run("./a.out").stdout == "y: 0 2 0 4\n"


@pytest.fixture
def inputs():
    np.save("x.npy", np.linspace(-2, 2, 3 * 8 * 8, dtype="f4").reshape(1, 3, 8, 8))
    return ["x.npy"]


@pytest.mark.parametrize("path", sorted(STORED.glob("*.graft")), ids=lambda path: path.stem)
def test_a_stored_artifact_runs(path, inputs, matches_reference):
    if "x86" in path.stem and platform.machine() != "x86_64":
        pytest.skip("its code is for another processor")
    matches_reference(path, original=STORED / "model.txt", inputs=inputs)


def test_stored_context_and_target_files_apply(inputs, matches_reference):
    flags = ["--plugin-dir", STORED, "--context", STORED / "context.json"]
    report = matches_reference(STORED / "model.txt", *flags, inputs=inputs)
    assert report["target"] == "stored"
    assert {"name": "simplify", "status": "skipped"}.items() <= next(
        entry for entry in report["passes"] if entry["name"] == "simplify"
    ).items()


def test_a_stored_tuning_database_opens_whole_and_applies(old_plugins, command):
    shutil.copy(STORED / "tuning.db", "tuning.db")
    exported = command("db", "export", "tuning.db").stdout.splitlines()
    stored = (STORED / "tuning.jsonl").read_text().splitlines()
    for old, new in zip(stored, exported, strict=True):
        assert json.loads(old).items() <= json.loads(new).items()

    flags = [
        "--plugin",
        old_plugins / "accelerator.so",
        "--target",
        "accelerator,cpu",
        "--db",
        "tuning.db",
    ]
    tasks = json.loads(command("tasks", STORED / "model.txt", *flags, "--json").stdout)
    (product,) = [task for task in tasks if task["backend"] == "accelerator"]
    assert product["knobs"] == {"panel": 8, "burst": True} != product["default"]
