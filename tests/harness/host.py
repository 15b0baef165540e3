"""Stages tenants on the machine that runs the tests, and records them."""

import ctypes
import itertools
import os
import shutil
import signal
import subprocess
import warnings
from contextlib import suppress
from pathlib import Path

import pytest

from harness.cgroup import Cgroup
from harness.program import PATIENCE, VIRTPROF, WORKLOADS, wait_for, words
from harness.recording import Recording
from harness.truth import Truth, machine_steal_ns

everywhere = pytest.mark.everywhere

PR_SET_PDEATHSIG = 1
prctl = ctypes.CDLL(None).prctl

# Where this machine is a guest, time that its own host takes is in no thread's counters.
MOST_MACHINE_STEAL = 0.01
MOST_TAKES = 8


class Tenant:
    def __init__(self, name, process, cgroup):
        self.name = name
        self.process = process
        self.cgroup = cgroup
        self.pid = process.pid
        self.tids = [process.pid]  # those that do its work: in a VM, the vCPUs
        self.root = None
        self._is_stopped = False

    def read_ready_ids(self):
        line = self.process.stdout.readline().split()
        assert line[:1] == [b"ready"], f"{self.name} did not start"
        return [int(word) for word in line[1:]]

    def stop(self):
        if self._is_stopped:
            return
        self._is_stopped = True
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self.process.wait(PATIENCE)
        if self.process.stdout:
            self.process.stdout.close()
        if self.cgroup:
            self.cgroup.remove()


class Recorder:
    """A `virtprof record` whose window is open."""

    def __init__(self, host, path, options, prefix):
        self.path = path
        self._log = host.new_path("log")
        with self._log.open("wb") as log:
            command = [*prefix, VIRTPROF, "record", "-o", path, *options]
            self.process = host.process(command, cpus=host.other_cpus, stderr=log).process
        self.pid = self.process.pid
        wait_for(
            lambda: "Recording to" in self.stderr or self.process.poll() is not None,
            "virtprof to start",
        )

    @property
    def stderr(self):
        return self._log.read_text(errors="replace")

    def wait(self, status=0):
        assert self.process.wait(PATIENCE) == status, self.stderr
        return Recording(self.path, self.stderr)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.wait()


class Host:
    """Tests pin their tenants to `cpu`; virtprof and the test itself keep to the other CPUs."""

    def __init__(self, folder):
        if os.geteuid() != 0:
            pytest.skip("staging tenants and recording them needs root")
        self.folder = folder
        self.cpus = sorted(os.sched_getaffinity(0))
        self.cpu = self.cpus[-1]
        self.other_cpus = self.cpus[:-1] or self.cpus
        self._tenants = []
        self._numbers = itertools.count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop_all()

    def stop_all(self):
        while self._tenants:
            self._tenants.pop().stop()

    def new_path(self, suffix):
        return self.folder / f"{next(self._numbers)}.{suffix}"

    def _start(self, name, command, cpus, cgroup, joins=True, **options):
        def prepare():
            prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            if cgroup and joins:
                cgroup.add(0)
            os.sched_setaffinity(0, cpus or self.cpus)  # Joining a cpuset may undo it.

        options.setdefault("stdin", subprocess.DEVNULL)
        process = subprocess.Popen(words(command), preexec_fn=prepare, **options)
        self._tenants.append(Tenant(name, process, cgroup))
        return self._tenants[-1]

    def process(self, command, cpus=None, cgroup=None, **options):
        """A plain process of the host's. A bare name may be one of the workloads."""
        command = [find_workload(command[0]) or command[0], *command[1:]]
        name = Path(command[0]).name
        return self._start(name, command, cpus, cgroup and Cgroup(cgroup), **options)

    def vm(
        self,
        name,
        cpus=None,
        limit=None,
        mode="spin",
        vcpus=1,
        cgroup=None,
        options=(),
        memory=False,
    ):
        """A tinyvm. Each VM and container is a cgroup of the same weight."""
        if not os.access("/dev/kvm", os.R_OK | os.W_OK):
            pytest.skip("this machine has no /dev/kvm")
        group = Cgroup(cgroup or f"virtprof-test-{os.getpid()}-{next(self._numbers)}", memory)
        command = [WORKLOADS / "tinyvm", "-mode", mode, "-vcpus", vcpus, *options]
        command += ["-name", name] if name else []
        vm = self._start(name, command, cpus, group, stdout=subprocess.PIPE)
        vm.tids = vm.read_ready_ids()
        group.limit(limit)
        return vm

    def container(
        self,
        name,
        command=("spin",),
        cpus=None,
        limit=None,
        uid=0,
        files=None,
        cgroup=None,
        memory=False,
    ):
        """Real namespaces, in a cgroup named as LXC names them.

        A workload is copied to /bin. FILES maps paths inside to text, bytes, or a Path to copy.
        """
        root = self.new_path("root")
        if workload := find_workload(command[0]):
            files = {f"bin/{workload.name}": workload, **(files or {})}
            command = [f"/bin/{workload.name}", *command[1:]]
        fill_root(root, files or {})
        group = Cgroup(cgroup or f"lxc.payload.{name}", memory)
        command = [WORKLOADS / "contain", root, uid, *group.folders, "--", *command]
        container = self._start(name, command, cpus, group, joins=False, stdout=subprocess.PIPE)
        container.tids = container.read_ready_ids()
        container.pid, container.root = container.tids[0], root
        group.limit(limit)
        return container

    def start_recording(self, *options, path=None, prefix=()):
        return Recorder(self, path or self.new_path("data"), options, prefix)

    def record(self, *options, seconds=3, watch=(), during=None, prefix=()):
        """Records, with the truth about the tenants in WATCH.

        during() is called once the window is open; with no SECONDS, its return ends the recording.
        A take that this machine's own hypervisor disturbed is done again, before anything in it is
        looked at, where it can be.
        """
        options = ["-d", seconds, *options] if seconds else options
        takes = []
        for _ in range(MOST_TAKES):
            before = machine_steal_ns(self.cpu)
            recording = self._take(options, watch, during, prefix, ends_itself=bool(seconds))
            start, end = recording.truth.window
            steal = (machine_steal_ns(self.cpu) - before - 10_000_000) / (end - start)
            takes.append((steal, recording))
            if during or not watch or steal <= MOST_MACHINE_STEAL:
                break
            warnings.warn(f"this machine's hypervisor took {steal:.1%} of CPU {self.cpu}")
        return min(takes, key=lambda take: take[0])[1]

    def _take(self, options, watch, during, prefix, ends_itself):
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, self.other_cpus)
        try:
            with Truth(watch) as truth:
                recorder = self.start_recording(*options, prefix=prefix)
                if during:
                    during()
                recording = recorder.wait() if ends_itself else recorder.stop()
        finally:
            os.sched_setaffinity(0, allowed)
        recording.truth, truth.window = truth, recording.window()
        return recording


def find_workload(name):
    path = WORKLOADS / str(name)
    return path if "/" not in str(name) and path.is_file() else None


def fill_root(root, files):
    for folder in ("proc", "dev", "tmp"):
        (root / folder).mkdir(parents=True)
    root.chmod(0o755)
    (root / "tmp").chmod(0o1777)
    for name, contents in files.items():
        path = root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, Path):
            shutil.copy(contents, path)
        else:
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
