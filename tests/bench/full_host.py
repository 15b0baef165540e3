"""What recording and reporting cost on a host full of tenants."""

import re
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.hour import generate_hour
from bench.measure import MIB, Figure, Memory, Tool, interleave, paired_ratio, seconds_taken
from harness.program import VIRTPROF
from harness.recording import Recording

VIEWS = "tenants vcpus steal exits processes functions cpus timeline quality findings".split()
BRIEF_CROWD = 0.05


@dataclass
class Cost:
    path: object
    cpu_seconds: float
    memory: Memory
    size: int


def cost_of(host, command, path, is_watched):
    """Watching its memory takes enough CPU time to disturb the other figures."""
    tool = Tool(host, command)
    memory = tool.watch_until_done() if is_watched else None
    assert tool.process.wait() == 0, tool.output
    return Cost(path, tool.cpu_seconds, memory, path.stat().st_size)


def record(host, seconds, is_watched=False):
    path = host.new_path("data")
    return cost_of(host, [VIRTPROF, "record", "-o", path, "-d", seconds], path, is_watched)


def record_with_perf(host, seconds, *command, is_watched=False):
    path = host.new_path("perf")
    return cost_of(host, ["perf", *command, "-o", path, "--", "sleep", seconds], path, is_watched)


def compare(what, unit, ours, theirs, most):
    yield Figure(f"{what}: virtprof", median(ours), unit)
    yield Figure(f"{what}: perf sched record", median(theirs), unit)
    yield Figure(f"{what}: ratio", paired_ratio(ours, theirs), most=most)


def switches_a_second():
    """By the kernel's count, with no tool running."""

    def count():
        return int(re.search(r"^ctxt (\d+)", Path("/proc/stat").read_text(), re.M)[1])

    before = count()
    time.sleep(1)
    return count() - before


def coverage(hog, recording, crowd):
    counted = {row["tenant"] for row in recording.rows("tenants") if row["cpu_ns"]}
    missing = len(crowd.names - counted)
    yield Figure(f"{hog}: tenants with no CPU figure, of {len(crowd.names)}", missing, most=0)
    unattributed = recording.total("steal", "wait_ns", cause="unattributed")
    share = unattributed / recording.total("steal", "wait_ns")
    yield Figure(f"{hog}: unattributed wait", 100 * share, "%", 2)


def rank_culprits(recording):
    culprits = Counter()
    for row in recording.rows("steal"):
        culprits[row["culprit"]] += row["wait_ns"] if row["culprit"] else 0
    return [name for name, _ in culprits.most_common()]


def narrow_hog(recording, crowd):
    """It meets few tenants, so the machine's own threads may truly hold up more of them."""
    hog = "a hog on one CPU"
    yield from coverage(hog, recording, crowd)
    ranking = rank_culprits(recording)
    yield Figure(f"{hog}: its place among the culprits", ranking.index("hog") + 1, most=1)
    ranking = [name for name in ranking if name in crowd.names]
    yield Figure(f"{hog}: among the VMs and containers", ranking.index("hog") + 1, most=1)


def wide_hog(host, crowd, seconds):
    hog = "a hog on every CPU"
    with crowd.hog_on_every_cpu():
        recording = Recording(record(host, seconds).path)
    yield from coverage(hog, recording, crowd)
    place = rank_culprits(recording).index("hog") + 1
    yield Figure(f"{hog}: its place among the culprits", place, most=1)


def report_seconds(path, *options):
    return median(seconds_taken([VIRTPROF, "report", path, *options]) for _ in range(3))


def view_times(path, perf_path):
    perf = median(seconds_taken(["perf", "report", "--stdio", "-i", perf_path]) for _ in range(3))
    slowest, view = max((report_seconds(path, "--view", view), view) for view in VIEWS)
    yield Figure("perf report, of perf record -a -g -F 99", perf, "s")
    yield Figure("the summary", report_seconds(path), "s", most=round(perf, 3))
    yield Figure(f"the slowest view ({view})", slowest, "s", most=round(perf, 3))


def ten_seconds(host, crowd, is_brief):
    crowd.gather(BRIEF_CROWD if is_brief else 1)
    yield Figure("switches a second", switches_a_second())
    seconds = 2 if is_brief else 10
    ours, theirs = interleave(
        1 if is_brief else 5,
        ours=lambda: record(host, seconds),
        theirs=lambda: record_with_perf(host, seconds, "sched", "record"),
    ).values()
    yield from compare(
        "CPU time", "s", *([c.cpu_seconds for c in r] for r in (ours, theirs)), most=1
    )
    yield from compare(
        "file", "MiB", *([c.size / MIB for c in r] for r in (ours, theirs)), most=0.05
    )
    memory = record_with_perf(host, seconds, "sched", "record", is_watched=True).memory
    yield Figure("peak memory: perf sched record", memory.total / MIB, "MiB")
    memory = record(host, seconds, is_watched=True).memory
    yield Figure("peak memory: virtprof", memory.total / MIB, "MiB", most=100)
    yield Figure("of which BPF maps", memory.maps / MIB, "MiB")
    yield from narrow_hog(Recording(ours[-1].path), crowd)
    yield from wide_hog(host, crowd, seconds)
    samples = record_with_perf(host, seconds, "record", "-a", "-g", "-F", 99)
    yield from view_times(ours[-1].path, samples.path)


def hour(host, crowd, is_brief):
    crowd.gather(BRIEF_CROWD if is_brief else 1)
    model = record(host, 2 if is_brief else 10).path
    crowd.disperse()
    path = generate_hour(host, model, 60 if is_brief else 3600)
    yield Figure("file", path.stat().st_size / MIB, "MiB")
    yield Figure("the summary", report_seconds(path), "s", most=1)


def growth(what, small, large):
    yield Figure(f"{what}: CPU time grows by", large.cpu_seconds / small.cpu_seconds, most=10)
    yield Figure(f"{what}: memory grows by", large.memory.total / small.memory.total, most=10)
    yield Figure(f"{what}: the file grows by", large.size / small.size, most=10)


def scale(host, crowd, is_brief):
    whole, seconds = (BRIEF_CROWD, 1) if is_brief else (1, 5)
    crowd.gather(whole / 10)
    few = record(host, seconds, is_watched=True)
    crowd.gather(whole)
    many = record(host, seconds, is_watched=True)
    yield from growth("ten times the tenants", few, many)
    long = record(host, 10 * seconds, is_watched=True)
    yield from growth("ten times the duration", many, long)
