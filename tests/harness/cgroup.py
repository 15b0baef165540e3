"""A cgroup in each hierarchy that matters, on v1, v2 or both."""

import errno
from pathlib import Path

from harness.program import wait_for

MOUNT = Path("/sys/fs/cgroup")
IS_V2 = (MOUNT / "cgroup.controllers").exists()
PERIOD_US = 100_000


def hierarchies(memory=False):
    """On v1, the memory controller is among them only if it is asked for."""
    if IS_V2:
        return [MOUNT]
    found = [MOUNT / name for name in ["cpu", "cpuacct", "blkio", "unified"] + ["memory"] * memory]
    return sorted({path.resolve() for path in found if path.exists()})


def entering(folders):
    """A prefix that runs a command in these cgroups."""
    joins = "".join(f"echo $$ >{folder}/cgroup.procs; " for folder in folders)
    return ["sh", "-c", joins + 'exec "$@"', "-"]


def read_fields(path):
    return {name: int(value) for name, value in map(str.split, path.read_text().splitlines())}


class Cgroup:
    def __init__(self, path, memory=False):
        self.path = path
        self.folders = [hierarchy / path for hierarchy in hierarchies(memory)]
        self._made = []
        for folder in hierarchies(memory):
            for part in Path(path).parts:
                if IS_V2:
                    (folder / "cgroup.subtree_control").write_text("+cpu +io +memory")
                folder /= part
                if not folder.exists() or folder in self.folders:
                    folder.mkdir(exist_ok=True)
                    self._made.append(folder)
        self.limit(None)

    def file(self, controller, name):
        return (MOUNT if IS_V2 else MOUNT / controller) / self.path / name

    def add(self, pid):
        for folder in self.folders:
            (folder / "cgroup.procs").write_text(str(pid))

    def limit(self, cpus, period_us=PERIOD_US):
        """To this fraction of a CPU; None lifts the limit."""
        quota = cpus and round(cpus * period_us)
        if IS_V2:
            self.file("cpu", "cpu.max").write_text(f"{quota or 'max'} {period_us}")
        else:
            self.file("cpu", "cpu.cfs_period_us").write_text(str(period_us))
            self.file("cpu", "cpu.cfs_quota_us").write_text(str(quota or -1))

    def weigh(self, times):
        """Against a cgroup of the usual weight."""
        name, usual = ("cpu.weight", 100) if IS_V2 else ("cpu.shares", 1024)
        self.file("cpu", name).write_text(str(times * usual))

    def limit_memory(self, size):
        """Nobody is killed at this limit, as now and then happens where all pages are in use."""
        if IS_V2:
            self.file("memory", "memory.high").write_text(str(size))
        else:
            self.file("memory", "memory.oom_control").write_text("1")
            wait_for(lambda: self._try_to_limit_memory(size), f"{self.path} to shrink")

    def _try_to_limit_memory(self, size):
        try:
            return self.file("memory", "memory.limit_in_bytes").write_text(str(size))
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
        return False

    def usage_ns(self):
        if IS_V2:
            return read_fields(self.file("cpu", "cpu.stat"))["usage_usec"] * 1000
        return int(self.file("cpuacct", "cpuacct.usage").read_text())

    def throttled_ns(self):
        fields = read_fields(self.file("cpu", "cpu.stat"))
        return fields["throttled_usec"] * 1000 if IS_V2 else fields["throttled_time"]

    def remove(self):
        while self._made:
            folder = self._made.pop()
            wait_for(lambda: self._try_to_remove(folder), f"{folder} to empty")

    def _try_to_remove(self, folder):
        try:
            folder.rmdir()
        except OSError as error:
            # A parent may hold another's cgroup by now.
            return error.errno != errno.EBUSY or folder not in self.folders
        return True
