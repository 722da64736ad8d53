"""An installed prefix after it has been moved, and the SDK in other projects."""

import json
import os
import re
from pathlib import Path

import pytest

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(User C CXX)
{get_graft}
graft_add_plugin(relu SOURCES {source}/sdk/examples/c-pass/drop_repeated_relu.c)
add_executable(count count.c)
target_link_libraries(count PRIVATE Graft::graft)
"""

COUNT_OUTPUTS = r"""
#include <stdio.h>
#include "graft/embed.h"
int main(int argc, char** argv) {
  graft_session* session;
  graft_source* source;
  graft_model* model;
  if (graft_session_create(GRAFT_SEARCH_ALL, &session) ||
      graft_source_open_file(session, graft_str_of(argv[argc - 1]), &source) ||
      graft_source_compile(source, NULL, &model) || graft_model_load(model)) return 1;
  printf("%d", (int)graft_model_output_count(model));
}
"""


def programs_under(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


def test_a_moved_prefix_has_every_plugin_and_uses_nothing_of_the_build(prefix, build, run, demo):
    def plugins(root):
        listed = json.loads(run(root / "bin/graft", "plugins", "--json").stdout)
        return {(one["name"], one["status"], Path(one["path"]).relative_to(root)) for one in listed}

    assert plugins(prefix) == plugins(build)
    for program in programs_under(prefix):
        libraries = run("ldd", program).stdout
        assert str(build) not in libraries
        assert "not found" not in libraries
    flags = ["-i", demo / "sample.png", "--labels", demo / "labels.txt", "--no-fallback"]
    ranking = run(prefix / "bin/graft", "run", demo / "shapes.onnx", *flags).stdout
    assert "star" in ranking.splitlines()[0]


def test_the_runtime_alone_runs_an_artifact_without_llvm_or_protobuf(install, command, run, demo):
    runtime = install("--component", "runtime")
    for program in programs_under(runtime):
        libraries = run("ldd", program).stdout
        assert "LLVM" not in libraries
        assert not re.search(r"libprotobuf(-lite)?\.so", libraries)  # libnats links protobuf-c.
    command("compile", demo / "shapes.onnx", "-o", "m.graft")
    flags = ["-i", demo / "sample.png", "--labels", demo / "labels.txt"]
    assert "star" in run(runtime / "bin/graft", "run", "m.graft", *flags).stdout.splitlines()[0]


def test_no_program_looks_for_libraries_in_the_working_folder(build, run):
    for program in programs_under(build / "lib") + programs_under(build / "bin"):
        for paths in re.findall(r"runpath: \[(.*)\]", run("readelf", "-d", program).stdout):
            assert all(paths.split(":")), program


@pytest.mark.skipif(not Path("/etc/debian_version").exists(), reason="it asks dpkg for owners")
def test_a_debian_package_depends_on_the_libraries_that_it_links(build, run):
    only_compiler = "CPACK_COMPONENTS_ALL=compiler"
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", Path.cwd(), "-D", only_compiler)
    (package,) = Path().glob("*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    for owner in ("graft-runtime", "libonnx", "libprotobuf", "libxgboost"):
        assert owner in depends


def test_find_package_builds_a_plugin_and_a_program(prefix, run, source, demo):
    get_graft = "find_package(Graft 0.1 REQUIRED)"
    Path("CMakeLists.txt").write_text(PROJECT.format(get_graft=get_graft, source=source))
    Path("count.c").write_text(COUNT_OUTPUTS)
    run("cmake", "-B", "b", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "b")
    assert "drop-repeated-relu" in run(prefix / "bin/graft", "plugins", "load", "b/relu.so").stdout
    assert run("b/count", demo / "shapes.onnx").stdout == "1"


def test_pkg_config_builds_a_program(prefix, run, demo):
    Path("count.c").write_text(COUNT_OUTPUTS)
    paths = {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    flags = run("pkg-config", "--cflags", "--libs", "graft", env=os.environ | paths).stdout
    run("cc", "count.c", *flags.split())
    assert run("./a.out", demo / "shapes.onnx", env=os.environ | paths).stdout == "1"


def test_fetch_content_configures_and_builds_a_plugin(command, run, source):
    get_graft = """include(FetchContent)
        FetchContent_Declare(Graft GIT_REPOSITORY unused)
        FetchContent_MakeAvailable(Graft)"""
    Path("CMakeLists.txt").write_text(PROJECT.format(get_graft=get_graft, source=source))
    Path("count.c").write_text(COUNT_OUTPUTS)
    run("cmake", "-B", "b", "-G", "Ninja", f"-DFETCHCONTENT_SOURCE_DIR_GRAFT={source}")
    run("cmake", "--build", "b", "--target", "graft-plugin-relu")
    assert "drop-repeated-relu" in command("plugins", "load", "b/relu.so").stdout
