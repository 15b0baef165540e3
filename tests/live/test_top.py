"""top as a live command: what its windows hold, and how it ends."""

import fcntl
import json
import os
import pty
import signal
import subprocess
import termios
import time
from pathlib import Path

import pytest

from harness.program import VIRTPROF, wait_for
from harness.terminal import Terminal

SYS_WRITE = "1"  # on x86-64


def start_stalled(host, *arguments, **streams):
    top = host.process([VIRTPROF, "top", "-d", 0.1, *arguments], **streams).process
    syscall = Path(f"/proc/{top.pid}/syscall")
    wait_for(lambda: syscall.read_text().split()[0] == SYS_WRITE, "top to be stuck in a write")
    return top


@pytest.fixture
def full_pipe():
    ours, theirs = os.pipe()
    os.write(theirs, bytes(fcntl.fcntl(theirs, fcntl.F_GETPIPE_SZ)))
    yield theirs
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize(
    "how, stream", [(signal.SIGTERM, "stdout"), (signal.SIGINT, "stderr")], ids=["out", "errors"]
)
def test_a_signal_ends_top_whose_reader_has_stalled(host, full_pipe, how, stream):
    streams = {"stdout": subprocess.DEVNULL, stream: full_pipe}
    top = start_stalled(host, "-b", "--without", "bpf", **streams)  # which gives a warning
    top.send_signal(how)
    assert top.wait(30) == 0


def test_a_signal_ends_top_on_a_terminal_that_is_stopped(host):
    ours, theirs = pty.openpty()
    termios.tcflow(theirs, termios.TCOOFF)
    top = start_stalled(host, stdin=theirs, stdout=theirs, env={"TERM": "xterm"})
    top.terminate()
    assert top.wait(30) == 0
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize("arguments", [["-d", 0.1], ["list"], ["doctor"]], ids=str)
def test_a_signal_ends_other_commands_whose_reader_has_stalled(host, full_pipe, arguments):
    process = host.process([VIRTPROF, *arguments], stdout=full_pipe).process
    syscall = Path(f"/proc/{process.pid}/syscall")
    wait_for(lambda: syscall.read_text().split()[:2] == [SYS_WRITE, "0x1"], "a stuck write")
    process.terminate()
    assert process.wait(30) == -signal.SIGTERM


@pytest.mark.slow
def test_frames_have_a_tenant_only_while_it_lived_and_a_standing_warning_throughout(host, virtprof):
    life = []

    def live_briefly():
        time.sleep(1.2)
        life.append(time.monotonic_ns())
        container = host.container("latecomer", cpus=[host.cpu])
        time.sleep(1.2)
        container.stop()

    recording = host.record("--without", "bpf", seconds=0, during=live_briefly)
    born_ns = life[0] - recording.window()[0]
    lines = virtprof("top", recording.path, "--format", "json").stdout.splitlines()
    frames = [json.loads(line) for line in lines]
    listed = [row for frame in frames for row in frame["rows"] if row["tenant"] == "latecomer"]
    assert listed and all(row["end_ns"] > born_ns for row in listed)
    assert frames[0]["rows"][0]["end_ns"] < born_ns
    assert all("BPF is turned off" in str(frame["warnings"]) for frame in frames)


@pytest.mark.slow
def test_a_live_top_lists_an_incident_and_opens_its_victim(host, tmp_path):
    web = host.container("web", cpus=[host.cpu], limit=0.1)
    with Terminal(tmp_path, "top", "--tenant", "web") as top:
        top.expect(r"FINDING .*\n(.*\n)*.* web .* own-quota")
        top.press("Tab", "t")
        top.expect(rf"^spin +spin +{web.pid} +task ")
