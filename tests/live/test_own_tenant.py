"""virtprof's work is its own, and not that of the service from which it was started."""

import os
from pathlib import Path

import pytest

from harness.cgroup import entering
from harness.program import wait_for

pytestmark = pytest.mark.slow

# It takes some CPU time, says exactly how much, and ends once the FIFO is opened.
COMMAND = """while read -r ran _ </proc/$$/schedstat && [ $ran -lt 300000000 ]; do :; done
    echo $ran >"$0"; true <"$0".done"""


@pytest.mark.parametrize("options", [(), ("--without", "bpf")], ids=["bpf", "schedstat"])
def test_the_service_keeps_only_the_command(host, options):
    unit = f"ssh-{os.getpid()}.service"
    shell = host.process(["sleep", "600"], cgroup=unit)
    host.container("busy", cpus=[host.cpu])  # so that there is code to name, in a child
    said = host.new_path("ran")
    os.mkfifo(f"{said}.done")
    recorder = host.start_recording(
        *("-F", 10000, "--call-graph", "dwarf", *options, "--", "sh", "-c", COMMAND, said),
        prefix=entering(shell.cgroup.folders),
    )
    before_ns = own_cpu_ns(recorder.pid)
    wait_for(lambda: said.exists() and own_cpu_ns(recorder.pid) > before_ns + 60e6, "work")
    least_ns = own_cpu_ns(recorder.pid) - before_ns
    wait_for(lambda: len(children(recorder.pid)) > 1, "the child that reads ELF files")
    Path(f"{said}.done").write_text("")
    recording = recorder.wait()

    own = recording.row("tenants", tenant="virtprof")
    assert (own["kind"], own["runtime"]) == ("service", "virtprof")
    assert own["cpu_ns"] >= least_ns
    service_ns = recording.row("tenants", tenant=unit)["cpu_ns"]
    assert service_ns == pytest.approx(int(said.read_text()), abs=30e6)
    processes = {row["process"] for row in recording.rows("processes", tenant=unit)}
    assert "sh" in processes and "virtprof-elf" not in processes


def test_children_do_not_inherit_a_real_time_policy(host):
    """One that spun, as libvirt's library does, would hold its CPU for ever."""
    host.container("busy", cpus=[host.cpu])
    recorder = host.start_recording(prefix=["chrt", "--fifo", "1"])
    assert os.sched_getscheduler(recorder.pid) == os.SCHED_FIFO
    wait_for(
        lambda: os.SCHED_OTHER in map(os.sched_getscheduler, children(recorder.pid)),
        "the child that reads ELF files, as an ordinary process",
    )
    recorder.stop()


def own_cpu_ns(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]
