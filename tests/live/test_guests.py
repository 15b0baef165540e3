"""Reaching into guests, with real sshfs and real vCPUs but stand-ins for the guests' insides."""

import os
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

from harness.guest import (
    TEXT,
    NamespaceGuest,
    boot_id,
    descendants,
    descendants_named,
    frames,
    is_running,
    make_root,
    stage_samples,
)
from harness.guest_files import stage_sampled_files
from harness.program import PATIENCE, WORKLOADS, wait_for
from harness.recording import Recording

LOGIN = ["--guest-ssh", "web=root@web.invalid"]


def need_fuse():
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("this machine has no /dev/fuse")


@pytest.fixture
def guest(host):
    need_fuse()
    return NamespaceGuest(host)


def test_a_program_and_its_library_are_named_over_sshfs(virtprof, host, guest):
    path = stage_samples(
        host.new_path("data"), {"web": [guest.in_program, guest.in_library]}, time.time_ns()
    )
    virtprof("symbolize", path, *LOGIN, prefix=guest.prefix)
    assert frames(path, "web") == {
        guest.in_program: ("split", "in_program", 1),
        guest.in_library: ("libsplit.so", "in_library", 1),
    }


@pytest.mark.usefixtures("guest")
def test_a_replaced_program_is_named_from_the_code_that_runs(virtprof, host, tmp_path):
    for name in "split", "libsplit.so":
        shutil.copy(WORKLOADS / name, tmp_path)
    guest = NamespaceGuest(host, tmp_path / "split")
    (tmp_path / "split").unlink()
    shutil.copy(WORKLOADS / "spin", tmp_path / "split")
    path = stage_samples(host.new_path("data"), {"web": [guest.in_program]})
    virtprof("symbolize", path, *LOGIN, prefix=guest.prefix)
    assert frames(path, "web")[guest.in_program][1] == "in_program"


def test_a_failed_login_gives_one_warning_and_a_whole_recording(host, guest):
    guest.set_ssh("echo 'ssh: connect to host web.invalid port 22: No route to host' >&2; exit 255")
    host.vm("web", mode="idle")
    recording = host.record(*LOGIN, seconds=1, prefix=guest.prefix)
    [warning] = [text for text in recording.warnings if text.startswith("web: cannot")]
    assert "No route to host" in warning
    assert recording.row("vcpus", tenant="web")


def await_mount(recorder):
    """Gives all the children, once a guest's root is being read."""

    def has_reader():
        try:
            return descendants_named(recorder.pid, "sshfs") and any(
                "kallsyms" in os.listdir(f"/proc/{pid}/fd/1/proc")
                for pid in descendants(recorder.pid)
                if os.path.isdir(f"/proc/{pid}/fd/1/proc")
            )
        except OSError:
            return False

    wait_for(has_reader, "the mount")
    return descendants(recorder.pid)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_no_mount_is_seen_and_no_child_is_left(host, guest, ending):
    host.vm("web", mode="idle")
    recorder = host.start_recording(*LOGIN, prefix=guest.prefix)
    children = await_mount(recorder)
    assert "guest:/" not in Path("/proc/self/mounts").read_text()
    [sshfs] = descendants_named(recorder.pid, "sshfs")
    assert Path(f"/proc/{sshfs}").stat().st_uid == 65534
    recorder.process.send_signal(ending)
    recorder.process.wait(PATIENCE)
    wait_for(lambda: not any(map(is_running, children)), "the children to end")


@pytest.mark.slow
def test_with_no_helper_the_figures_come_through_the_root(host, guest):
    """A row takes two readings, and the second opens no file."""
    log = host.new_path("log")
    server = "/usr/lib/openssh/sftp-server -e -l INFO"
    guest.set_ssh(f"exec nsenter -t {guest.pid} --pid --mount {server} 2>>{log}")
    host.vm("web", mode="idle")
    recorder = host.start_recording(*LOGIN, prefix=guest.prefix)
    loads = []

    def is_heard():
        loads.append(float(Path("/proc/loadavg").read_text().split()[0]))
        return Recording(recorder.path).rows("guests")

    wait_for(is_heard, "a reading", pause=0.2)
    row = recorder.stop().row("guests", tenant="web")
    is_heard()
    assert min(loads) - 0.5 <= row["load1"] <= max(loads) + 0.5
    assert row["span_ns"] > 0 and row["guest_steal_ns"] is not None
    assert log.read_text().count('open "/proc/stat"') == 1


@pytest.mark.slow
def test_a_guest_that_stops_answering_is_given_up(host, guest):
    host.vm("web")
    recorder = host.start_recording(*LOGIN, prefix=guest.prefix)
    children = await_mount(recorder)
    [server] = descendants_named(recorder.pid, "sftp-server")
    os.kill(server, signal.SIGSTOP)
    start = time.monotonic()
    time.sleep(2)
    recording = recorder.stop()
    assert time.monotonic() - start < 60
    [warning] = [text for text in recording.warnings if text.startswith("web: no answer")]
    assert "paused" in warning
    wait_for(lambda: not any(map(is_running, children)), "the children to end")


@pytest.fixture
def mounted(host, tmp_path):
    """An sshfs of tmp_path/root, long in forgetting. Gives its SFTP server's PID, and the option."""
    need_fuse()
    make_root(tmp_path / "root", {"bin/spin": WORKLOADS / "spin"})
    mount, ssh = host.new_path("mnt"), host.new_path("sh")
    mount.mkdir()
    ssh.write_text(f"#!/bin/sh\necho $$ >{ssh}.pid; exec /usr/lib/openssh/sftp-server\n")
    ssh.chmod(0o755)
    options = f"-ossh_command={ssh},direct_io,attr_timeout=600,entry_timeout=600,dcache_timeout=600"
    sshfs = host.process(
        ["unshare", "--mount", "sshfs", "-f", options, f"web.invalid:{tmp_path}/root", mount]
    )
    root = Path(f"/proc/{sshfs.pid}/root{mount}")
    wait_for((root / "bin/spin").exists, "the mount")
    return int(Path(f"{ssh}.pid").read_text()), f"--guest-root=web={root}"


def test_what_a_mount_remembers_of_a_replaced_file_is_not_believed(virtprof, tmp_path, mounted):
    _, option = mounted
    program = tmp_path / "root/bin/spin"
    size, mtime_s = program.stat().st_size, int(program.stat().st_mtime)
    os.utime(program, (0, mtime_s + 1))
    stage_sampled_files(tmp_path / "old.data", (size, mtime_s))
    stage_sampled_files(tmp_path / "new.data", (size, mtime_s + 1))
    for name, function in ("old.data", None), ("new.data", "hot_beta"):
        virtprof("symbolize", tmp_path / name, option)
        assert frames(tmp_path / name, "web") == {10: ("spin", function, 0)}


@pytest.mark.slow
def test_a_mount_that_takes_a_request_and_never_answers_is_left_behind(virtprof, host, mounted):
    """Not even SIGKILL ends the wait for such a request."""
    server, option = mounted
    path = stage_samples(host.new_path("data"), {"web": [TEXT]})
    os.kill(server, signal.SIGSTOP)
    try:
        assert "web: no answer for 20 s" in virtprof("symbolize", path, option, status=1).stderr
    finally:
        os.kill(server, signal.SIGCONT)


def line(second, steal_ms, boot=1):
    return (
        f"virtprof 1 boot={boot_id(boot)} uptime_ms={second * 1000} load1_milli=1500 runnable=3 "
        f"cpu=0,{second * 100},0,{steal_ms} end\n"
    ).encode()


@pytest.mark.slow
def test_a_serial_port_is_heard_through_noise_resets_and_a_reconnection(host, tmp_path):
    host.vm("web", mode="idle")
    with socket.socket(socket.AF_UNIX) as port:
        port.bind(str(tmp_path / "port"))
        port.listen()
        port.settimeout(PATIENCE)
        recorder = host.start_recording("--guest-serial", f"web={tmp_path / 'port'}")
        for lines in (
            [b"x" * 200_000, line(100, 90_000), line(101, 400), b"\0\xff\n", line(102, 600)],
            [line(103, 60_000), line(104, 60_050)[:70], line(104, 60_100), line(1, 70_000, boot=2)],
        ):
            with port.accept()[0] as connection:
                connection.sendall(b"".join(lines))
        port.accept()[0].close()
    recording = recorder.stop()
    row = recording.row("guests", tenant="web")
    assert (row["guest_steal_ns"], row["load1"], row["runnable"]) == (300_000_000, 1.5, 3)
    assert recording.quality("guest_counter_resets") == 2
    assert recording.quality("guest_readings_invalid") == 1
    assert recording.quality("guest_lines_dropped") == 1
