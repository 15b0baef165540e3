"""What a recording adds to a system call and to a block request, while it times a VMM's disk."""

import os
import re
import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from bench.hooks import undisturbed
from bench.measure import Figure, Tool, interleave, paired_ratio
from harness.disk import Disk
from harness.program import VIRTPROF, wait_for

BATCHES = 40
SETTLE_SECONDS = 0.5
MOST_PERCENT = 5


class Reader:
    def __init__(self, host, path, count, *options):
        self._count = count
        command = ["requests", "-count", count, "-reads", *options, path]
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._tenant = host.process(command, cpus=[host.cpu], **pipes)
        self._tenant.read_ready_ids()

    def __call__(self):
        self._tenant.process.stdin.write(b"\n")
        return int(self._tenant.process.stdout.readline()) / self._count


def getppid_ns(host):
    command = f"taskset -c {host.cpu} perf bench syscall basic -l 50000".split()
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return float(re.search(r"([\d.]+) usecs/op", output)[1]) * 1000


def compare(host, workloads, rounds, batches):
    """Gives each workload's times, round by round: with no tool, without `disks`, and with all."""

    def times_ns():
        time.sleep(SETTLE_SECONDS)
        return [undisturbed(work() for _ in range(batches)) for work in workloads]

    def recorded_times_ns(*options):
        record = [VIRTPROF, "record", "-o", host.new_path("data"), *options]
        tool = Tool(host, ["taskset", "-c", host.other_cpus[0], *record])
        wait_for(lambda: "Recording to" in tool.output, "virtprof to start")
        result = times_ns()
        tool.interrupt()
        return result

    results = interleave(
        rounds,
        bare=times_ns,
        others=lambda: recorded_times_ns("--without", "disks,storage"),
        whole=recorded_times_ns,
    )
    return list(zip(*(zip(*times) for times in results.values())))


def requests(host, crowd, is_brief):
    crowd.disperse()
    with TemporaryDirectory(dir="/var/tmp") as folder, TemporaryDirectory(dir="/dev/shm") as memory:
        file = Path(folder, "file")
        file.write_bytes(bytes(1 << 20))
        loop = Disk(Path(memory, "image"))
        Reader(host, file, 1, "-vm")
        workloads = {
            "getppid()": lambda: getppid_ns(host),
            "a pread() from the page cache": Reader(host, file, 10000, "-cached"),
            "a read from the disk": Reader(host, file, 200),
            "a read from a loop device in memory": Reader(host, loop.path, 1000),
        }
        results = compare(host, workloads.values(), *((1, 1) if is_brief else (15, BATCHES)))
        host.stop_all()
        os.close(loop.fd)
    for name, (bare, others, whole) in zip(workloads, results):
        yield Figure(f"{name}, with no tool", median(bare), "ns")
        added = 100 * (paired_ratio(whole, bare) - 1)
        yield Figure("added by virtprof", added, "%", most=MOST_PERCENT)
        ours = 100 * paired_ratio([a - b for a, b in zip(whole, others)], bare)
        yield Figure("of which by `disks` and `storage`, and not by its switches", ours, "%")
