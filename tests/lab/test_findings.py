"""Each kind of command that changes a tenant's CPU is run as it was printed, against real libvirt,
Docker and systemd. It must clear its finding, and leave the tenant that was steady no worse off."""

import shlex

import pytest

from harness.recording import Recording

pytestmark = [pytest.mark.lab, pytest.mark.variants("default")]

QUOTA_CODES = {"own-quota", "shared-quota"}
WAIT_CODES = {"noisy-neighbour", "host-work", "own-threads", "unexplained-wait", "pinning"}
SET_PROPERTY = "systemctl set-property --runtime"
STEADY = "staged-steady.service"
# There it has the same weight as a VM, or as all containers and services together.
OWN_SLICE = "Slice=staged.slice"


def record(lab, cpus, first="true"):
    """In the foreground, since polling for the end would take much of the CPU that is spare."""
    path = lab.new_path("data")
    options = "-F 0 -d 1.5 --without disks,nets,indirect,interrupts,devices,memory,storage"
    lab.run(f"{first} && nice -n -20 taskset -c {cpus} virtprof record -o {path} {options}")
    recording = Recording(lab.fetch(path))
    assert not [warning for warning in recording.warnings if "ledger" in warning]
    return recording


def found(recording, tenant, codes):
    return [row for row in recording.rows("findings", "--tenant", tenant) if row["code"] in codes]


def advice(recording, tenant, codes, start):
    [finding] = found(recording, tenant, codes)
    assert (finding["command"] or "").startswith(start), finding
    return finding["command"]


def waiting(recording, tenant):
    row = recording.row("tenants", tenant=tenant)
    return row["wait_ns"] / (row["cpu_ns"] + row["wait_ns"])


def service(lab, name, command, *properties):
    program = shlex.join(map(str, command))
    options = " ".join(f"-p {each}" for each in properties)
    lab.undo.append(lambda: lab.run(f"systemctl stop {name}.service", status=None))
    lab.run(
        f"systemd-run -q --collect --unit {name} {options} {lab.folder}/build/workloads/{program}"
    )


def lift_at_end(lab, *quotas):
    lifted = " ".join(f"{name}_quota=-1" for name in quotas)
    lab.undo.append(lambda: lab.virsh(f"schedinfo web-01 --live {lifted}"))


def test_a_limit_that_is_raised_holds_nobody_back(lab):
    """A service that is under no limit runs on the other CPU throughout."""
    lab.web.start(["ports", 10**12])
    lab.web.pin([lab.cpu])
    lab.container("batch", ["spin"], cpus=[lab.cpu], limit=0.1)
    service(lab, "staged-job", ["spin"], f"AllowedCPUs={lab.cpu}", "CPUQuota=10%")
    boxed = lab.start(["spin"], cpus=[lab.cpu])
    pool = "/sys/fs/cgroup/staged-pool"
    lab.undo.append(lambda: (boxed.stop(), lab.run(f"rmdir {pool}/* {pool}", status=None)))
    lab.run(
        f"""mkdir -p {pool}/lxc.payload.boxed && echo 10000 >{pool}/cpu.max &&
        echo {boxed.pid} >{pool}/lxc.payload.boxed/cgroup.procs &&
        taskset -pc {lab.cpu} {boxed.pid}"""
    )
    lab.web.limit(0.1)
    service(lab, "staged-steady", ["spin"], OWN_SLICE, f"AllowedCPUs={lab.other_cpus[0]}")

    before = record(lab, lab.other_cpus[0])
    starts = {
        "web-01": "virsh schedinfo web-01 --live vcpu_quota=-1 ",
        "batch": "docker update --cpus ",
        "staged-job.service": f"{SET_PROPERTY} staged-job.service CPUQuota=",
        "boxed": "echo ",
    }
    commands = [advice(before, name, QUOTA_CODES, start) for name, start in starts.items()]
    after = record(lab, lab.other_cpus[0], first=" && ".join(commands))
    for name in starts:
        assert after.row("tenants", tenant=name)["quota_ns"] == 0
        assert not found(after, name, QUOTA_CODES)
    assert waiting(after, STEADY) < waiting(before, STEADY) + 0.1
    [storm] = found(after, "web-01", {"exit-storm"})
    assert "on io exits" in storm["finding"] and "virtio" in storm["advice"]


@pytest.mark.extended
def test_a_limit_on_the_culprit_relieves_its_victim(lab):
    """The other CPU is kept busy, or the advice would be to use it."""
    lab.start(["nice", "-n", 19, "spin"], cpus=lab.other_cpus)
    service(lab, "staged-steady", ["spin", 30_000, 30_000], OWN_SLICE, f"AllowedCPUs={lab.cpu}")

    def relieve(culprit, start):
        before = record(lab, lab.other_cpus[0])
        [finding] = found(before, STEADY, WAIT_CODES)
        assert finding["culprit"] == culprit
        command = advice(before, STEADY, WAIT_CODES, start)
        after = record(lab, lab.other_cpus[0], first=command)
        assert not found(after, STEADY, WAIT_CODES)
        assert waiting(after, STEADY) < waiting(before, STEADY) / 2

    with lab.scene():
        lab.container("batch", ["spin"], cpus=[lab.cpu])
        relieve("batch", "docker update --cpus ")
    with lab.scene():
        service(lab, "staged-job", ["spin"], f"AllowedCPUs={lab.cpu}")
        relieve("staged-job.service", f"{SET_PROPERTY} staged-job.service CPUQuota=")
    lift_at_end(lab, "global")
    lab.web.start(["spin"])
    lab.web.pin([lab.cpu])
    relieve("web-01", "virsh schedinfo web-01 --live global_period=100000 global_quota=")


def stage_vm(lab):
    lab.web.start(["spin"])
    lab.web.pin([lab.cpu])
    return "web-01", "virsh vcpupin web-01 0 "


def stage_container(lab):
    lab.container("batch", ["spin"], cpus=[lab.cpu])
    return "batch", "docker update --cpuset-cpus "


def stage_service(lab):
    service(lab, "staged-job", ["spin"], f"AllowedCPUs={lab.cpu}")
    return "staged-job.service", f"{SET_PROPERTY} staged-job.service AllowedCPUs="


@pytest.mark.parametrize(
    "stage", [stage_vm, stage_container, pytest.param(stage_service, marks=pytest.mark.extended)]
)
def test_a_wider_pinning_relieves_both_tenants(lab, stage):
    """Under emulation our own start-up can keep a CPU busy, so it joins the crowded one."""
    service(lab, "staged-steady", ["spin"], OWN_SLICE, f"AllowedCPUs={lab.cpu}")
    name, start = stage(lab)
    before = record(lab, lab.cpu)
    after = record(lab, lab.cpu, first=advice(before, name, WAIT_CODES, start))
    assert not found(after, name, WAIT_CODES)
    assert waiting(after, STEADY) < waiting(before, STEADY) / 2


@pytest.mark.extended
def test_a_vms_other_threads_are_moved_and_freed(lab):
    lab.web.pin([lab.cpu])
    lab.undo.append(lambda: lab.virsh("emulatorpin web-01 0,1 --live"))
    lab.virsh(f"emulatorpin web-01 {lab.cpu} --live")
    lab.web.start("while :; do dd if=/dev/vdb of=/dev/null bs=4M iflag=direct; done")
    lab.web.start(["spin"])

    def vcpu_wait(recording):
        return recording.share(recording.total("vcpus", "wait_ns", tenant="web-01"))

    before = record(lab, lab.other_cpus[0])
    command = advice(before, "web-01", {"own-threads"}, "virsh emulatorpin web-01 ")
    after = record(lab, lab.other_cpus[0], first=command)
    assert not found(after, "web-01", {"own-threads"})
    assert vcpu_wait(after) < vcpu_wait(before) / 2

    lift_at_end(lab, "emulator")
    limit = "virsh -q schedinfo web-01 --live emulator_period=100000 emulator_quota=2000"
    before = record(lab, lab.other_cpus[0], first=limit)
    command = advice(
        before, "web-01", QUOTA_CODES, "virsh schedinfo web-01 --live emulator_quota=-1"
    )
    after = record(lab, lab.other_cpus[0], first=command)
    assert not found(after, "web-01", QUOTA_CODES)
