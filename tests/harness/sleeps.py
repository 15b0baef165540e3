"""Stages sleeps whose length and place are known from /proc."""

import ctypes
import os
import subprocess
import time
from pathlib import Path

from harness.program import WORKLOADS, wait_for

SYS_FUTEX = "202"
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WALL = 0x40000000


def read(tid, name):
    return Path(f"/proc/{tid}/{name}").read_text()


def state(tid):
    return read(tid, "stat").rpartition(")")[2].split()[0]


def is_on_futex(tid):
    return read(tid, "syscall").split()[0] == SYS_FUTEX


def timeslices(tid):
    return int(read(tid, "schedstat").split()[2])


def await_all(condition, tids, what):
    wait_for(lambda: all(map(condition, tids)), what, pause=0.002)


class Sleep:
    """Threads sleep while the body runs. LEAST_NS and MOST_NS bound how long each of them did.

    Something between making this and entering it must send them to sleep, and something between
    leaving it and end() must wake them.
    """

    def __init__(self, tids, is_asleep):
        self.tids, self._is_asleep = tids, is_asleep
        self._ordered_ns = time.monotonic_ns()

    def __enter__(self):
        self._timeslices = None
        while self._timeslices != (seen := [timeslices(tid) for tid in self.tids]):
            self._timeslices = seen
            await_all(self._is_asleep, self.tids, "the threads to sleep")
            self._asleep_ns = time.monotonic_ns()
            time.sleep(0.02)
        self.wchan = read(self.tids[0], "wchan")
        return self

    def __exit__(self, *_):
        self.least_ns = time.monotonic_ns() - self._asleep_ns

    def end(self):
        before = dict(zip(self.tids, self._timeslices))
        await_all(lambda tid: timeslices(tid) > before[tid], self.tids, "the threads to wake")
        self.most_ns = time.monotonic_ns() - self._ordered_ns

    def fits(self, total_ns):
        return self.least_ns <= total_ns / len(self.tids) <= self.most_ns


def ptrace(request, tid):
    libc = ctypes.CDLL(None, use_errno=True)
    assert libc.ptrace(request, tid, None, None) == 0, os.strerror(ctypes.get_errno())


def stop_thread(tid):
    """As a debugger does. The process's other threads go on."""
    ptrace(PTRACE_SEIZE, tid)
    ptrace(PTRACE_INTERRUPT, tid)
    os.waitpid(tid, WALL)


def release_thread(tid):
    ptrace(PTRACE_DETACH, tid)


class LockVm:
    """The workload lockvm, in a cgroup of its own. Its main thread is the one that takes the lock."""

    def __init__(self, host, name, options=(), has_own_pids=False):
        prefix = ["unshare", "--pid", "--fork", "--kill-child"] if has_own_pids else []
        self.name = name
        tenant = host.process(
            [*prefix, WORKLOADS / "lockvm", "-name", name, *options],
            cpus=[host.cpu],
            cgroup=f"virtprof-test-{os.getpid()}-{name}",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._process, self.cgroup = tenant.process, tenant.cgroup
        count = len(tenant.read_ready_ids())
        self.pid = tenant.pid
        if has_own_pids:
            self.pid = int(read(self.pid, f"task/{self.pid}/children"))
        tids = {read(tid, "comm"): int(tid) for tid in os.listdir(f"/proc/{self.pid}/task")}
        self.tids = [tids[f"CPU {index}/KVM\n"] for index in range(count)]

    def _say(self, line):
        self._process.stdin.write(f"{line}\n".encode())
        self._process.stdin.flush()

    def begin(self, command):
        self._say(command)
        assert self._process.stdout.readline() == b"begun\n"

    def await_end(self):
        assert self._process.stdout.readline() == b"done\n"

    def release(self):
        self._say("")
        self.await_end()
