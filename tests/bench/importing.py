"""Importing and reporting a `perf sched record` file, beside `perf sched timehist`."""

import subprocess
from statistics import median

from bench.measure import MIB, Figure, interleave, paired_ratio, seconds_taken
from harness.program import VIRTPROF


def record_switches(host, size):
    """Records `perf bench sched pipe` until the file has SIZE bytes, give or take."""
    path, loops = host.new_path("perf.data"), 5000
    for _ in range(2):
        workload = ["taskset", "-c", str(host.cpu), *"perf bench sched pipe -l".split(), str(loops)]
        command = ["perf", "sched", "record", "-N", "-m", "32M", "-o", path, "--", *workload]
        path.unlink(missing_ok=True)
        subprocess.run(command, check=True, capture_output=True)
        loops = loops * size // path.stat().st_size
    return path


def peak_memory(command):
    result = subprocess.run(["time", "-f", "%M", *command], capture_output=True, check=True)
    return int(result.stderr.split()[-1]) * 1024


def sched_record(host, crowd, is_brief):
    crowd.disperse()
    size = 5 * MIB if is_brief else 100_000_000
    small, large = record_switches(host, size), record_switches(host, 10 * size)
    seconds = interleave(
        1 if is_brief else 3,
        ours=lambda: seconds_taken([VIRTPROF, "report", small]),
        perf=lambda: seconds_taken(["perf", "sched", "timehist", "-s", "-i", small]),
        large=lambda: seconds_taken([VIRTPROF, "report", large]),
    )
    growth = large.stat().st_size / small.stat().st_size
    yield Figure("file", small.stat().st_size / 1e6, "MB")
    yield Figure("import and report", median(seconds["ours"]), "s")
    yield Figure("against timehist -s", paired_ratio(seconds["ours"], seconds["perf"]), most=1)
    yield Figure(
        f"{growth:.1f} times the file: time grows by",
        paired_ratio(seconds["large"], seconds["ours"]),
        most=round(1.2 * growth),
    )
    for name, path in ("memory", small), ("memory for the larger file", large):
        yield Figure(name, peak_memory([VIRTPROF, "report", path]) / MIB, "MiB")
        path.unlink()
