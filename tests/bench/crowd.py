"""The full host: small VMs that wake every 80 ms, containers that wake every 100 ms, and a hog."""

import subprocess
import time
from contextlib import contextmanager

from harness.cgroup import Cgroup
from harness.host import Host, fill_root
from harness.program import WORKLOADS, wait_for

VMS, CONTAINERS = 256, 1000


class Crowd:
    """It stays up from one benchmark to the next, since it takes a while to start."""

    def __init__(self, host):
        self._host = Host(host.folder / "crowd")
        self._root = self._host.new_path("root")
        fill_root(self._root, {f"bin/{name}": WORKLOADS / name for name in ("nap", "spin")})
        self._cgroups = []
        self.vms = []
        self._hog = None
        self.names = set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.disperse()

    def disperse(self):
        self._host.stop_all()
        while self._cgroups:
            self._cgroups.pop().remove()
        self.vms, self.names = [], set()

    def _start_inside(self, cgroup, *command):
        command = ["contain", self._root, 0, *cgroup.folders, "--", *command]
        return self._host.process(command, stdout=subprocess.DEVNULL)

    def _add_container(self):
        name = f"box-{len(self._cgroups)}"
        self._cgroups.append(Cgroup(f"lxc.payload.{name}"))
        self._start_inside(self._cgroups[-1], "/bin/nap", 100_000)
        self.names.add(name)

    def gather(self, fraction=1.0):
        vms, containers = round(VMS * fraction), round(CONTAINERS * fraction)
        if len(self.vms) == vms:
            return
        if len(self.vms) > vms:
            self.disperse()
        while len(self._cgroups) < containers:
            self._add_container()
        for number in range(len(self.vms), vms):
            self.vms.append(self._host.vm(f"vm-{number}", mode="idle"))
            self.vms[-1].process.stdout.close()
            self.names.add(f"vm-{number}")
        members = self._cgroups[-1].folders[-1] / "cgroup.procs"
        wait_for(members.read_text, "the last container to start")
        if "hog" not in self.names:
            self._hog = self._host.container("hog")
            self.names.add(self._hog.name)
        time.sleep(1)

    @contextmanager
    def hog_on_every_cpu(self):
        """Otherwise it has one thread, which the kernel gives a CPU to itself."""
        more = [self._start_inside(self._hog.cgroup, "/bin/spin") for _ in self._host.cpus[1:]]
        time.sleep(1)
        yield
        for spinner in more:
            spinner.stop()

    @contextmanager
    def without_hog(self):
        self._hog.stop()
        time.sleep(1)
        yield
        self._hog = self._host.container("hog")
