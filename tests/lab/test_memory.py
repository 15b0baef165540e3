"""Busy guests that the host's swap stalls, under limits of their own.

Linux in web-01 is told of a missing page, and idles until it has come. tinyvm cannot be told, so
KVM halts it. Either way, a vCPU sleeps just as it does when its guest has nothing to do.
"""

from types import SimpleNamespace

import pytest

from harness.memory import MIB

pytestmark = [pytest.mark.lab, pytest.mark.variants("default")]

SWAP = "/scratch/swap"
SLICE = "/sys/fs/cgroup/machine.slice"
BY_HAND = f"{SLICE}/by-hand"  # a cgroup that is no unit of systemd's
REMEDIES = {"web-01": "MemoryHigh=", "untold": "MemoryMax=", "unmanaged": f"> {BY_HAND}/memory.max"}
GUESTS = list(REMEDIES)


def await_swap_ins(lab, test):
    """Returns once the number of pages that come from swap in half a second passes TEST."""
    count = "$(awk '/^pswpin/ { print $2 }' /proc/vmstat)"
    lab.run(f"until n={count}; nap 0.5; (({count} - n {test})); do :; done")


def start_tiny_guest(lab, name, launcher):
    tiny = ["tinyvm", "-name", name, "-mode", "touch", "-memory-mib", 32, "-irqchip"]
    lab.start(["choom", "-n", -1000, "--", *launcher, *tiny]).await_output("ready")


@pytest.fixture(scope="module")
def swapped(lab):
    lab.run(f"fallocate -l 600M {SWAP} && mkswap -q {SWAP} && swapon {SWAP}")
    lab.undo.append(lambda: lab.run(f"swapoff {SWAP} && rm {SWAP}"))
    lab.web.start(["hoard", 64, "touch"]).await_output("full")
    start_tiny_guest(
        lab, "untold", "systemd-run -q --scope --slice=machine -u untold -p MemoryMax=24M".split()
    )
    lab.run(f"mkdir {BY_HAND} && echo 24M >{BY_HAND}/memory.max")
    lab.undo.append(lambda: lab.run(f"until rmdir {BY_HAND}; do nap 0.1; done"))
    start_tiny_guest(
        lab, "unmanaged", ["sh", "-c", f'echo $$ >{BY_HAND}/cgroup.procs; exec "$@"', "-"]
    )

    unit = lab.web.cgroup.split("/")[5]
    change = f"systemctl set-property --runtime '{unit}'"
    slow = f"echo $(</sys/block/vdc/dev) riops=%s >{SLICE}/io.max"
    lab.undo.append(lambda: lab.run(f"{slow % 'max'}; {change} MemoryHigh=infinity"))
    lab.run(f"{change} MemoryHigh=64M && {slow % 400}")
    await_swap_ins(lab, "> 0")
    stalled = lab.record("-F", 0)

    commands = [row["command"] for row in stalled.rows("findings", code="host-memory")]
    relieved = None
    if len(commands) == len(GUESTS) and all(
        str(c).startswith(("systemctl ", "echo ")) for c in commands
    ):
        # A quick disk brings the pages back sooner. Only the commands can make them stay.
        lab.run(" && ".join([*commands, slow % "max"]))
        await_swap_ins(lab, "< 10")
        relieved = lab.record("-F", 0, seconds=2)
    return SimpleNamespace(stalled=stalled, relieved=relieved)


def test_only_one_guest_is_told_of_its_missing_pages_and_halts(swapped):
    assert swapped.stalled.total("exits", "sleep_ns", tenant="web-01", reason="hlt") > 0
    assert not swapped.stalled.rows("exits", tenant="untold", reason="hlt")


@pytest.mark.parametrize("name", GUESTS)
def test_the_lost_time_is_memory_and_not_idleness(swapped, name):
    vcpu = swapped.stalled.row("vcpus", tenant=name)
    asleep_ns = vcpu["wall_ns"] - vcpu["run_ns"] - vcpu["wait_ns"]
    memory_ns = swapped.stalled.total(
        "blocked", "blocked_ns", tenant=name, role="vcpu", cause="memory"
    )
    print(f"{memory_ns} ns were memory, of {vcpu}")
    assert memory_ns >= 0.9 * asleep_ns > 0.1 * vcpu["wall_ns"]
    assert vcpu["halted_ns"] < 0.05 * vcpu["wall_ns"]


@pytest.mark.parametrize("name", GUESTS)
def test_its_pages_are_in_swap_and_nobody_is_to_blame(swapped, name):
    row = swapped.stalled.row("memory", tenant=name)
    assert row["swapped_bytes"] > 4 * MIB and row["major_faults"] > 0
    assert not any(row["culprit"] for row in swapped.stalled.rows("blocked", cause="memory"))


@pytest.mark.parametrize("name", GUESTS)
def test_the_hosts_work_of_fetching_pages_is_the_guests(swapped, name):
    assert swapped.stalled.row("indirect", tenant=name, kind="page-in")["cpu_ns"] > 0


@pytest.mark.parametrize("name, setting", REMEDIES.items())
def test_the_finding_names_the_limit_and_its_command_clears_it(swapped, name, setting):
    finding = swapped.stalled.rows("findings", tenant=name)[0]
    assert finding["code"] == "host-memory" and "under its own limit" in finding["finding"]
    assert finding["culprit"] is None and setting in finding["command"]
    assert not swapped.relieved.rows("findings", code="host-memory", tenant=name)
