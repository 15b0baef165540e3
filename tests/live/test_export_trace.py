"""The timeline around a live recording's stalls."""

import subprocess

import pytest

from harness.program import WORKLOADS, words
from harness.timeline import timeline

pytestmark = pytest.mark.slow


def test_a_freeze_shows_who_had_the_cpu(host):
    vm = host.vm("web-01", cpus=[host.cpu])
    spin = ["timeout", 0.3, "chrt", "-f", 10, WORKLOADS / "spin"]
    command = words(["chrt", "-f", 60, "taskset", "-c", host.cpu, *spin])
    recording = host.record(seconds=None, during=lambda: subprocess.run(command))
    tracks = timeline(recording.path)

    stall = max(tracks["web-01", "vCPU 0 stalls"], key=lambda each: each.duration_ns)
    start_ns, end_ns = stall.start_ns, stall.start_ns + stall.duration_ns

    def share(slices):
        spans = [(each.start_ns, each.start_ns + each.duration_ns) for each in slices]
        return sum(max(min(b, end_ns) - max(a, start_ns), 0) for a, b in spans) / stall.duration_ns

    on_cpu = tracks["CPUs", f"CPU {host.cpu}"]
    assert share(each for each in on_cpu if each.name.endswith(": spin")) > 0.5
    assert share(tracks["web-01", "vCPU 0"]) < 0.1
    assert vm.tids[0] in {each.details.get("host_tid") for each in on_cpu}
