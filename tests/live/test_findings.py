"""Each fault, staged for real, gives its finding; and a host without it gives none."""

import json
from pathlib import Path

import pytest

from harness.skips import skip_even_in_ci
from harness.terminal import Terminal

pytestmark = pytest.mark.slow


def favour(tenant):
    """Whatever else this machine is doing gives way to it, so that the staged fault stands out."""
    tenant.cgroup.weigh(10)
    return tenant


def codes(recording, tenant):
    return {row["code"] for row in recording.rows("findings", "--tenant", tenant.name)}


def ticks(cpus):
    """Those that were idle, and all of them."""
    lines = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    rows = [list(map(int, line[1:9])) for line in lines if line[0] in {f"cpu{n}" for n in cpus}]
    return sum(row[3] + row[4] for row in rows), sum(map(sum, rows))


def test_a_neighbour_is_named_and_so_is_the_pinning(host):
    web = favour(host.vm("web", cpus=[host.cpu]))
    favour(host.container("batch", cpus=[host.cpu]))
    recorder = host.start_recording("-d", 2)
    before = ticks(host.other_cpus)
    recording = recorder.wait()
    idle, total = (end - start for start, end in zip(before, ticks(host.other_cpus)))

    finding = recording.row("findings", code="noisy-neighbour", tenant="web")
    assert "behind container batch (spin, in hot_alpha)" in finding["finding"]
    assert not codes(recording, web) & {"own-quota", "own-threads"}
    assert finding["culprit"] is None and "They contend" in finding["evidence"]
    assert not recording.rows("findings", code="noisy-neighbour", tenant="batch")
    if idle < 0.75 * total:
        skip_even_in_ci("something else keeps the other CPUs busy, so the pinning is no fault")
    assert f"pinned to CPU {host.cpu}," in finding["evidence"] and finding["covers"] == "pinning"


def test_a_limit_is_the_tenants_own(host):
    web = favour(host.vm("web", cpus=[host.cpu], limit=0.25))
    recording = host.record(seconds=2)
    finding = recording.row("findings", code="own-quota", tenant="web")
    assert finding["severity"] == "critical" and "limit is 25% of a CPU" in finding["evidence"]
    assert "noisy-neighbour" not in codes(recording, web)


def test_own_threads_and_host_work(host):
    web = favour(host.vm("web", cpus=[host.cpu], vcpus=2))
    recording = host.record(seconds=1)
    assert "own-threads" in codes(recording, web)
    web.stop()

    db = favour(host.vm("db", cpus=[host.cpu]))
    favour(host.process(["spin"], cpus=[host.cpu], cgroup="virtprof-backup.service"))
    recording = host.record(seconds=1)
    finding = recording.row("findings", code="host-work", tenant="db")
    assert "behind service virtprof-backup" in finding["finding"]
    assert not codes(recording, db) & {"own-threads", "noisy-neighbour"}


def test_top_follows_the_host_in_batch_mode(host, virtprof):
    favour(host.vm("web", cpus=[host.cpu]))
    favour(host.container("batch", cpus=[host.cpu]))
    # It looks on from the other CPUs, so that it is no culprit itself.
    aside = ["taskset", "-c", ",".join(map(str, host.other_cpus))]
    result = virtprof("top", "-b", "-n", 3, "-d", 0.5, "--format", "json", prefix=aside)
    frames = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(frames) == 3
    for frame in frames:
        [web] = [row for row in frame["rows"] if row["tenant"] == "web"]
        # A vCPU that spins is always running or waiting, and each frame holds one interval.
        assert web["cpu_ns"] + web["steal_ns"] == pytest.approx(frame["duration_ns"], rel=0.25)
    assert "batch" in [row["culprit"] for f in frames for row in f["rows"] if row["kind"] == "vm"]


def test_top_on_a_terminal_sees_a_tenant_come_and_holds_it_while_paused(host, tmp_path):
    favour(host.vm("web", cpus=[host.cpu]))
    with Terminal(tmp_path, "top", "-d", 0.3) as top:
        top.expect(r"^web +[0-9]")
        batch = favour(host.container("batch", cpus=[host.cpu]))
        top.expect(r"^web +[0-9].* batch$")
        top.press("/", "batch", "Enter", "Enter", "f")
        top.expect(r"hot_alpha")
        top.press("Space")
        top.expect(r"^PAUSED")
        batch.stop()
        top.press("Escape")
        top.expect(r"CULPRIT\nbatch +[1-9].*\n\n")
        top.press("Space")
        top.expect(r"CULPRIT\n\n")
        top.press("q")
        top.expect(r"status 0 echo$")
