"""The time that a tool adds to each event, seen by a workload that does little else."""

import re
import shlex
import subprocess
import time
from statistics import median

from bench.measure import Figure, Tool, interleave, paired_ratio
from harness.lab import Lab
from harness.program import VIRTPROF, wait_for

BATCHES, BATCH_LOOPS = 30, 4000
VMS, BATCHES_PER_VM, BATCH_EXITS = 10, 10, 300
SETTLE_SECONDS = 1.5  # for a tool's start-up, or the last one's end, to be over


def undisturbed(times_ns):
    """A shared machine's speed halves now and then, and never doubles: so the lower quartile."""
    times_ns = sorted(times_ns)
    return times_ns[len(times_ns) // 4]


def added_figures(event, times_ns, peer, most):
    """From each trial's time for one event, round by round."""
    bare = times_ns.pop("bare")
    added = {name: [t - b for t, b in zip(times, bare)] for name, times in times_ns.items()}
    yield Figure(f"{event}, with no tool", median(bare), "ns")
    for name, times in added.items():
        yield Figure(f"added by {name}", median(times), "ns")
    for name in filter(lambda name: name.startswith("virtprof"), added):
        ratio = paired_ratio(added[name], added[peer])
        yield Figure(f"{name} / {peer}", ratio, most=most if name == "virtprof" else None)


def batch_switch_ns(host):
    command = f"taskset -c {host.cpu} perf bench sched pipe -l {BATCH_LOOPS}".split()
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return float(re.search(r"([\d.]+) usecs/op", output)[1]) * 1000 / 2  # there and back


def switch(host, crowd, is_brief):
    def switch_ns():
        time.sleep(SETTLE_SECONDS)
        return undisturbed(batch_switch_ns(host) for _ in range(1 if is_brief else BATCHES))

    crowd.disperse()
    data = host.new_path("data")

    def under(command, is_ready):
        data.unlink(missing_ok=True)
        tool = Tool(host, ["taskset", "-c", host.other_cpus[0], *command])
        wait_for(lambda: is_ready(tool) or tool.process.poll() is not None, "the tool to start")
        result = switch_ns()
        tool.interrupt()
        return result

    times_ns = interleave(
        1 if is_brief else 15,
        bare=switch_ns,
        virtprof=lambda: under(
            [VIRTPROF, "record", "-o", data], lambda tool: "Recording to" in tool.output
        ),
        runqlat=lambda: under(["stdbuf", "-oL", "runqlat"], lambda tool: "Tracing" in tool.output),
        **{
            "perf sched record": lambda: under(
                ["perf", "sched", "record", "-o", data],
                lambda _: data.exists() and data.stat().st_size,
            )
        },
    )
    yield from added_figures("a switch", times_ns, "runqlat", most=0.6)


def vm_exit(host, crowd, is_brief):
    """In the lab, which is emulated: only the ratio means anything."""
    crowd.disperse()
    with Lab(host.folder) as lab:
        data = lab.new_path("data")
        for guest in lab.web, lab.db:
            guest.pause()  # Even idle, it takes CPU.

        def exit_ns(tool=""):
            """The tool runs the workload twice: under emulation, its start-up outlasts a pause."""
            vm = (
                f"taskset -c {lab.cpu} tinyvm -mode timed -count {BATCH_EXITS}"
                f" -batches {BATCHES_PER_VM};"
            )
            vms = vm * (1 if is_brief else VMS)
            workload = shlex.quote(f"({vms}) >/dev/null; sleep {SETTLE_SECONDS}; {vms}")
            output = lab.run(
                f"rm -f {data}; taskset -c {lab.other_cpus[0]} {tool} sh -c {workload}"
            )
            return undisturbed(map(float, re.findall(r"([\d.]+) ns each", output.stdout)))

        def classic_exit_ns():
            with lab.scene():
                lab.hide_svm_types()
                return exit_ns(f"virtprof record -o {data} --")

        times_ns = interleave(
            1 if is_brief else 24,
            bare=exit_ns,
            virtprof=lambda: exit_ns(f"virtprof record -o {data} --"),
            **{
                "virtprof with the classic hook": classic_exit_ns,
                "perf kvm stat record": lambda: exit_ns(f"perf kvm -o {data} stat record -a --"),
            },
        )
    yield from added_figures("a VM exit", times_ns, "perf kvm stat record", most=0.5)
