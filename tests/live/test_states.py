"""The states that the kernel alone shows: stopped, frozen and logging dirty pages."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.cgroup import IS_V2, MOUNT
from harness.program import wait_for


def unique(name):
    return f"{name}-{os.getpid()}"


def states(rows):
    return {row["tenant"]: (row["state"], row["state_reason"]) for row in rows}


def stop(vm):
    os.kill(vm.pid, signal.SIGSTOP)
    for tid in vm.pid, *vm.tids:
        wait_for(lambda: ") T " in Path(f"/proc/{tid}/stat").read_text(), "the VM to stop")


@contextmanager
def frozen_by_v2(container):
    folder = (MOUNT if IS_V2 else MOUNT / "unified") / container.cgroup.path
    if not folder.exists():
        pytest.skip("this machine has no cgroup v2")
    (folder / "cgroup.freeze").write_text("1")
    wait_for(lambda: "frozen 1" in (folder / "cgroup.events").read_text(), "the freezer")
    yield
    (folder / "cgroup.freeze").write_text("0")


@contextmanager
def frozen_by_v1(container):
    folder = MOUNT / "freezer" / container.cgroup.path
    if not folder.parent.exists():
        pytest.skip("this machine has no freezer of cgroup v1")
    folder.mkdir()
    try:
        (folder / "cgroup.procs").write_text(str(container.pid))
        (folder / "freezer.state").write_text("FROZEN")
        wait_for(lambda: (folder / "freezer.state").read_text() == "FROZEN\n", "the freezer")
        yield
    finally:
        (folder / "freezer.state").write_text("THAWED")
        (folder.parent / "cgroup.procs").write_text(str(container.pid))
        folder.rmdir()


@pytest.mark.parametrize("frozen", [frozen_by_v2, *([] if IS_V2 else [frozen_by_v1])])
def test_a_frozen_container_is_paused_and_an_idle_one_is_not(host, virtprof, frozen):
    cold = host.container(unique("cold"), limit=0.05)
    idle = host.container(unique("idle"), ["nap", 600_000_000])
    with frozen(cold):
        listed = states(virtprof("list", "--format", "json").rows)
        recorded = states(host.record("-F", 0, seconds=0.3).rows("tenants"))
    for found in listed, recorded:
        assert (found[cold.name], found[idle.name]) == (("paused", "frozen"), ("running", None))
    assert listed["host"] == (None, None)
    assert states(virtprof("list", "--format", "json").rows)[cold.name] == ("running", None)


@pytest.mark.parametrize("options", [[], ["--without", "bpf"]], ids=["bpf", "no bpf"])
def test_a_stopped_vm_is_paused_until_the_advice_is_followed(host, options):
    vm = host.vm(unique("held"), mode="idle")
    sleeper = host.vm(unique("sleeper"), mode="idle", options=["-sleep-us", 60_000_000])
    stop(vm)
    recording = host.record("-F", 0, *options, seconds=0.3)
    assert recording.row("tenants", tenant=sleeper.name)["state"] == "running"
    assert recording.rows("findings", tenant=sleeper.name) == []
    finding = recording.row("findings", tenant=vm.name)
    assert finding["code"] == "vm-paused" and "stop signal" in finding["finding"]

    subprocess.run(finding["command"], shell=True, check=True)
    after = host.record("-F", 0, *options, seconds=0.3)
    assert after.row("tenants", tenant=vm.name)["state"] == "running"


def test_a_vm_whose_dirty_pages_are_logged_is_migrating(host):
    logged = host.vm(unique("logged"), limit=0.2, options=["-log-dirty"])
    plain = host.vm(unique("plain"), limit=0.2)
    recording = host.record("-F", 0, seconds=0.5)
    found = states(recording.rows("tenants"))
    assert found[logged.name] == ("migrating", "dirty-logging")
    assert found[plain.name] == ("running", None)
    assert recording.row("findings", code="vm-migrating", tenant=logged.name)
