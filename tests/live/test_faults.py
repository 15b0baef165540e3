"""What is left when a recording is killed, its disk gives out, or a daemon hangs."""

import os
import random
import re
import select
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness.guest import descendants, is_running
from harness.program import PATIENCE, wait_for
from harness.programs import query
from harness.recording import Recording

BPFTOOL = "/usr/sbin/bpftool"
AT_ONCE = 5


def bpf_programs_of(pid):
    found = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(OSError):
            found.update(re.findall(r"^prog_id:\s+(\d+)", path.read_text(), re.MULTILINE))
    return found


def is_loaded(program):
    return (
        subprocess.run([BPFTOOL, "prog", "show", "id", program], capture_output=True).returncode
        == 0
    )


def kernel_mounts():
    lines = Path("/proc/self/mounts").read_text().splitlines()
    return [line for line in lines if re.match("tracefs|debugfs|bpf|fuse", line.split()[2])]


def trace_instances():
    script = "mount -t tracefs none /mnt && ls /mnt/instances"
    return subprocess.check_output(["unshare", "--mount", "sh", "-c", script])


def kill(recorder):
    """Gives its children and its BPF programs. It is stopped first, so that they hold still."""
    recorder.process.send_signal(signal.SIGSTOP)
    recorder.killed_ns = time.monotonic_ns()
    had = descendants(recorder.pid), bpf_programs_of(recorder.pid)
    recorder.process.kill()
    recorder.process.wait(PATIENCE)
    return had


def check_killed_recording(recorder):
    recording = Recording(recorder.path)
    assert any("cut off" in warning for warning in recording.warnings)
    lived_ns = recorder.killed_ns - recorder.started_ns
    assert recording.duration_ns >= lived_ns - 2e9
    if recording.duration_ns:
        assert recording.row("tenants", tenant="job")["cpu_ns"] > 0
    if recording.duration_ns > 2.5e9:
        assert recording.row("functions", tenant="job", function="hot_alpha")["self_samples"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.extended) for n in range(1, 10))]
)
def test_kill_9_loses_two_seconds_at_most_and_leaves_nothing(host, seed):
    host.container("job", cpus=[host.cpu])
    before = kernel_mounts(), trace_instances()
    chance = random.Random(seed)
    recorders, children, programs = [], [], set()
    # The longest-lived starts first, and each dies within a second of its own.
    for number in reversed(range(AT_ONCE)):
        recorder = host.start_recording()
        recorder.started_ns = time.monotonic_ns()
        recorder.due_ns = recorder.started_ns + (number + chance.random()) * 1e9
        recorders.append(recorder)
    for recorder in sorted(recorders, key=lambda each: each.due_ns):
        time.sleep(max(recorder.due_ns - time.monotonic_ns(), 0) / 1e9)
        its_children, its_programs = kill(recorder)
        children += its_children
        programs |= its_programs

    for recorder in recorders:
        check_killed_recording(recorder)
    assert programs
    wait_for(lambda: not any(map(is_loaded, programs)), "the BPF programs to go")
    wait_for(lambda: not any(map(is_running, children)), "the children to end")
    assert (kernel_mounts(), trace_instances()) == before


@pytest.mark.extended
def test_kill_9_keeps_the_blame_of_all_but_the_last_detail_period(host):
    """On a small host, the periods of 10 s begin only after a minute."""
    for name in ("left", "right"):
        host.container(name, cpus=[host.cpu])
    recorder = host.start_recording()
    wait_for(lambda: Recording(recorder.path).duration_ns > 73e9, "a period and a part", pause=1)
    kill(recorder)
    recording = Recording(recorder.path)
    blamed_ns = recording.total("steal", "wait_ns", victim="left", culprit="right")
    ran_ns = recording.row("tenants", "--to", "70", tenant="right")["cpu_ns"]
    assert blamed_ns >= 0.95 * ran_ns > 0
    assert recording.row("steal", victim="left", cause="unattributed")["wait_ns"] > 1e9
    waited_ns = recording.row("tenants", tenant="left")["wait_ns"]
    assert recording.total("steal", "wait_ns", victim="left") == waited_ns
    assert recording.rows("functions", "--victim", "left", tenant="right", function="hot_alpha")


@pytest.fixture
def disk(host):
    """A small file system, which holds an earlier recording."""
    folder = host.new_path("disk")
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "none", folder], check=True)
    try:
        host.start_recording(path=folder / "virtprof.data").stop()
        yield folder
    finally:
        host.stop_all()
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    with suppress(OSError), open(folder / "filler", "wb", buffering=0) as filler:
        while filler.write(bytes(4096)):
            pass
    assert os.statvfs(folder).f_bfree == 0


def recordings_in(folder):
    return [path.read_bytes() for path in folder.glob("virtprof*")]


@pytest.mark.slow
def test_a_disk_that_fills_ends_the_recording_and_keeps_what_was_written(host, disk):
    [earlier] = recordings_in(disk)
    host.container("job", cpus=[host.cpu])
    recorder = host.start_recording(path=disk / "virtprof.data")
    wait_for(lambda: Recording(recorder.path).duration_ns, "an interval", pause=0.1)
    fill(disk)
    recording = recorder.wait(status=1)
    assert re.search(r"virtprof.data: .*(full|No space).*\nhint: ", recording.stderr)
    assert recording.row("tenants", tenant="job")["cpu_ns"] > 0
    assert earlier in recordings_in(disk)


@pytest.mark.parametrize("fault, cause", [("full", "full|No space"), ("read-only", "Read-only")])
def test_a_folder_that_takes_nothing_keeps_the_earlier_recording(virtprof, disk, fault, cause):
    [earlier] = recordings_in(disk)
    if fault == "full":
        fill(disk)
    else:
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    result = virtprof("record", "-d", 0.1, cwd=disk, status=1)
    assert re.search(f"virtprof.data: .*({cause}).*\nhint: ", result.stderr)
    assert recordings_in(disk) == [(disk / "virtprof.data").read_bytes()] == [earlier]


@pytest.fixture
def hung_daemons():
    """A folder to stand for /run, and the sockets in it, which listen and never answer."""
    paths = {"libvirt": "libvirt/libvirt-sock-ro", "docker": "docker.sock"}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as sockets:
        Path(folder, "libvirt").mkdir()
        listeners = {name: sockets.enter_context(socket.socket(socket.AF_UNIX)) for name in paths}
        for name, listener in listeners.items():
            listener.bind(f"{folder}/{paths[name]}")
            listener.listen()
            listener.settimeout(PATIENCE)
        yield folder, listeners


def count_intervals(recorder):
    return len(query(recorder, "SELECT 1 FROM interval"))


@pytest.mark.slow
def test_hung_daemons_delay_no_figures_and_names_come_from_the_next_source(
    host, disk, hung_daemons
):
    folder, listeners = hung_daemons
    scope = rf"machine-qemu\x2d{os.getpid()}\x2dfrom\x2dcgroup.scope"
    options = ["-name", "guest=web-01", "--", "-uuid", uuid.uuid4()]
    host.vm(None, cpus=[host.cpu], cgroup=f"machine.slice/{scope}", options=options)
    host.container("box", cpus=[host.cpu], cgroup=f"docker-{'c0ffee' * 10}c0de.scope")
    with_them = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /run && exec "$@"', folder]
    # It goes ahead of other work and writes to memory, so that only a daemon could make it late.
    prefix = ["nice", "-n", -40, *with_them]

    started_ns = time.monotonic_ns()
    recorder = host.start_recording("-F", 0, path=disk / "hung.data", prefix=prefix)
    with listeners["libvirt"].accept()[0]:
        due = count_intervals(recorder) + 2
        wait_for(lambda: count_intervals(recorder) >= due, "two readings", pause=0.1)
        recording = recorder.stop()

    for name in ("web-01", "c0ffeec0ffee"):
        assert recording.row("tenants", tenant=name)["cpu_ns"] > 0
    [(longest_ns,)] = query(recording, "SELECT max(end_ns - start_ns) FROM interval")
    assert recording.window()[0] - started_ns < 4e9
    assert longest_ns < 1.5e9
    assert select.select([listeners["docker"]], [], [], 0)[0] == []
