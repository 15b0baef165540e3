"""The time that a tool adds to each event, seen by a workload that does little else."""

import re
import subprocess
import time
from statistics import median

from bench.measure import Figure, Tool, interleave, paired_ratio
from harness.lab import Lab
from harness.program import VIRTPROF, wait_for

PIPE_LOOPS = 100_000


def added_figures(event, times_ns, peer, most):
    """From each trial's time for one event, round by round."""
    bare = times_ns.pop("bare")
    added = {name: [t - b for t, b in zip(times, bare)] for name, times in times_ns.items()}
    yield Figure(f"{event}, with no tool", median(bare), "ns")
    for name, times in added.items():
        yield Figure(f"added by {name}", median(times), "ns")
    yield Figure(f"virtprof / {peer}", paired_ratio(added["virtprof"], added[peer]), most=most)


def switch_ns(host, loops):
    command = ["taskset", "-c", str(host.cpu), "perf", "bench", "sched", "pipe", "-l", str(loops)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return float(re.search(r"([\d.]+) usecs/op", output)[1]) * 1000 / 2  # there and back


def switch(host, crowd, is_brief):
    crowd.disperse()
    loops = PIPE_LOOPS // 10 if is_brief else PIPE_LOOPS
    data = host.new_path("data")

    def under(command, is_ready):
        data.unlink(missing_ok=True)
        tool = Tool(host, ["taskset", "-c", host.other_cpus[0], *command])
        wait_for(lambda: is_ready(tool) or tool.process.poll() is not None, "the tool to start")
        time.sleep(0.3)
        result = switch_ns(host, loops)
        tool.interrupt()
        return result

    times_ns = interleave(
        1 if is_brief else 15,
        bare=lambda: switch_ns(host, loops),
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
    with Lab(host.folder, "default") as lab:
        data = lab.new_path("data")

        def exit_ns(*tool):
            """The tool runs the workload, so it is ready by then."""
            workload = (
                f"taskset -c {lab.cpu} tinyvm -mode timed -count {2000 if is_brief else 20000}"
            )
            output = lab.run(
                f"rm -f {data}; taskset -c {lab.other_cpus[0]} {' '.join(tool)} {workload}"
            )
            return float(re.search(r"([\d.]+) ns each", output.stdout)[1])

        times_ns = interleave(
            1 if is_brief else 5,
            bare=exit_ns,
            virtprof=lambda: exit_ns(f"virtprof record -o {data} --"),
            **{"perf kvm stat record": lambda: exit_ns(f"perf kvm -o {data} stat record -a --")},
        )
    yield from added_figures("a VM exit", times_ns, "perf kvm stat record", most=0.5)
