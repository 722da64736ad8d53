"""What a plugin's mistakes and rebuilds cannot do to results."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIBBLE = "*(float*)constant.data.data = 100"


@pytest.fixture
def result(command):
    """Run 5 * 3 with the plugin, and return the answer and what was said."""
    Path("model.txt").write_text(
        "graft 1 input %x: f32[1] const %w: f32[1] = [3] %y = mul(%x, %w) output y = %y"
    )
    np.save("x.npy", np.float32([5]))

    def result(*flags):
        words = ["-i", "x.npy", "--output-dir", "out", "--plugin-dir", "plugins", "-v", *flags]
        said = command("run", "model.txt", *words).stderr
        return np.load("out/output_0.npy")[0], said

    return result


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_a_process_that_holds_an_old_plugin_does_not_poison_the_cache(flags, build_pass, result):
    script = """import graft, os
graft.add_plugin("plugins")
graft.compile(b"graft 1 input %x: f32[1] output x = %x")
os.replace("fixed.so", "plugins/meddler.so")
os.mkdir("more")
graft.add_plugin("more")
graft.compile("model.txt")"""
    build_pass('change_op(api, graph, node, "add")', *flags).replace("fixed.so")
    build_pass('change_op(api, graph, node, "sub")', *flags)
    subprocess.run([sys.executable, "-c", script], check=True)
    assert result()[0] == 8
    assert "from the cache" in result()[1]


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_the_libraries_that_a_plugin_links_are_in_the_key(flags, build_pass, result, run):
    def build_library(name, text, *more):
        run("cc", "-shared", "-fPIC", *flags, "-xc", "-", *more, "-o", "new.so", input=text)
        Path("new.so").replace(f"lib{name}.so")

    here = ["-L.", f"-Wl,-rpath,{Path.cwd()}"]
    build_library("inner", 'char op[] = "sub";')
    build_library(
        "outer", "extern char op[]; const char* linked_op() { return op; }", *here, "-linner"
    )
    build_pass("change_op(api, graph, node, linked_op())", *here, "-louter")
    assert result()[0] == 2
    build_library("inner", 'char op[] = "add";')
    assert result()[0] == 8


@pytest.mark.parametrize("flags", [[], ["--verify"], ["--isolate"]])
@pytest.mark.parametrize("ending", ["", "; return GRAFT_INTERNAL"])
def test_a_write_into_a_constant_is_undone_and_blamed(flags, ending, build_pass, result):
    build_pass(SCRIBBLE + ending)
    answer, said = result(*flags)
    assert answer == 15
    assert "the pass 'meddler' failed" in said


def test_the_checker_sees_a_write_into_a_constant(build_pass, result, checked):
    found = checked(build_pass(SCRIBBLE), "--graphs", 1, "--model", "model.txt", status=1)
    assert any("wrote into a constant" in finding["message"] for finding in found["findings"])
