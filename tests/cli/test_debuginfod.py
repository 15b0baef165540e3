"""--debuginfod, against a server of our own on loopback."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness import programs
from harness.placed_samples import names_at, symbols, trace_of
from harness.program import VIRTPROF
from harness.programs import compile_to, tool
from harness.recording import Recording
from harness.traces import imported


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.asked = {}, []

    def offer(self, program, kind, file):
        self.files[f"/buildid/{programs.build_id(program)}/{kind}"] = file.read_bytes()


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


class App:
    def __init__(self, path, function="secret"):
        source = f"void {function}(void) {{}} void _start(void) {{}}"
        self.path = compile_to(path, source, "-nostdlib", "-static")
        self.address = symbols(path)[function].start
        self.debug = programs.split_debug_file(path).rename(path.with_name(f"{function}.kept"))

    def name(self, *options):
        return names_at(self.path.parent, self.path, [self.address], *options)[self.address]


@pytest.fixture
def app(tmp_path, server):
    app = App(tmp_path / "app")
    server.offer(app.path, "debuginfo", app.debug)
    return app


def test_a_debug_file_is_fetched_once(server, app):
    for _ in range(2):
        assert app.name("--debuginfod", server.url) == ["secret"]
    assert server.asked == list(server.files)


def test_the_environment_never_makes_it_fetch(server, app, monkeypatch, tmp_path):
    monkeypatch.setenv("DEBUGINFOD_URLS", server.url)
    assert app.name() == []
    assert app.name("--debuginfod", f"file://{tmp_path}/nothing") == []
    assert server.asked == []


def test_the_library_is_not_loaded_at_the_start():
    libraries = tool("ldd", VIRTPROF)
    assert "libelf" in libraries and "libdebuginfod" not in libraries


def test_another_programs_file_gives_no_name(server, app, tmp_path):
    server.offer(app.path, "debuginfo", App(tmp_path / "other", "wrong").debug)
    assert app.name("--debuginfod", server.url) == []
    assert server.asked


def test_symbolize_fetches_a_program_that_is_not_here(virtprof, server, app, tmp_path):
    server.offer(app.path, "executable", app.path)
    recording = imported(tmp_path, trace_of(app.path, [app.address], path="/elsewhere/app"))
    virtprof("symbolize", recording.path, "--debuginfod", server.url)
    assert Recording(recording.path).row("functions")["function"] == "secret"


def test_a_file_that_the_server_lacks_is_no_fault(server, app, tmp_path):
    server.files = {}
    recording = imported(tmp_path, trace_of(app.path, [app.address]), "--debuginfod", server.url)
    assert server.asked and "not fetched" not in recording.stderr


def test_a_server_that_is_down_is_warned_of(app, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        recording = imported(tmp_path, trace_of(app.path, [app.address]), "--debuginfod", url)
    assert recording.stderr.count(f"not fetched from {url}: Connection refused") == 1


def test_what_is_no_url_is_refused(virtprof):
    assert "not a server's URL" in virtprof("symbolize", "--debuginfod", "yes", status=2).stderr
