"""CPU time that schedstat cannot see, against the cgroups' own counts."""

import os
import signal
import time

import pytest

pytestmark = pytest.mark.slow

BRIEF = ["churn", "-spin-us", 2000, "-count"]


def start(host):
    return host.start_recording("--without", "bpf", "-F", 0)


def cpu_ns(recording, tenant):
    return recording.row("tenants", tenant=tenant)["cpu_ns"]


def test_a_containers_brief_processes_still_count(host):
    maker = host.container("maker", [*BRIEF, 10**6], cpus=[host.cpu])
    recording = host.record("--without", "bpf", "-F", 0, seconds=2, watch=[maker])
    share = recording.share(recording.row("tenants", tenant="maker")["cpu_ns"])
    assert share == pytest.approx(recording.truth.usage(maker), abs=0.03)


def test_a_new_container_counts_from_its_start(host):
    recorder = start(host)
    maker = host.container("maker", [*BRIEF, 10**6], cpus=[host.cpu])
    time.sleep(1.2)
    before_ns = maker.cgroup.usage_ns()
    recording = recorder.stop()
    assert before_ns <= cpu_ns(recording, "maker") <= maker.cgroup.usage_ns() + 20e6


def test_the_hosts_brief_processes_count(host):
    recorder = start(host)
    host.process([*BRIEF, 500], cpus=[host.cpu]).process.wait()
    assert cpu_ns(recorder.stop(), "host") >= 0.9 * 500 * 2e6


def test_a_thread_that_is_moved_counts_once(host):
    homes = [host.container(name, ["nap", 1000000]) for name in ("first", "second")]
    recorder = start(host)
    before = [home.cgroup.usage_ns() for home in homes]
    spinner = host.process(["spin"], cpus=[host.cpu])
    for home, seconds in zip(homes, (3.5, 1.2)):
        home.cgroup.add(spinner.pid)
        time.sleep(seconds)
    os.kill(spinner.pid, signal.SIGSTOP)
    recording = recorder.stop()
    for home, before_ns in zip(homes, before):
        used_ns = home.cgroup.usage_ns() - before_ns
        assert cpu_ns(recording, home.name) == pytest.approx(used_ns, abs=40e6)
