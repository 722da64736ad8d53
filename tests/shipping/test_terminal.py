"""The picture of a graph, and progress on a terminal."""

import json
import os
import pty
import subprocess
from pathlib import Path

MIXED = r"""graft 1
input %x: f32[1, 4, 2, 2]
%r = relu(%x) from "a \"b\" \\N &amp;"
%s = sort(%r) {axis = 0}
%y = neg(%s)
output y = %y
"""


def test_the_picture_has_a_colour_for_each_backend(command, run):
    Path("m.txt").write_text(MIXED)
    flags = ["--target", "clml,cpu", "--config", "clml.islands=true"]
    source = command("opt", "m.txt", "--dot", *flags).stdout
    picture = json.loads(run("dot", "-Tjson", input=source).stdout)
    lines = [[op["text"] for op in node["_ldraw_"] if "text" in op] for node in picture["objects"]]
    colors = {
        text[0]: node.get("fillcolor") for text, node in zip(lines, picture["objects"], strict=True)
    }
    assert colors["sort"] == colors["neg"] == colors["cpu"] != colors["clml"] == colors["relu"]
    assert ["relu", r'a "b" \N &amp;'] in lines
    assert ["cpu", "2 nodes"] in lines
    assert len(picture["edges"]) == 4


def test_a_terminal_shows_the_stage_of_a_long_compile_and_then_nothing(build, run, source, demo):
    # This pass waits for its input to end, so the compile takes as long as the test likes.
    Path("wait.c").write_text(r"""
        #include <stdio.h>
        #include "graft/pass.h"
        GRAFT_MANIFEST("{\"name\": \"wait\", \"provides\": [{\"kind\": \"pass\"}]}");
        static graft_code wait(void* data, const graft_call* call, graft_graph* graph) {
          getchar();
          return GRAFT_OK;
        }
        const void* graft_plugin_entry(graft_str interface_name, graft_str name) {
          static const graft_pass table = {.size = sizeof table, .run = wait};
          return &table;
        }""")
    run("cc", "-shared", "-fPIC", "-I", source / "sdk/include", "wait.c", "-o", "wait.so")
    screen, terminal = pty.openpty()
    words = [build / "bin/graft", "compile", demo / "shapes.onnx", "-o", "m.graft"]
    with subprocess.Popen(
        [*words, "--plugin", "wait.so"],
        stdin=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        shown = b""
        while b" s: running the pass 'wait'" not in shown:
            shown += os.read(screen, 1000)
    os.write(terminal, b"end")
    while not shown.endswith(b"end"):
        shown += os.read(screen, 1000)
    assert process.returncode == 0
    assert shown.endswith(b"\r\x1b[Kend")
    assert b"\n" not in shown
