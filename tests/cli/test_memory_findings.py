"""The views and findings of memory, on staged recordings."""

import pytest

from harness.memory import MIB
from harness.stage import stage

GIB = 1024 * MIB
HOST = f"""
meta measures_memory=1
meta knows_blocked=1
meta has_systemd=1
meta cgroup_version=2
meta memory_mount=/sys/fs/cgroup
meta cgroup_mount=/sys/fs/cgroup
meta memory_available_bytes={8 * GIB}
tenant id=1 name=host key=host#1 kind=host
tenant id=2 name=web key=web#2 kind=vm cgroup=/pool.slice/web.scope
tenant id=3 name=job key=job#3 kind=container cgroup=/pool.slice/job.scope
"""
BUSY = "usage tenant=2 role=vcpu cpu_ns=1s wait_ns=0\n"
SHARED = f"cause=shared-limit cgroup=/pool.slice setting=memory.max limit_bytes={4 * GIB}"


def footprint(tenant, resident, swapped=0):
    return (
        f"footprint tenant={tenant} readings=1 resident_bytes={resident} swapped_bytes={swapped}\n"
    )


def stalled(shortage, swapped=GIB, job_bytes=3 * GIB):
    return f"""
        usage tenant=2 role=vcpu cpu_ns=200ms wait_ns=0
        blocked_time tenant=2 role=vcpu cause=memory blocked_ns=800ms
        shortage tenant=2 lost_ns=800ms {shortage}
        {footprint(2, GIB, swapped)}{footprint(3, job_bytes)}"""


@pytest.fixture
def staged(tmp_path):
    return lambda script: stage(tmp_path / "staged.data", HOST + script)


def test_a_level_is_the_mean_of_any_window_across_roll_ups(staged):
    recording = staged(f"{footprint(2, GIB)}seconds 90\n{footprint(2, 4 * GIB)}seconds 45")
    assert recording.row("memory", tenant="web")["resident_bytes"] == 2 * GIB
    late = recording.row("memory", "--from", "100", tenant="web")
    assert late["resident_bytes"] == 4 * GIB
    assert late["huge_bytes"] is late["remote_fraction"] is late["major_faults"] is None


def test_a_short_shortage_in_a_long_recording_is_an_incident(staged):
    trouble = stalled(f"{SHARED} culprit=3 reason=grew")
    recording = staged(f"{BUSY}seconds 200\n{trouble}seconds 3\n{BUSY}seconds 200")
    [finding] = recording.rows("findings", tenant="web")
    assert (finding["code"], finding["culprit"]) == ("host-memory", "job")
    assert (finding["start_ns"], finding["end_ns"]) == (200e9, 203e9)
    assert "80% of the time" in finding["finding"]
    assert finding["command"] == "systemctl set-property --runtime pool.slice MemoryMax=6400M"


@pytest.mark.parametrize(
    "trouble",
    [
        stalled(SHARED, swapped=6 * GIB),
        stalled(SHARED, swapped=0),
        stalled(SHARED.replace("/pool.slice", "/kubepods.slice")),
    ],
    ids=["the host has no room", "only files are read again", "the kubelet would undo it"],
)
def test_no_command_is_printed_that_might_not_help(staged, trouble):
    assert staged(f"{trouble}seconds 5").row("findings", code="host-memory")["command"] is None


def test_no_command_acts_on_a_limit_that_a_container_set_inside_itself(staged):
    limit = SHARED.replace("shared-limit", "own-limit")
    limit = limit.replace("/pool.slice", "/pool.slice/job.scope/system.slice")
    trouble = stalled(limit).replace("tenant=3", "tenant=1").replace("tenant=2", "tenant=3")
    finding = staged(f"{trouble}seconds 5").row("findings", code="host-memory", tenant="job")
    assert "Raise the limit to" in finding["advice"] and finding["command"] is None


def test_a_smaller_tenant_is_not_blamed_for_holding_memory(staged):
    trouble = stalled(f"{SHARED} culprit=3 reason=holds", job_bytes=GIB // 2)
    finding = staged(f"{trouble}seconds 5").row("findings", code="host-memory")
    assert finding["culprit"] is None and "contends with container job" in finding["finding"]


def two_nodes(memory, run_ms, idle_ms):
    lines = ["meta has_nodes=1", BUSY, footprint(2, 4 * GIB)]
    for node in 0, 1:
        lines += [
            f"cpu cpu={node} node={node}",
            f"cpu_time cpu={node} wall_ns=1s idle_ns={idle_ms[node]}ms",
            f"node_memory tenant=2 node={node} bytes={memory[node] * GIB}",
            f"placement tenant=2 cpu={node} run_ns={run_ms[node]}ms",
        ]
    return "\n".join([*lines, "seconds 10"])


def test_a_guest_that_spans_nodes_with_its_memory_is_not_remote(staged):
    recording = staged(two_nodes(memory=(2, 2), run_ms=(500, 500), idle_ms=(500, 500)))
    assert recording.row("memory", tenant="web")["remote_fraction"] == 0
    assert not recording.rows("findings", code="remote-memory")


@pytest.mark.parametrize("idle_ms, node", [(1000, 1), (100, 0)])
def test_it_moves_to_its_memory_only_if_that_node_has_idle_cpus(staged, idle_ms, node):
    recording = staged(two_nodes(memory=(0, 4), run_ms=(1000, 0), idle_ms=(0, idle_ms)))
    finding = recording.row("findings", code="remote-memory")
    assert "100% of its memory" in finding["finding"]
    assert finding["advice"].startswith(f"Keep it to node {node}")
