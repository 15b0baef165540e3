"""Runs a tool in a cgroup of its own, so that its cost includes its children's."""

import itertools
import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from harness.program import PATIENCE

MIB = 1 << 20
numbers = itertools.count()


@dataclass
class Figure:
    what: str
    value: float
    unit: str = ""
    most: float = None  # the target

    def __str__(self):
        line = f"  {self.what:<58} {self.value:>10.4g} {self.unit:<6}"
        if self.most is None:
            return line.rstrip()
        return f"{line} {'met' if self.value <= self.most else 'MISSED'}: at most {self.most:g}"


def interleave(rounds, **trials):
    """Runs each trial once a round, in an order that rotates. Gives each one's results by name."""
    results = {name: [] for name in trials}
    names = list(trials)
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(trials[name]())
    return results


def paired_ratio(ours, theirs):
    return median(a / b for a, b in zip(ours, theirs))


def seconds_taken(command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


@dataclass
class Memory:
    processes: int  # proportional set sizes, without the BPF maps that they have mapped
    maps: int

    @property
    def total(self):
        return self.processes + self.maps


def resident_bytes(pid):
    areas = re.split(r"^(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text(), flags=re.M)
    sizes = (re.search(r"^Pss: +(\d+)", area, re.M) for area in areas if "bpf-map" not in area)
    return 1024 * sum(int(size[1]) for size in sizes if size)


def map_bytes(pid):
    sizes = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(OSError):
            fields = dict(re.findall(r"^(\w+):\s+(\d+)$", path.read_text(), re.M))
            if "map_type" in fields:
                sizes[fields["map_id"]] = int(fields["memlock"])
    return sum(sizes.values())


class Tool:
    def __init__(self, host, command):
        name = f"virtprof-bench-tool-{os.getpid()}-{next(numbers)}"
        self._log = host.new_path("log")
        with self._log.open("wb") as log:
            self._tenant = host.process(command, cgroup=name, stdout=log, stderr=log)
        self.process = self._tenant.process

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def cpu_seconds(self):
        return self._tenant.cgroup.usage_ns() / 1e9

    def memory(self):
        memory = Memory(0, 0)
        for pid in (self._tenant.cgroup.folders[0] / "cgroup.procs").read_text().split():
            with suppress(OSError):
                memory.processes += resident_bytes(pid)
                memory.maps += map_bytes(pid)
        return memory

    def watch_until_done(self):
        """Gives its memory at its peak."""
        peak = self.memory()
        while self.process.poll() is None:
            time.sleep(0.1)
            peak = max(peak, self.memory(), key=lambda memory: memory.total)
        return peak

    def interrupt(self):
        assert self.process.poll() is None, self.output
        self.process.send_signal(signal.SIGINT)
        self.process.wait(PATIENCE)
