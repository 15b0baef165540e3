"""The full host: small VMs that wake every 80 ms, containers that wake every 100 ms, and a hog."""

import subprocess
import time

from harness.cgroup import Cgroup
from harness.host import Host, fill_root
from harness.program import WORKLOADS, wait_for

VMS, CONTAINERS = 256, 1000


class Crowd:
    """It stays up from one benchmark to the next, since it takes a while to start."""

    def __init__(self, host):
        self._host = Host(host.folder / "crowd")
        self._root = self._host.new_path("root")
        fill_root(self._root, {"bin/nap": WORKLOADS / "nap"})
        self._cgroups = []
        self._vms = 0
        self.names = set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.disperse()

    def disperse(self):
        self._host.stop_all()
        while self._cgroups:
            self._cgroups.pop().remove()
        self._vms, self.names = 0, set()

    def _add_container(self):
        name = f"box-{len(self._cgroups)}"
        self._cgroups.append(Cgroup(f"lxc.payload.{name}"))
        folders = self._cgroups[-1].folders
        command = ["contain", self._root, 0, *folders, "--", "/bin/nap", 100_000]
        self._host.process(command, stdout=subprocess.DEVNULL)
        self.names.add(name)

    def gather(self, fraction=1.0):
        vms, containers = round(VMS * fraction), round(CONTAINERS * fraction)
        if self._vms == vms:
            return
        if self._vms > vms:
            self.disperse()
        while len(self._cgroups) < containers:
            self._add_container()
        for number in range(self._vms, vms):
            self._host.vm(f"vm-{number}", mode="idle").process.stdout.close()
            self.names.add(f"vm-{number}")
        self._vms = vms
        members = self._cgroups[-1].folders[-1] / "cgroup.procs"
        wait_for(members.read_text, "the last container to start")
        if "hog" not in self.names:
            self.names.add(self._host.container("hog").name)
        time.sleep(1)
