"""Guests' stacks without a stack pointer, as on Intel, against the same stacks with one.

The emulator runs the lab's own system, on each of its kernels, and is paused for each sample.
"""

import json
import os
import re
import signal
import socket
import subprocess
import time
from collections import namedtuple
from itertools import takewhile

import pytest

from harness.guest_containers import ALPHA, PREPARE, start_container
from harness.program import BUILD, CHECKOUT, WORKLOADS, wait_for

pytestmark = [pytest.mark.lab, pytest.mark.extended]

RAM_BYTES = 512 << 20
LOW_BYTES = 1 << 20
SAMPLES = 1000

# find runs in modules, and ping on the stack for interrupts. The second disk is spin.
SCRIPT = f"""
export PATH=/usr/sbin:/usr/bin
busybox mount -t proc proc /proc; busybox mount -t sysfs sys /sys; busybox mount -t tmpfs tmp /tmp
busybox ip link set lo up
cat /dev/vdb >/tmp/spin; chmod +x /tmp/spin
{PREPARE}
{start_container(ALPHA, "shop", "/tmp/spin")}
dd if=/dev/urandom of=/dev/null bs=1M &
while :; do find /usr/lib -size +1G; done &
busybox ping -qA 127.0.0.1 &
sleep 1; echo all $((1 + 1)) run
"""

Stack = namedtuple("Stack", "process container kernel user")


def parse(line):
    process, container, *frames = line.split() or [None, None]
    kernel = list(takewhile(lambda frame: "+" not in frame, frames))
    return Stack(process, container, kernel, frames[len(kernel) :])


def boot(folder, variant):
    command = [CHECKOUT / "dev", "lab", "--variant", variant, "image"]
    image = subprocess.check_output(command, text=True).strip()
    spin = (WORKLOADS / "spin").read_bytes()
    (folder / "spin").write_bytes(spin + bytes(-len(spin) % 512))
    options = f"""-nodefaults -display none -no-reboot -daemonize -pidfile {folder}/pid
        -accel tcg -cpu max -m {RAM_BYTES}B -kernel {image}/vmlinuz -initrd {image}/initrd
        -chardev socket,id=tty,path={folder}/tty,server=on,wait=off,logfile={folder}/log
        -serial chardev:tty -qmp unix:{folder}/qmp,server,wait=off
        -drive if=virtio,format=raw,file={image}/root.ext4,readonly=on
        -drive if=virtio,format=raw,file={folder}/spin""".split()
    options += ["-append", "console=ttyS0 quiet cryptomgr.notests no_timer_check lab_init=/bin/sh"]
    start = 'source vm-images/debian.sh; source vm-images/emulator.sh; emulator "$@"'
    subprocess.run(["bash", "-ec", start, "bash", *options], cwd=CHECKOUT, check=True)
    return int((folder / "pid").read_text())


def start_programs(folder):
    def await_text(text):
        wait_for(lambda: text in (folder / "log").read_bytes(), text, pause=0.5)

    await_text(b"# ")
    with socket.socket(socket.AF_UNIX) as console:
        console.connect(str(folder / "tty"))
        console.sendall(b"stty -echo; PS1= PS2=; echo is $((1 + 1))\n")
        await_text(b"is 2")
        console.sendall(SCRIPT.encode())
        await_text(b"all 2 run")


def take_samples(monitor, pid):
    replies = map(json.loads, monitor.makefile())

    def ask(name, **arguments):
        monitor.sendall(json.dumps({"execute": name, "arguments": arguments}).encode())
        return next(r for r in replies if "return" in r or "error" in r)["return"]

    def ask_in_words(line):
        return ask("human-monitor-command", **{"command-line": line})

    ask("qmp_capabilities")
    ram = int(ask_in_words(f"gpa2hva {LOW_BYTES}").split()[-1], 16) - LOW_BYTES
    command = [BUILD / "tests/guest_stacks", *map(str, (pid, ram, RAM_BYTES))]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with subprocess.Popen(command, **pipes) as unwinder:
        for _ in range(SAMPLES):
            time.sleep(0.003)
            ask("stop")
            registers = dict(re.findall(r"(R[ISB]P)=(\w+)", ask_in_words("info registers")))
            print(*map(registers.get, ("RIP", "RSP", "RBP")), file=unwinder.stdin, flush=True)
            yield parse(unwinder.stdout.readline()), parse(unwinder.stdout.readline())
            ask("cont")


@pytest.fixture(scope="module", params=["default", "linux-6.12"])
def samples(request, tmp_path_factory):
    """Each is a Stack that was found with the stack pointer, and one that was found without."""
    folder = tmp_path_factory.mktemp("search")
    pid = boot(folder, request.param)
    try:
        start_programs(folder)
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.connect(str(folder / "qmp"))
            return list(take_samples(monitor, pid))
    finally:
        os.kill(pid, signal.SIGKILL)


def test_a_search_finds_no_frame_that_the_stack_pointer_does_not(samples):
    known = [(a.kernel, b.kernel) for a, b in samples if a.kernel and "-" not in a.kernel]
    assert len(known) >= 0.95 * sum(bool(stack.kernel) for stack, _ in samples) >= 100
    for truth, found in known:
        inner, gap, outer = " ".join(found).partition(" -")
        whole = " ".join(truth)
        assert whole.startswith(inner) and whole.endswith(outer) if gap else found == truth
    whole = sum(found == truth for truth, found in known)
    print(f"{whole} of {len(known)} are whole")
    assert whole >= 0.5 * len(known)


def test_most_of_dds_stacks_reach_vfs_read_either_way(samples):
    for index, least in (0, 0.9), (1, 0.7):
        paths = [pair[index].kernel for pair in samples if pair[index].process == "dd"]
        assert sum("vfs_read" in path for path in paths) >= least * len(paths) > 20


def test_a_containers_program_is_unwound_either_way(samples):
    """Its own functions have frame pointers, and those of the C library above them have none."""
    pairs = [pair for pair in samples if pair[0].process == "app" and not pair[0].kernel]
    assert {stack.container for stack, _ in pairs} == {ALPHA}
    right = [a for a, b in pairs if a.user[-1].startswith("/app+") and a.user[:2] == b.user[:2]]
    assert len(right) >= 0.9 * len(pairs) > 20
