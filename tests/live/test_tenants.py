"""Finding tenants on a real kernel: `list`, `which`, and their rows in a recording."""

import os
import platform
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness.cgroup import Cgroup
from harness.host import everywhere
from harness.program import CAPPED, wait_for

PASSWD = "root:x:0:0::/:/bin/sh\nonly-in-here:x:4242:4242::/:/bin/sh\n"
ASLEEP = {"mode": "idle", "options": ["-sleep-us", 100_000]}


def unique(name):
    return f"{name}-{os.getpid()}"


@pytest.fixture
def ask(virtprof):
    def run(*arguments, prefix=(), **where):
        rows = virtprof(*arguments, "--format", "json", prefix=prefix).rows
        return [row for row in rows if all(row[name] == value for name, value in where.items())]

    return run


@everywhere
def test_vcpus_are_numbered_from_zero_despite_gaps_in_kvms_ids(host, ask):
    name = unique("kiln")
    options = ["-stride", 2, "-sleep-us", 100_000]
    vm = host.vm(f"{name},debug-threads=on", vcpus=3, mode="idle", options=options)
    threads = {int(task.name) for task in Path(f"/proc/{vm.pid}/task").iterdir()}
    rows = ask("list", "--threads", tenant=name)

    vcpus = [(row["vcpu"], row["host_tid"]) for row in rows if row["role"] == "vcpu"]
    assert vcpus == list(enumerate(vm.tids))
    assert threads <= {row["host_tid"] for row in rows}
    [row] = ask("which", vm.tids[2])
    assert (row["tenant"], row["kind"], row["host_pid"], row["vcpu"]) == (name, "vm", vm.pid, 2)
    assert ask("which", vm.pid)[0]["role"] == "emulator"


def test_vm_without_a_name_goes_by_its_pid(host, ask):
    vm = host.vm(None, **ASLEEP)
    assert ask("which", vm.pid)[0]["tenant"] == f"vm-{vm.pid}"


def test_two_vms_in_one_service_are_two_and_the_rest_is_the_service(host, ask):
    unit = unique("farm") + ".service"
    other = host.process(["sleep", "600"], cgroup=unit)
    vms = [host.vm(unique(name), cgroup=f"{unit}/{name}", **ASLEEP) for name in "ab"]
    found = [ask("which", tenant.pid)[0] for tenant in [*vms, other]]
    assert [(row["tenant"], row["kind"]) for row in found] == [
        (unique("a"), "vm"),
        (unique("b"), "vm"),
        (unit, "service"),
    ]


def test_vm_in_a_pod_is_one_vm_with_a_parent(host, ask):
    container = f"{os.getpid():012x}" + "c" * 52
    host.vm(unique("inpod"), cgroup=f"{unique('kubepods')}/pod12-34/{container}", **ASLEEP)
    [row] = ask("list", tenant=unique("inpod"))
    assert (row["kind"], row["parent"]) == ("vm", container[:12])


@everywhere
def test_host_pid_and_inner_pid_lead_to_each_other(host, ask):
    name = unique("maple")
    container = host.container(name, uid=4242, files={"etc/passwd": PASSWD}, limit=0.05)
    wait_for(lambda: Path(f"/proc/{container.pid}/comm").read_text() == "spin\n", "the command")
    [row] = ask("which", container.pid)
    assert (row["tenant"], row["runtime"], row["pid"]) == (name, "lxc", 1)
    assert row["user"] == "only-in-here"
    assert [row["host_pid"] for row in ask("which", f"{name}:1")] == [container.pid]


@pytest.mark.parametrize("trap", ["fifo", "link out"])
def test_containers_passwd_neither_hangs_nor_leads_to_the_hosts(host, ask, trap):
    container = host.container(unique("trap"), files={"etc/motd": ""}, limit=0.05)
    wait_for(lambda: Path(f"/proc/{container.pid}/comm").read_text() == "spin\n", "the command")
    passwd = container.root / "etc/passwd"
    if trap == "fifo":
        os.mkfifo(passwd)
    else:
        passwd.symlink_to("../../../../../../../../etc/passwd")
    assert ask("which", container.pid)[0]["user"] == "0"


def test_a_passwd_past_the_limit_costs_only_its_own_tenant_its_users(host, ask):
    sizes = {"at-limit": 4 << 20, "past-limit": (4 << 20) + 1, "vast": 1 << 40}
    users = {}
    for name, size in sizes.items():
        container = host.container(unique(name), uid=4242, files={"etc/passwd": PASSWD}, limit=0.05)
        os.truncate(container.root / "etc/passwd", size)
        users[name] = ask("which", container.pid, prefix=CAPPED)[0]["user"]
    assert users == {"at-limit": "only-in-here", "past-limit": "4242", "vast": "4242"}


def test_mistakes_get_a_way_out(host, virtprof):
    name = unique("maple")
    host.container(name, limit=0.05)
    assert f"did you mean {name}" in virtprof("which", f"{name}x:1", status=1).stderr
    assert "list --threads" in virtprof("which", f"{name}:99999", status=1).stderr
    assert "no such process" in virtprof("which", 2**31 - 1, status=1).stderr


def test_empty_cgroup_is_not_listed(host, ask):
    cgroup = Cgroup(f"lxc.payload.{unique('empty')}")
    try:
        assert ask("list", tenant=unique("empty")) == []
    finally:
        cgroup.remove()


@pytest.mark.parametrize("command", [["list"], ["which", 1], ["record", "-d", 1]])
def test_inside_a_pid_namespace_it_stops_and_asks_for_the_hosts(host, virtprof, command):
    unshare = ["unshare", "--pid", "--fork", "--mount-proc"]
    result = virtprof(*command, prefix=unshare, status=1, cwd=host.folder)
    assert "--pid=host" in result.stderr


def test_tenants_that_come_and_go_are_named(host):
    recorder = host.start_recording()
    host.container(unique("brief")).stop()
    vm = host.vm(unique("mayfly"), **ASLEEP)
    # A name can be read only while its VM lives, and a busy machine may not run virtprof that soon.
    wait_for(lambda: is_asleep(recorder.pid), "virtprof to catch up")
    vm.stop()
    recording = recorder.stop()
    assert recording.row("tenants", tenant=unique("mayfly"))["kind"] == "vm"
    assert recording.row("tenants", tenant=unique("brief"))["cpu_ns"] > 0


def is_asleep(pid):
    return "poll" in Path(f"/proc/{pid}/wchan").read_text()


def test_recording_holds_the_scene_with_pinning_and_limits(host):
    host.vm(unique("held"), cpus=[host.cpu], limit=0.25, **ASLEEP)
    host.container(unique("boxed"), cpus=[host.cpu], limit=0.1)
    recording = host.record(seconds=0.3)

    tenants = {row["name"]: row for row in read_table(recording, "tenant")}
    boxed, held = tenants[unique("boxed")], tenants[unique("held")]
    [vcpu] = [row for row in read_table(recording, "vcpu") if row["tenant"] == held["id"]]
    assert (boxed["cpus"], boxed["quota_us"], boxed["weight"]) == (str(host.cpu), 10_000, 100)
    assert (vcpu["cpus"], vcpu["quota_us"], vcpu["period_us"]) == (str(host.cpu), 25_000, 100_000)

    meta = {row["key"]: row["value"] for row in read_table(recording, "meta")}
    assert (meta["hostname"], meta["kernel"]) == (platform.node(), platform.release())
    assert meta["memory_bytes"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert len(read_table(recording, "cpu")) == os.cpu_count()


def read_table(recording, name):
    with closing(sqlite3.connect(f"file:{recording.path}?mode=ro", uri=True)) as database:
        database.row_factory = sqlite3.Row
        return database.execute(f"SELECT * FROM {name}").fetchall()
