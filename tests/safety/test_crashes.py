"""Plugins that take the command's process with them."""

import json
from pathlib import Path

import pytest

PLUGIN = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "graft/pass.h"

GRAFT_MANIFEST("{\"name\": \"wrecker\", \"provides\": [{\"kind\": \"pass\"}],"
               " \"config\": [{\"key\": \"wrecker.on\", \"default\": true}]}");

static int is(const char* variable, const char* value) {
  return getenv(variable) && strcmp(getenv(variable), value) == 0;
}

static int descend(volatile char* above) {
  volatile char frame[512] = {*above};
  return descend(frame) + frame[1];
}

static void* wreck(void* nothing) {
  if (is("HOW", "fault")) *(volatile int*)nothing = 1;
  if (is("HOW", "jump")) ((void (*)(void))nothing)();
  if (is("HOW", "overflow")) descend("");
  if (is("HOW", "abort")) abort();
  if (is("HOW", "exit")) exit(0);
  if (is("HOW", "_exit")) _exit(0);
  if (is("HOW", "quick_exit")) quick_exit(0);
  if (is("HOW", "hang")) sleep(20);
  return NULL;
}

__attribute__((constructor)) static void on_load(void) {
  fclose(fopen("loaded", "w"));
  if (is("WHERE", "load")) wreck(NULL);
}

static graft_code run(void* data, const graft_call* call, graft_graph* graph) {
  pthread_t thread;
  if (is("WHERE", "call")) wreck(NULL);
  if (is("WHERE", "thread") && !pthread_create(&thread, NULL, wreck, NULL))
    pthread_join(thread, NULL);
  return GRAFT_OK;
}

const void* graft_plugin_entry(graft_str interface_name, graft_str name) {
  static const graft_pass pass = {.size = sizeof pass, .run = run};
  return &pass;
}
"""


@pytest.fixture(scope="module")
def plugin(run, source, tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "faulty.so"
    flags = ["-shared", "-fPIC", "-pthread", "-I", source / "sdk/include"]
    run("cc", *flags, "-xc", "-", "-o", path, input=PLUGIN)
    return path


@pytest.fixture
def compile_with(command, plugin, monkeypatch):
    def compile_with(where, how, *flags, **options):
        monkeypatch.setenv("WHERE", where)
        monkeypatch.setenv("HOW", how)
        Path("model.txt").write_text("graft 1\ninput %x: f32[2]\n%y = relu(%x)\noutput y = %y\n")
        words = ["compile", "model.txt", "-o", "m.graft", "--target", "reference"]
        return command(*words, "--plugin", plugin, *flags, **options).stderr

    return compile_with


WAYS = ["fault", "overflow", "abort", "exit", "_exit", "quick_exit"]


@pytest.mark.parametrize(
    ("where", "how"),
    [(where, how) for where in ["load", "call", "thread"] for how in WAYS] + [("call", "jump")],
)
def test_a_plugin_that_ends_the_process_is_named(compile_with, plugin, where, how):
    message = compile_with(where, how, status=1)
    assert str(plugin) in message
    assert where == "thread" or "'wrecker'" in message
    assert ("ended the process" if "exit" in how else "crashed") in message
    assert not Path("m.graft").exists()


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (b'{"version": 1, "config": {"isolate": true},}', 4),
        ('{"version": 1, "config": {"isolate": true}}'.encode("utf-16"), 4),
        (b'{"version": 1, "config": {"isolate": true, "isolate": false}}', 4),
        (b'{"version": 1, "isolate": true}', 4),
        (b'{"version": 1, "required_passes": ["wrecker"], "config": ["isolate"]}', 4),
        (b'{"version": 1, "config": {"wrecker.on": true, "isolate": "true"}}', 2),
        (b'{"version": 1, "config": {"wrecker.on": true, "isolated": true}}', 2),
    ],
)
def test_a_faulty_context_fails_before_a_plugin_loads(compile_with, text, status):
    Path("context.json").write_bytes(text)
    assert "context.json" in compile_with("", "", "--context", "context.json", status=status)
    assert not Path("loaded").exists()


def test_a_context_may_name_what_the_plugin_brings_and_come_from_a_pipe(compile_with):
    config = {"wrecker.on": False, "isolate": True}
    text = json.dumps({"version": 1, "required_passes": ["wrecker"], "config": config})
    message = compile_with("call", "abort", "--context", "/dev/stdin", input=text, status=1)
    assert "the pass 'wrecker' failed: its process was killed" in message


def test_the_time_limit_of_a_context_holds_while_a_plugin_loads(compile_with):
    config = {"isolate": True, "isolate.seconds": 1}
    Path("context.json").write_text(json.dumps({"version": 1, "config": config}))
    message = compile_with("load", "hang", "--context", "context.json", status=1)
    assert "cannot use the plugin" in message
    assert "more than 1 s" in message
