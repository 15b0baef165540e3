"""A vCPU behind the global lock of a real QEMU, against what /proc showed meanwhile."""

import json

import pytest

pytestmark = [pytest.mark.lab, pytest.mark.variants("default")]

# At the reset vector: out %al, $0x80, for ever. QEMU takes its lock for each.
FIRMWARE = b"\xe6\x80\xeb\xfc".ljust(16, b"\0").rjust(65536, b"\0")

# QEMU's main thread keeps the lock through each of these commands of its monitor.
HOLD_LOCK = r"""
import ctypes, json, os, socket, sys, time
pid, folder = int(sys.argv[1]), sys.argv[2]
SEIZE, INTERRUPT, DETACH, WALL = 0x4206, 0x4207, 17, 0x40000000
monitor = socket.socket(socket.AF_UNIX)
monitor.connect(f"{folder}/monitor")

def await_prompt():
    text = b""
    while not text.endswith(b"(qemu) "):
        text += monitor.recv(4096)

def await_wchan(word):
    while word not in (wchan := open(f"/proc/{pid}/wchan").read()):
        time.sleep(0.01)
    return wchan

await_prompt()
start_ns = time.monotonic_ns()
for _ in range(5):
    monitor.sendall(b'qemu-io slow "write -f 0 4k"\n')
    await_prompt()
time.sleep(0.2)  # for the vCPU to wake
written_ns = time.monotonic_ns() - start_ns

os.mkfifo(f"{folder}/fifo")
asked_ns = time.monotonic_ns()
monitor.sendall(f'pmemsave 0 4096 "{folder}/fifo"\n'.encode())
await_wchan("partner")
ptrace = ctypes.CDLL(None).ptrace
assert ptrace(SEIZE, pid, None, None) == ptrace(INTERRUPT, pid, None, None) == 0
os.waitpid(pid, WALL)
start_ns = time.monotonic_ns()
time.sleep(2)
wchan = await_wchan("stop")
stopped_ns = time.monotonic_ns() - start_ns
ptrace(DETACH, pid, None, None)
open(f"{folder}/fifo", "rb").read()
await_prompt()
time.sleep(0.2)
saved_ns = time.monotonic_ns() - asked_ns
print(json.dumps(dict(written_ns=written_ns, stopped_ns=stopped_ns, saved_ns=saved_ns, wchan=wchan)))
"""


@pytest.fixture(scope="module")
def held(lab):
    with lab.scene():
        folder, image = lab.new_path("qemu"), "/scratch/held.img"
        lab.undo.append(lambda: lab.run(f"rm -rf {folder} {image}"))
        lab.run(f"mkdir {folder}; dd status=none if=/dev/zero of={image} bs=64k count=1 conv=fsync")
        lab.write(f"{folder}/firmware", FIRMWARE)
        qemu = lab.start(
            f"""qemu-system-x86_64 -name held,debug-threads=on -accel kvm -m 16 -nodefaults
            -display none -bios {folder}/firmware -monitor unix:{folder}/monitor,server,nowait
            -drive if=none,id=slow,format=raw,cache=none,file={image}""".split(),
            cpus=[lab.cpu],
        )
        lab.run(f"until [ -S {folder}/monitor ]; do kill -0 {qemu.pid} || exit 1; nap 0.1; done")
        lab.limit_disk(iops=2)
        seen = {}

        def hold_lock():
            seen.update(json.loads(lab.run(["python3", "-c", HOLD_LOCK, qemu.pid, folder]).stdout))

        recording = lab.record(seconds=None, during=hold_lock)
    recording.seen, recording.pid = seen, qemu.pid
    return recording


def behind_main_thread(recording):
    rows = recording.rows("blocked", tenant="held", role="vcpu", host_tid=recording.pid)
    assert {(row["cause"], row["thread"]) for row in rows} == {("vmm-lock", "qemu-system-x86")}
    return rows


def test_a_holder_that_waits_for_a_slow_disk_is_named(held):
    """Five writes take 2 s or more. QEMU's main thread polls while a worker makes each."""
    rows = [row for row in behind_main_thread(held) if "poll" in (row["function"] or "")]
    assert 1e9 < sum(row["blocked_ns"] for row in rows) < held.seen["written_ns"]
    workers_ns = held.total("blocked", "blocked_ns", tenant="held", role="io", cause="disk")
    assert 1e9 < workers_ns < held.seen["written_ns"]


def test_a_holder_that_is_stopped_is_named(held):
    """An interval's part of a wait goes to what took the most of it, so half of one may be lost."""
    [row] = [row for row in behind_main_thread(held) if row["function"] == held.seen["wchan"]]
    assert row["thread_cause"] == "paused"
    assert held.seen["stopped_ns"] - 0.5e9 < row["blocked_ns"] < held.seen["saved_ns"]


def test_the_finding_names_the_lock_and_its_holder(held):
    findings = held.rows("findings", tenant="held", code="vcpu-blocked")
    assert {finding["culprit"] for finding in findings} == {"qemu-system-x86"}
    assert all(f"(TID {held.pid})" in finding["evidence"] for finding in findings)


@pytest.mark.extended
def test_a_guest_that_boots_raises_no_alarm(lab):
    recording = lab.record(seconds=None, during=lambda: lab.spare_guest(vcpus=2))
    assert len(recording.rows("vcpus", tenant="spare-03")) == 2
    codes = {row["code"] for row in recording.rows("findings", tenant="spare-03")}
    assert not codes & {"vcpu-blocked", "vm-paused", "host-memory"}
