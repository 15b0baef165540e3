"""Whole stacks of real programs that have no frame pointers, and their cost beside perf's."""

import shlex
from collections import Counter

from bench.measure import MIB, Figure, Tool
from harness.program import VIRTPROF
from harness.recording import Recording
from harness.unwinding import CUT, compare_with_libdw, real_programs, user_stacks

HZ = 1000
PROCESSES = {"gcc": "cc1", "python": "python3", "sqlite": "sqlite3", "xz": "xz", "node": "node"}


def in_turn(commands):
    return "; ".join(f"{shlex.join(map(str, command))} >/dev/null" for command in commands)


def run_tool(host, command):
    tool = Tool(host, command)
    memory = tool.watch_until_done()
    assert tool.process.returncode == 0, tool.output
    return tool.cpu_seconds, memory


def cut_shares(recording):
    counts, cut = Counter(), Counter()
    for (process, stack), count in user_stacks(recording).items():
        counts[process] += count
        cut[process] += count * (stack[-1] == CUT)
    return {name: cut[each] / counts[each] for name, each in PROCESSES.items() if counts[each]}


def whole(host, crowd, is_brief):
    crowd.disperse()
    seconds = 1 if is_brief else 30
    script = in_turn(real_programs(host.folder).values())
    loads = []
    for cpu in host.cpus:
        folder = host.new_path("load")
        folder.mkdir()
        loop = f"while :; do {in_turn(real_programs(folder).values())}; done"
        loads.append(host.process(["sh", "-c", loop], cpus=[cpu], cgroup=f"lxc.payload.load-{cpu}"))

    ours, theirs = host.new_path("data"), host.new_path("perf")
    record = [VIRTPROF, "record", "-F", HZ, "-d", seconds, "-o"]
    our_seconds, memory = run_tool(host, [*record, ours])
    fp_seconds, fp_memory = run_tool(host, [*record, host.new_path("data"), "--call-graph", "fp"])
    perf = ["perf", "record", "-N", "-a", "-e", "cpu-clock", "-F", HZ, "--call-graph", "dwarf"]
    record_seconds, _ = run_tool(host, [*perf, "-o", theirs, "--", "sleep", seconds])
    for load in loads:
        load.stop()
    # With inlined functions perf starts addr2line, and takes many times as long.
    script_seconds, _ = run_tool(
        host, ["sh", "-c", f"perf script --no-inline -i {theirs} >/dev/null"]
    )
    theirs.unlink()

    yield Figure("our CPU time", our_seconds, "s")
    yield Figure("with --call-graph fp", fp_seconds, "s")
    yield Figure("perf record --call-graph dwarf", record_seconds, "s")
    yield Figure("perf script --no-inline", script_seconds, "s")
    yield Figure("against both", our_seconds / (record_seconds + script_seconds), most=0.25)
    yield Figure("memory", memory.total / MIB, "MiB", most=100)
    yield Figure("of that, in BPF maps", memory.maps / MIB, "MiB")
    yield Figure("with --call-graph fp", fp_memory.total / MIB, "MiB")
    for name, share in cut_shares(Recording(ours)).items():
        yield Figure(f"{name}: stacks that are cut", 100 * share, "%", most=1)

    command = ["sh", "-c", "; ".join([script] * (1 if is_brief else 5))]
    stacks, differing = compare_with_libdw(host, command, 99 if is_brief else HZ)
    yield Figure("stacks that libdw unwinds whole", stacks.total())
    yield Figure("of those, ours that differ", 100 * differing.total() / stacks.total(), "%", 0.1)
