import json
import logging
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import graft

PRODUCT = b"graft 1\ninput %x: f32[32, 32]\n%y = matmul(%x, %x)\noutput y = %y\n"


class Recorder(graft.Instrument):
    def __init__(self, name="", calls=None):
        self.name = name
        self.calls = [] if calls is None else calls
        self.ops = {}

    def enter(self):
        self.calls.append(f"enter {self.name}")

    def exit(self):
        self.calls.append(f"exit {self.name}")

    def after_pass(self, event):
        self.ops[event.name] = event.ops()
        self.last_event = event


def test_contexts_nest_on_the_hosts_stack_of_one_thread():
    elsewhere = []
    with graft.PassContext(1, disabled_passes=["simplify"], config={"threads": 3}):
        with graft.PassContext(disabled_passes="fold-batch-norm"):
            current = graft.PassContext.current()
        other = threading.Thread(target=lambda: elsewhere.append(graft.PassContext.is_default()))
        other.start()
        other.join()
        assert not graft.PassContext.is_default()
    assert (current["opt_level"], current["config"]) == (1, {"threads": 3})
    assert set(current["disabled_passes"]) == {"simplify", "fold-batch-norm"}
    assert elsewhere == [True]
    assert graft.PassContext.is_default()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"disabled_passes": ["fold-bach-norm"]}, "did you mean 'fold-batch-norm'"),
        ({"config": {"threads": "two"}}, "threads"),
        ({"opt_level": 4}, "level"),
        ({"instruments": [Recorder]}, "neither a name nor an object"),
    ],
)
def test_a_wrong_setting_is_refused_and_pushes_nothing(settings, cause):
    with pytest.raises(graft.UsageError, match=cause), graft.PassContext(**settings):
        pass
    assert graft.PassContext.is_default()


def test_an_instrument_sees_each_pass_and_its_graph(demo):
    recorder = Recorder()
    with graft.PassContext(instruments=[recorder]):
        graft.compile(demo / "shapes.onnx", target="reference")
    assert next(iter(recorder.ops.values()))["batch_norm"] > 0
    assert recorder.ops["fold-batch-norm"]["batch_norm"] == 0
    with pytest.raises(graft.UsageError, match="only during the hook"):
        recorder.last_event.text()


def test_any_object_can_veto_a_pass(demo):
    class Veto:
        def should_run(self, event):
            return event.name != "fold-batch-norm"

    recorder = Recorder()
    with graft.PassContext(instruments=[Veto(), recorder]):
        graft.compile(demo / "shapes.onnx", target="reference")
    assert "fold-batch-norm" not in recorder.ops
    assert "simplify" in recorder.ops


def test_instruments_enter_in_order_and_exit_in_reverse_whatever_fails(capsys):
    calls = []
    a, b, c = (Recorder(name, calls) for name in "abc")
    with (
        pytest.raises(graft.InvalidInputError),
        graft.PassContext(instruments=[a, "timing", b]),
        graft.PassContext(instruments=[c]),
    ):
        graft.compile(b"no model")
    assert calls == ["enter a", "enter b", "enter c", "exit c", "exit b", "exit a"]
    assert "timing: no pass ran" in capsys.readouterr().err


class Raiser:
    def __init__(self, error):
        self.error = error
        self.count = 0

    def before_pass(self, event):
        self.count += 1
        raise self.error


def test_an_instrument_that_raises_falls_under_the_error_policy(caplog):
    raiser, recorder = Raiser(KeyError("lost")), Recorder()
    with graft.PassContext(instruments=[raiser, recorder]):
        graft.compile(PRODUCT)
    assert raiser.count == 1 < len(recorder.ops)
    assert "KeyError: 'lost'" in caplog.text

    strict = graft.PassContext(
        instruments=[raiser], config={"error.limit": 1, "error.on_limit": "abort"}
    )
    with strict, pytest.raises(graft.Error, match="lost"):
        graft.compile(PRODUCT)


def test_ctrl_c_in_an_instrument_ends_the_compile():
    raiser = Raiser(KeyboardInterrupt())
    with graft.PassContext(instruments=[raiser]), pytest.raises(KeyboardInterrupt):
        graft.compile(PRODUCT)
    assert raiser.count == 1


def test_the_cache_still_serves_once_an_instrument_has_been_used(caplog):
    Path("model.txt").write_bytes(PRODUCT)
    graft.compile("model.txt")
    with graft.PassContext(instruments=[Recorder() for _ in range(9)]):
        pass
    with caplog.at_level(logging.DEBUG, "graft"):
        graft.compile("model.txt")
    assert "comes from the cache" in caplog.text


def test_extracting_and_tuning_run_under_the_callers_context(caplog):
    extracting, tuning, progress = Recorder(), Recorder(), []
    with graft.PassContext(disabled_passes=["simplify"]):
        with graft.PassContext(instruments=[extracting]):
            (task,) = graft.extract_tasks(PRODUCT, threads=1)
        with graft.PassContext(instruments=[tuning]):
            summary = graft.tune(PRODUCT, "t.db", threads=1, trials=2, on_progress=progress.append)
    assert extracting.ops.keys() == tuning.ops.keys() != set()
    assert "simplify" not in tuning.ops
    assert (summary["trials"], summary["tasks"][0]["task"]) == (2, task["task"])
    assert progress[-1].trials == 2

    with caplog.at_level(logging.INFO, "graft"):
        model = graft.compile(PRODUCT, database="t.db", threads=1)
    assert "t.db" in caplog.text
    assert (model(np.ones((32, 32), "f4")) == 32).all()


def test_a_distribution_supplies_plugins_to_the_package_and_its_command(run, source):
    Path("mine/plugins").mkdir(parents=True)
    example = source / "sdk/examples/c-pass/drop_repeated_relu.c"
    run("cc", "-shared", "-fPIC", "-I", source / "sdk/include", example, "-o", "mine/plugins/r.so")
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("mine-1.dist-info/entry_points.txt").write_text(
        "[graft.plugins]\nmine = mine.plugins\nbroken = not_installed\n"
    )
    environment = os.environ | {"PYTHONPATH": f"{Path.cwd()}:{graft.prefix().parent}"}
    listing = "import graft, json; print(json.dumps(graft.plugins()))"
    for words in (["-c", listing], ["-m", "graft", "plugins", "--json"]):
        done = run(sys.executable, *words, env=environment)
        statuses = {plugin["name"]: plugin["status"] for plugin in json.loads(done.stdout)}
        assert statuses["drop-repeated-relu"] == statuses["onnx"] == "ok"
        assert "the entry point 'broken' is skipped" in done.stderr
