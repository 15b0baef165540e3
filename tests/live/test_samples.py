"""Samples: whose they are, who waited meanwhile, and what was lost."""

import subprocess

import pytest
from pytest import approx

from harness.host import everywhere

pytestmark = pytest.mark.slow

HZ = 997
both_samplers = pytest.mark.parametrize("options", [(), ("--without", "bpf")], ids=["bpf", "perf"])


def seconds_sampled(recording, *options, **where):
    return recording.total("functions", "self_samples", *options, **where) / HZ


def share_sampled(recording, *options, **where):
    return recording.share(seconds_sampled(recording, *options, **where) * 1e9)


@pytest.fixture(scope="module")
def crowd(module_host):
    """Four busy tenants on one CPU. One is limited, so that the shares differ."""
    cpus = [module_host.cpu]
    tenants = [module_host.container(name, cpus=cpus) for name in ("ash", "birch", "cedar")]
    tenants.append(module_host.container("dogwood", cpus=cpus, limit=0.1))
    recording = module_host.record("-F", HZ, seconds=5, watch=tenants)
    module_host.stop_all()
    return recording, tenants


def test_a_victims_samples_match_its_wait(crowd):
    recording, tenants = crowd
    for victim in tenants:
        waited = share_sampled(recording, "--victim", victim.name)
        assert waited == approx(recording.truth.wait(victim), abs=0.05)


def test_a_victims_samples_are_of_those_who_ran_instead(crowd):
    recording, tenants = crowd
    for victim in tenants:
        for other in tenants:
            ran = 0 if other is victim else recording.truth.run(other)
            share = share_sampled(recording, "--victim", victim.name, tenant=other.name)
            assert share == approx(ran, abs=0.05), (victim.name, other.name)


def test_a_victims_samples_name_the_functions_that_ran(crowd):
    recording, _ = crowd
    alpha, beta = (
        seconds_sampled(recording, "--victim", "dogwood", function=name)
        for name in ("hot_alpha", "hot_beta")
    )
    assert alpha / (alpha + beta) == approx(0.75, abs=0.05)


def test_a_tenant_on_another_cpu_is_no_culprit(host):
    if len(host.cpus) < 2:
        pytest.skip("this machine has one CPU")
    host.container("victim", cpus=[host.cpu])
    host.container("beside", cpus=[host.cpu])
    host.container("elsewhere", cpus=host.other_cpus)
    recording = host.record("-F", HZ, seconds=1)
    assert seconds_sampled(recording, tenant="elsewhere") > 0
    assert seconds_sampled(recording, "--victim", "victim", tenant="beside") > 0
    assert seconds_sampled(recording, "--victim", "victim", tenant="elsewhere") == 0


@both_samplers
def test_a_containers_process_has_its_own_pid_user_and_stack(host, options):
    passwd = {"etc/passwd": "lumberjack:x:4242:4242::/:/bin/sh\n"}
    box = host.container("box", cpus=[host.cpu], uid=4242, files=passwd)
    recording = host.record("-F", HZ, *options, seconds=2, watch=[box])

    row = recording.row("processes", tenant="box")
    assert (row["process"], row["host_pid"], row["pid"]) == ("spin", box.pid, 1)
    assert row["user"] == "lumberjack"
    assert share_sampled(recording, tenant="box") == approx(recording.truth.run(box), abs=0.05)
    main = recording.row("functions", tenant="box", function="main")
    assert main["inclusive_samples"] >= 0.9 * row["samples"]

    samples = recording.total("tenants", "samples")
    assert samples == recording.total("processes", "samples")
    assert samples == recording.total("functions", "self_samples", "--idle")


@everywhere
@both_samplers
def test_a_guests_samples_are_its_vms_and_never_named_as_the_vmms(host, options):
    host.vm("kiln", cpus=[host.cpu])
    recording = host.record("-F", 199, *options, seconds=1)
    guest = recording.rows("functions", tenant="kiln", space="guest-user")
    samples = recording.row("tenants", tenant="kiln")["samples"]
    assert sum(row["self_samples"] for row in guest) > samples / 2
    assert not any(row["module"] == "tinyvm" for row in guest)


@both_samplers
def test_a_reused_tid_starts_afresh(host, options):
    pids = [0]

    def live_twice():
        for name, milliseconds in ("first", 500), ("second", 200):
            command = ["reborn", pids[-1], milliseconds]
            life = host.process(command, [host.cpu], f"lxc.payload.{name}", stdout=subprocess.PIPE)
            pids.append(int(life.process.stdout.readline()))

    recording = host.record("-F", HZ, *options, seconds=None, during=live_twice)
    assert pids[1] == pids[2]
    for name, seconds in ("first", 0.5), ("second", 0.2):
        samples = recording.total("processes", "samples", tenant=name, host_pid=pids[1])
        assert samples / HZ == approx(seconds, abs=0.1)


def test_a_guest_that_is_not_linux_gets_one_warning_and_keeps_its_samples(host):
    host.vm("kiln", cpus=[host.cpu])
    host.vm("other", mode="idle")
    recording = host.record("--guest-memory=k*", seconds=2)
    [warning] = [text for text in recording.warnings if "--guest-memory" in text]
    assert warning.startswith("kiln: ") and "no Linux kernel" in warning
    assert seconds_sampled(recording, tenant="kiln", space="guest-user") > 0


def test_a_glob_that_matches_no_guest_is_said(host):
    recording = host.record("--guest-memory=no-such-*", seconds=0.2)
    assert "--guest-memory: no guest matches" in recording.stderr
