"""Text files are UTF-8, however an editor frames it."""

import json
from pathlib import Path

import numpy as np
import pytest

GRAPH = 'graft 1\n# café\ninput %x: f32[1, 2]\n%y = relu(%x)\noutput "café" = %y\n'
TARGET = {"version": 1, "name": "mine", "description": "café", "backends": ["reference"]}
RUN = ["run", "model.txt", "-i", "x.npy", "--target", "reference"]
# The file, its text, the command that reads it, and what that then prints.
KINDS = {
    "graph": ("model.txt", GRAPH, RUN, "café: f32[1, 2] = [1, 2]"),
    "labels": ("labels.txt", "tea\ncafé\n", [*RUN, "--labels", "labels.txt"], "1  café  2"),
    "context": (
        "context.json",
        '{"version": 1, // café\n"config": {"target": "reference"}}\n',
        ["opt", "model.txt", "--context", "context.json", "--dot"],
        "reference",
    ),
    "target": (
        "more/mine.target.json",
        json.dumps(TARGET, indent=1, ensure_ascii=False),
        ["targets", "--plugin-dir", "more", "--json"],
        '"café"',
    ),
}
MESSAGE = "it is not UTF-8; PowerShell writes UTF-16 by default. Save it as UTF-8"


@pytest.fixture(autouse=True)
def _files(_own_folders):
    Path("model.txt").write_text(GRAPH, "utf-8")
    Path("more").mkdir()
    np.save("x.npy", np.array([[1, 2]], "f4"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_byte_order_mark_and_crlf_change_nothing(command, kind):
    path, text, words, expected = KINDS[kind]
    Path(path).write_text(text, "utf-8-sig", newline="\r\n")
    assert expected in command(*words, encoding="utf-8").stdout


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("kind", KINDS)
def test_another_encoding_is_refused_with_the_remedy(command, kind, encoding):
    path, text, words, _ = KINDS[kind]
    Path(path).write_text(text if encoding == "cp1252" else "\ufeff" + text, encoding)
    if kind == "target":
        assert MESSAGE in command("plugins", "--plugin-dir", "more").stdout
    else:
        assert f"{path}: {MESSAGE}" in command(*words, status=4).stderr
