"""`record` and `serve` go on, whatever becomes of their standard error."""

import fcntl
import os
import signal
import socket
import subprocess
from contextlib import suppress

import pytest
from harness.program import PATIENCE, VIRTPROF, wait_for
from harness.recording import Recording
from harness.server import fetch

pytestmark = pytest.mark.slow


@pytest.fixture(params=["gone", "stalled"])
def bad_pipe(request):
    """The end to write to."""
    reader, writer = os.pipe()
    if request.param == "gone":
        os.close(reader)
    else:
        os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    yield writer
    os.close(writer)
    if request.param == "stalled":
        os.close(reader)


def test_record_outlives_the_reader_of_its_messages(host, bad_pipe):
    path = host.new_path("data")
    recorder = host.process([VIRTPROF, "record", "-d", 0.3, "-o", path], stderr=bad_pipe)
    assert recorder.process.wait(PATIENCE) == 0
    assert Recording(path).duration_ns >= 0.3e9


def test_serve_outlives_the_reader_of_its_messages(host, bad_pipe):
    # A bound socket keeps the port for us, and lets one other listen on it.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        command = [VIRTPROF, "serve", "--listen", address, "--interval", 0.1]
        server = host.process(command, stderr=bad_pipe).process

        def is_counting():
            assert server.poll() is None
            with suppress(OSError):
                return b"\nvirtprof_cpu_seconds_total{" in fetch(f"http://{address}/metrics")[1]

        wait_for(is_counting, "counters")
    server.send_signal(signal.SIGTERM)
    assert server.wait(PATIENCE) == 0


def test_no_file_takes_the_place_of_a_closed_standard_descriptor(host):
    path, seen = host.new_path("data"), host.new_path("txt")
    look = f"readlink /proc/$PPID/fd/[012] > {seen}"
    closed = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
    recorder = host.process([*closed, VIRTPROF, "record", "-o", path, "--", "sh", "-c", look])
    assert recorder.process.wait(PATIENCE) == 0
    assert seen.read_text().split() == ["/dev/null"] * 3
    assert Recording(path).duration_ns > 0


@pytest.mark.parametrize("bad_pipe", ["gone"], indirect=True)
def test_a_recorded_command_and_a_report_still_end_with_their_reader(host, bad_pipe):
    path = host.new_path("data")
    command = [VIRTPROF, "record", "-o", path, "--", "yes"]
    options = {"stdout": bad_pipe, "stderr": subprocess.PIPE, "timeout": PATIENCE}
    assert (
        f"ended by signal {signal.SIGPIPE:d}" in subprocess.run(command, **options).stderr.decode()
    )
    report = subprocess.run([VIRTPROF, "report", path, "--format", "json"], **options)
    assert (report.returncode, report.stderr) == (-signal.SIGPIPE, b"")
