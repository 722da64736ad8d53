"""Tuning databases that are held or damaged, and servers that are not to be trusted."""

import contextlib
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

PRODUCT = """graft 1
    input %a: f32[16, 16]
    input %b: f32[16, 16]
    %y = matmul(%a, %b)
    output y = %y"""
TUNE = ["tune", "model.txt", "--db", "tuning.db", "--threads", "1", "--trials"]
USERS_OF_THE_DATABASE = {
    "tune": [*TUNE, "1"],
    "compile": ["compile", "model.txt", "--db", "tuning.db", "-o", "m.graft"],
    "tasks": ["tasks", "model.txt", "--db", "tuning.db"],
    "export": ["db", "export", "tuning.db"],
    "merge from": ["db", "merge", "new.db", "tuning.db"],
    "merge into": ["db", "merge", "tuning.db", "sound.db"],
}
PATIENCE = 30  # Only a failing test waits that long, which is half of the wait for a database.
LOGIN = ["--credentials", "login"]
USERS = ["--user", "lab", "--pass", "secret"]


@pytest.fixture(autouse=True)
def _files(_own_folders, source):
    Path("model.txt").write_text(PRODUCT)
    Path("login").write_text("lab:secret\n")
    for name in ["tuning.db", "sound.db"]:
        shutil.copyfile(source / "tests/compatibility/revision-1/stored/tuning.db", name)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Background(subprocess.Popen):
    def __init__(self, words, log):
        self.log = Path(log)
        with self.log.open("w") as file:
            super().__init__(words, stdout=file, stderr=file)

    def wait_for(self, pattern):
        return eventually(lambda: re.search(pattern, self.log.read_text()))

    def holds(self, name):
        with contextlib.suppress(FileNotFoundError):
            return any(
                link.readlink().name == name for link in Path(f"/proc/{self.pid}/fd").iterdir()
            )

    def stop(self):
        self.kill()
        self.wait()


@pytest.fixture
def start():
    processes = []

    def start(*words):
        processes.append(Background(words, f"log{len(processes)}"))
        return processes[-1]

    yield start
    for process in processes:
        process.stop()


@pytest.mark.parametrize(
    ("user", "lock"),
    [(user, "BEGIN EXCLUSIVE") for user in USERS_OF_THE_DATABASE] + [("tune", "BEGIN")],
)
def test_an_interrupt_ends_the_wait_for_a_database(build, start, user, lock):
    with contextlib.closing(sqlite3.connect("tuning.db", isolation_level=None)) as holder:
        holder.execute(lock)
        holder.execute("SELECT * FROM trials").fetchall()
        process = start(build / "bin/graft", *USERS_OF_THE_DATABASE[user])
        # A reader only keeps a tuner from committing.
        eventually(lambda: process.holds("tuning.db-journal" if lock == "BEGIN" else "tuning.db"))
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == -signal.SIGINT
    assert "interrupted" in process.log.read_text()
    assert Path("tuning.db").read_bytes() == Path("sound.db").read_bytes()


@pytest.mark.parametrize("missing", [1, 3000])
@pytest.mark.parametrize("user", USERS_OF_THE_DATABASE)
def test_a_database_cut_inside_its_last_page_is_refused(command, user, missing):
    damaged = Path("tuning.db").read_bytes()[:-missing]
    Path("tuning.db").write_bytes(damaged)
    done = command(*USERS_OF_THE_DATABASE[user], status=4)
    assert "tuning.db: the tuning database is damaged" in done.stderr
    assert Path("tuning.db").read_bytes() == damaged
    assert not Path("new.db").exists()


def test_a_database_whose_last_page_ends_in_zeros_is_refused(command):
    Path("tuning.db").write_bytes(Path("sound.db").read_bytes()[:-3000] + bytes(3000))
    assert "damaged" in command("db", "export", "tuning.db", status=4).stderr


@pytest.fixture
def serve(start):
    """Start a server on the loopback, and return it with its port."""

    def serve(*flags, port=-1):
        program = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
        place = ["--addr", "127.0.0.1", "--port", str(port)]
        server = start(program, *place, "--jetstream", "--store_dir", "store", *flags)
        server.wait_for("Server is ready")
        return server, int(server.wait_for(r"client connections on 127.0.0.1:(\d+)")[1])

    return serve


@pytest.mark.parametrize(
    ("words", "greeting"), [(["worker"], "serving the queue"), ([*TUNE, "1"], "waiting for a")]
)
def test_a_server_that_comes_back_open_is_refused(build, start, serve, words, greeting):
    server, port = serve(*USERS)
    client = start(build / "bin/graft", *words, "--server", f"nats://localhost:{port}", *LOGIN)
    client.wait_for(greeting)
    server.stop()
    serve(port=port)
    assert client.wait(PATIENCE) == 2
    assert "lets clients in without credentials" in client.log.read_text()


def test_a_tuner_at_work_refuses_a_server_that_comes_back_open(build, start, serve):
    server, port = serve(*USERS)
    link = ["--server", f"nats://127.0.0.1:{port}", *LOGIN]
    worker = start(build / "bin/graft", "worker", "-v", *link)
    tuner = start(build / "bin/graft", *TUNE, "1000", *link)
    worker.wait_for("measuring job 2")
    server.stop()
    serve(port=port)
    assert tuner.wait(2 * PATIENCE) != 0
    assert "lets clients in without credentials" in tuner.log.read_text()


def test_a_worker_goes_on_with_a_server_that_comes_back_guarded(build, command, start, serve):
    server, port = serve(*USERS)
    link = ["--server", f"nats://127.0.0.1:{port}", *LOGIN]
    worker = start(build / "bin/graft", "worker", "-v", *link)
    worker.wait_for("serving the queue")
    server.stop()
    serve(*USERS, port=port)
    assert "errors: none" in command(*TUNE, "1", *link).stdout
    assert "measuring job" in worker.log.read_text()


def test_the_scheme_asks_for_tls_in_any_case(command, serve):
    _, port = serve(*USERS)
    words = ["worker", "--server", f"TLS://127.0.0.1:{port}", *LOGIN]
    assert "secure connection" in command(*words, status=1, timeout=PATIENCE).stderr.lower()


@pytest.fixture
def listener(run):
    """A socket at an address of this machine that is not the loopback."""
    addresses = [word for word in run("hostname", "-I").stdout.split() if "." in word]
    if not addresses:
        pytest.skip("this machine has only the loopback")
    with socket.create_server((addresses[0], 0)) as listener:
        listener.setblocking(False)
        yield listener


@pytest.mark.parametrize("words", [["worker"], [*TUNE, "1"]])
@pytest.mark.parametrize("scheme", ["nats://", "NATS://", "", "nats://localhost:1@"])
def test_off_the_loopback_nothing_is_sent_without_tls(command, listener, scheme, words):
    host, port = listener.getsockname()
    done = command(*words, "--server", f"{scheme}{host}:{port}", *LOGIN, status=2)
    assert "needs TLS" in done.stderr
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_a_setting_allows_plain_text(build, start, listener):
    host, port = listener.getsockname()
    link = ["--server", f"nats://{host}:{port}", "--config", "nats.allow_plaintext=true"]
    start(build / "bin/graft", "worker", *link, *LOGIN)
    listener.settimeout(PATIENCE)
    connection, (peer, _) = listener.accept()
    connection.close()
    assert peer == host


@pytest.mark.parametrize("second", ["nats://127.0.0.1:{}", "nats://lab:secret@127.0.0.1:{}"])
def test_a_list_of_servers_is_refused(command, serve, second):
    _, port = serve(*USERS)
    servers = f"tls://lab:secret@127.0.0.1:{port},{second.format(port)}"
    message = command("worker", "--server", servers, status=2).stderr
    assert "one URL" in message
    assert "secret" not in message


@pytest.mark.parametrize("flags", [["--server", "{}"], ["--config=nats.server={}"]])
def test_a_password_in_the_url_shows_nowhere(build, start, serve, flags):
    _, port = serve(*USERS)
    link = [flag.format(f"nats://lab:secret@127.0.0.1:{port}") for flag in flags]
    worker = start(build / "bin/graft", "worker", "-vv", *link)
    worker.wait_for("serving the queue")
    assert "secret" not in Path(f"/proc/{worker.pid}/cmdline").read_text()
    tuner = start(build / "bin/graft", *TUNE, "1", "--runner=nats", "-vv", "--report=r", *link)
    assert tuner.wait(PATIENCE) == 0
    for path in [worker.log, tuner.log, Path("tuning.db"), Path("r")]:
        assert b"secret" not in path.read_bytes()
