"""Which CPU limit held a tenant, and who used it, against each cgroup's own cpu.stat."""

import os
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from pytest import approx

from harness.cgroup import Cgroup
from harness.host import everywhere
from harness.real_time import hold_real_time
from harness.recording import Recording
from harness.server import Server

pytestmark = pytest.mark.slow


@pytest.fixture
def pool(host):
    """A parent cgroup, which whatever else this machine is doing gives way to."""
    group = Cgroup(f"virtprof-pool-{os.getpid()}")
    group.weigh(32)
    yield group
    host.stop_all()
    group.remove()


def container(host, pool, name, command=("spin",), **options):
    cgroup = f"{pool.path}/lxc.payload.{name}"
    return host.container(name, command, cpus=[host.cpu], cgroup=cgroup, **options)


def quota_findings(recording, *options):
    rows = recording.rows("findings", "--tenant", "pooled-*", *options)
    return {(row["tenant"], row["code"]): row for row in rows if row["code"].endswith("-quota")}


def waited(recording, victim, *options, **where):
    return recording.total("steal", "wait_ns", *options, victim=victim, **where)


def follow(finding):
    subprocess.run(finding["command"], shell=True, check=True)


def record(host, *options, **more):
    return host.record("-F", 0, *options, **{"seconds": 2, **more})


@pytest.mark.parametrize("without", [[], ["--without", "bpf"]], ids=["bpf", "no-bpf"])
def test_two_vms_share_a_limit_and_the_advice_clears_it(host, pool, without):
    hog = host.vm("pooled-hog", cpus=[host.cpu], cgroup=f"{pool.path}/hog")
    meek = host.vm("pooled-meek", cpus=[host.cpu], cgroup=f"{pool.path}/meek")
    hog.cgroup.weigh(4)
    pool.limit(0.3, period_us=50_000)
    recording = record(host, *without, watch=[hog, meek])

    used = recording.truth.usage(hog) / (recording.truth.usage(hog) + recording.truth.usage(meek))
    quota_ns = recording.row("tenants", tenant="pooled-meek")["quota_ns"]
    shared_ns = waited(recording, "pooled-meek", cause="shared-quota")
    assert shared_ns + waited(recording, "pooled-meek", cause="quota") == quota_ns
    assert shared_ns == approx(quota_ns, rel=0.01) and recording.share(quota_ns) > 0.3
    blamed_ns = waited(recording, "pooled-meek", cause="shared-quota", culprit="pooled-hog")
    assert blamed_ns / shared_ns == approx(used, abs=0.05)

    found = quota_findings(recording)
    assert set(found) == {("pooled-meek", "shared-quota")}
    finding = found["pooled-meek", "shared-quota"]
    assert f"/{pool.path} " in finding["finding"] and "VM pooled-hog used" in finding["finding"]
    assert finding["culprit"] == "pooled-hog"
    follow(finding)
    assert not quota_findings(record(host, seconds=1))


@everywhere
def test_the_limit_that_throttled_is_named_in_each_window(host, pool):
    """Its own limit is the tightest throughout, but a neighbour comes to use up their parent's."""
    meek = container(host, pool, "pooled-meek", limit=0.2)
    pool.limit(0.3)
    hog = container(host, pool, "pooled-hog")
    hog.cgroup.weigh(9)
    os.kill(hog.pid, signal.SIGSTOP)
    counted = []

    def count():
        counted.append((time.monotonic_ns(), meek.cgroup.throttled_ns(), pool.throttled_ns()))

    def wake_the_hog():
        count()
        time.sleep(2.2)
        count()
        os.kill(hog.pid, signal.SIGCONT)
        time.sleep(0.5)
        count()
        time.sleep(2.4)
        count()

    recording = record(host, seconds=None, during=wake_the_hog)
    own, parents = ([b[i] - a[i] for a, b in (counted[:2], counted[2:])] for i in (1, 2))
    assert parents[0] < own[0] / 10 and own[1] < parents[1] / 10, "the scene is not as staged"
    woke = (counted[1][0] - recording.window()[0]) / 1e9
    before, after = ["--to", str(int(woke))], ["--from", str(int(woke) + 1)]

    assert set(quota_findings(recording, *before)) == {("pooled-meek", "own-quota")}
    finding = quota_findings(recording, *before)["pooled-meek", "own-quota"]
    assert "its own CPU limit" in finding["finding"] and "allows only 0.3" in finding["advice"]
    found = quota_findings(recording, *after)
    assert set(found) == {("pooled-meek", "shared-quota")}
    assert found["pooled-meek", "shared-quota"]["culprit"] == "pooled-hog"


def test_a_parents_limit_is_named_for_its_only_tenant_and_known_to_have_been_raised(host, pool):
    container(host, pool, "pooled-alone")
    pool.limit(0.25)
    recording = record(host, seconds=1)
    [finding] = quota_findings(recording).values()
    assert finding["code"] == "own-quota" and f"cgroup /{pool.path} for" in finding["finding"]
    assert not waited(recording, "pooled-alone", cause="shared-quota")

    def raise_it():
        time.sleep(1.2)
        follow(finding)
        time.sleep(1.9)

    recording = record(host, seconds=None, during=raise_it)
    [finding] = quota_findings(recording, "--to", "1").values()
    assert "limit was 25%" in finding["evidence"] and finding["command"] is None
    assert not quota_findings(recording, "--from", "2")


def test_the_hosts_own_processes_can_use_up_a_shared_limit(host, pool):
    container(host, pool, "pooled-meek")
    host.process(["spin"], cpus=[host.cpu], cgroup=f"{pool.path}/session").cgroup.weigh(9)
    pool.limit(0.3, period_us=50_000)
    [finding] = quota_findings(record(host)).values()
    assert (finding["code"], finding["culprit"]) == ("shared-quota", "host")


def test_a_crowd_under_one_limit_is_explained_in_every_interval(host, pool):
    """So many make a large host, whose detail periods are longer than this recording."""
    pool.limit(0.5)
    command = ["sh", "-c", "kill -STOP $$; while :; do :; done"]
    crowd = [
        host.process(command, cpus=[host.cpu], cgroup=f"{pool.path}/lxc.payload.pooled-{number}")
        for number in range(110)
    ]
    for tenant in crowd:
        os.waitpid(tenant.pid, os.WUNTRACED)
    for tenant in crowd:
        os.kill(tenant.pid, signal.SIGCONT)
    recording = record(host, seconds=3)
    for tenant in crowd:
        os.kill(tenant.pid, signal.SIGKILL)

    window = ["--tenant", "pooled-*", "--from", "1", "--to", "2"]
    quota_ns = recording.total("tenants", "quota_ns", *window)
    assert recording.total("steal", "wait_ns", *window, cause="shared-quota") == quota_ns > 1e9


def test_a_real_time_tenant_gets_no_advice_on_cpus_as_victim_or_as_culprit(host):
    held = host.container("pooled-fifo", cpus=[host.cpu], limit=0.1)
    hold_real_time(held, 0.3)
    host.container("behind", cpus=[host.cpu]).cgroup.weigh(32)
    recording = record(host, watch=[held])
    assert recording.truth.throttled(held) == 0 and recording.truth.run(held) > 0.2

    [finding] = quota_findings(recording).values()
    assert "real-time limit" in finding["finding"] and "30% of each CPU" in finding["evidence"]
    assert "cpu.rt_runtime_us" in finding["advice"] and finding["command"] is None
    finding = recording.row("findings", code="noisy-neighbour", tenant="behind")
    assert finding["culprit"] == "pooled-fifo"
    # Where another CPU is spare, the advice is to use that.
    assert "real-time threads" in finding["advice"] or "Let it use" in finding["advice"]


def test_a_new_pinning_is_seen_at_once_among_many_tenants(host):
    for number in range(80):
        host.process(["sleep", 100], cgroup=f"lxc.payload.idle-{number}")
    late = host.container("late", cpus=host.cpus)

    def pin():
        time.sleep(1.2)
        os.sched_setaffinity(late.pid, [host.cpu])
        time.sleep(0.2)

    path = record(host, seconds=None, during=pin).path
    query = """SELECT t.cpus, f.cpus AS former, until_ns
        FROM tenant AS t JOIN former_pinning AS f ON f.tenant = t.id WHERE name = 'late'"""
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        [(cpus, former, until_ns)] = database.execute(query)
    assert cpus == str(host.cpu) != former and until_ns >= 1e9


def record_one_interval(host):
    """Gives what ends it, and returns the recording."""
    folder = host.new_path("flight")
    server = Server(host, "--dir", folder, "-F", 0, "--interval", 60)

    def stop():
        server.stop()
        return Recording(folder / "live.data")

    return stop


def test_a_container_that_has_ended_was_held_by_its_own_limit(host, pool):
    """Its counters have gone by the reading, and the parent's have moved for another's sake."""
    pool.limit(0.6)
    job = container(host, pool, "pooled-job", limit=0.1)
    stop = record_one_interval(host)
    time.sleep(1.5)
    job.stop()
    container(host, pool, "pooled-later")
    time.sleep(0.5)
    recording = stop()
    quota_ns = recording.row("tenants", tenant="pooled-job")["quota_ns"]
    assert quota_ns > 1e9 and pool.throttled_ns() > 0
    assert waited(recording, "pooled-job", cause="shared-quota") <= pool.throttled_ns()


def test_a_container_that_restarts_shares_nothing_with_its_last_life(host, pool):
    first = container(host, pool, "pooled-web", limit=0.2)
    stop = record_one_interval(host)
    time.sleep(0.7)
    first.stop()
    container(host, pool, "pooled-web", limit=0.2)
    time.sleep(0.7)
    recording = stop()
    assert waited(recording, "pooled-web", cause="quota") > 0.7e9
    assert waited(recording, "pooled-web", cause="shared-quota") == 0
