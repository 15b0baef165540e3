"""Devices' names and the findings about them and about packets, from staged recordings and traces."""

import pytest

from harness.stage import stage
from harness.traces import imported, line, switch

BUSY_VM = """tenant id=2 name=web-01 key=vm/web-01 kind=vm {settings}
usage tenant=2 role=vcpu cpu_ns=1s wait_ns=0 quota_ns=0
"""


def storm(folder, reason, accesses, settings="", more=""):
    """ACCESSES has a kind, an address and a count for each, of 50000 exits a second."""
    script = BUSY_VM.format(settings=settings) + more
    script += f"exit tenant=2 reason={reason} count=50000 handling_ns=500ms\n"
    for access, address, count in accesses:
        script += f"device_access tenant=2 access={access} reason={reason} address={address} "
        script += f"count={count} handling_ns={count * 10_000}\n"
    return stage(folder / "storm.data", script + "seconds 2")


@pytest.mark.parametrize(
    "reason, access, address, device, remedy",
    [
        ("io", "port", 0x3FD, "serial port", "virtio console"),
        ("IO_INSTRUCTION", "port", 0x71, "RTC", "hv-time"),
        ("io", "port", 0x608, "ACPI timer", "useplatformclock"),
        ("io", "port", 0x1F7, "disk controller (ide)", "virtio-scsi"),
        ("EPT_MISCONFIG", "mmio", 0xFED000F0, "HPET", "kvm-clock"),
        ("MSR_WRITE", "msr", 0x830, "apic-ipi", "hv-ipi"),
    ],
)
def test_a_storm_names_its_device_and_remedy(tmp_path, reason, access, address, device, remedy):
    recording = storm(tmp_path, reason, [(access, address, 45_000), ("port", 0x80, 5000)])
    finding = recording.row("findings", code="exit-storm")
    assert device in finding["finding"] and remedy in finding["advice"]
    assert "90%" in finding["evidence"] and hex(address) in finding["evidence"]


@pytest.mark.parametrize(
    "wall, address, is_storm", [("600ms", 0xCFC, False), ("1s", 0xCFC, True), ("600ms", 0x71, True)]
)
def test_a_guest_that_has_just_started_may_scan_its_pci_bus(tmp_path, wall, address, is_storm):
    vcpu = f"vcpu id=3 tenant=2 vcpu=0\nbudget vcpu=3 wall_ns={wall} run_ns={wall} wait_ns=0\n"
    recording = storm(tmp_path, "io", [("port", address, 50_000)], more=vcpu)
    assert bool(recording.rows("findings", code="exit-storm")) == is_storm


E1000 = [("mmio", 0xFEBC0008, 20_000), ("mmio", 0xFEBC3818, 15_000), ("mmio", 0xFE003000, 15_000)]


@pytest.mark.parametrize(
    "settings, more",
    [
        ("emulated_nic=e1000", ""),
        (
            "",
            f"guest_resource id=9 tenant=2 access=mmio first={0xFEBC0000} last={0xFEBDFFFF} name=e1000\n",
        ),
    ],
    ids=["by-its-registers", "by-the-guests-word"],
)
def test_an_e1000_is_named(tmp_path, settings, more):
    recording = storm(tmp_path, "npf", E1000, settings, more)
    devices = {row["address"]: row["device"] for row in recording.rows("devices")}
    assert devices == {"0xfebc0008": "e1000", "0xfebc3818": "e1000", "0xfe003000": "[unknown]"}
    finding = recording.row("findings", code="exit-storm")
    assert "e1000" in finding["finding"] and "model to virtio" in finding["advice"]


def test_a_device_with_no_name_is_not_guessed(tmp_path):
    recording = storm(tmp_path, "npf", [("mmio", 0xFE003000, 50_000)], "emulated_disk=sata")
    finding = recording.row("findings", code="exit-storm")
    assert "sata" not in finding["finding"] and "0xfe003000" in finding["evidence"]
    assert "may be its emulated sata disk" in finding["advice"]


def test_faults_on_memory_are_not_laid_on_a_device_that_has_few_of_them(tmp_path):
    finding = storm(tmp_path, "npf", [("mmio", 0xFED000F0, 500)]).row("findings", code="exit-storm")
    assert "HPET" not in str(finding) and "huge pages" in finding["advice"]


def test_a_migrations_faults_are_no_storm(tmp_path):
    recording = storm(tmp_path, "npf", [], more="state tenant=2 state=migrating state_ns=1s\n")
    assert not recording.rows("findings", code="exit-storm")


def test_exit_shows_the_guests_code_as_a_share_of_the_same_samples(tmp_path):
    more = """frame id=7 space=guest-kernel function=read_port
    frame id=8 space=host-kernel function=kvm_fast_pio
    stack id=7 frame=7
    stack id=8 frame=8
    sample tenant=2 space=host-kernel reason=io stack=8 count=10
    exit_sample tenant=2 space=guest-kernel reason=io stack=7 count=10
    """
    recording = storm(tmp_path, "io", [("port", 0x71, 50_000)], more=more)
    rows = recording.rows("functions", "--exit", "io")
    assert {row["function"]: row["self_fraction"] for row in rows} == {
        "read_port": 1,
        "kvm_fast_pio": 1,
    }
    assert [row["function"] for row in recording.rows("functions")] == ["kvm_fast_pio"]


def test_a_trace_gives_counts_and_handling_times(tmp_path):
    """Each exit is handled for 2 ms. A read that the VMM serves is traced twice."""
    exits = [
        ("io", ["kvm_pio: pio_read at 0x71 size 1 count 1 val 0x0 "]),
        ("msr", ["kvm_msr: msr_write 6e0 = 0x1234"]),
        (
            "npf",
            [
                f"kvm_mmio: mmio {kind}read len 4 gpa 0xfed000f0 val 0x0"
                for kind in ("unsatisfied-", "")
            ],
        ),
        ("npf", []),
    ]
    trace = switch(0, 0, "R", 7)
    for number, (reason, accesses) in enumerate(exits * 3):
        start = 1 + 5 * number
        trace += line(start, 7, f"kvm_exit: vcpu 0 reason {reason} rip 0x1 info1 0x0")
        trace += "".join(line(start + 1, 7, access) for access in accesses)
        trace += line(start + 2, 7, "kvm_entry: vcpu 0, rip 0x1")
    rows = imported(tmp_path, trace + switch(70, 7, "S", 0)).rows("devices")
    assert {(row["device"], row["access"], row["address"]) for row in rows} == {
        ("rtc", "port", "0x71"),
        ("apic-timer", "msr", "0x6e0"),
        ("hpet", "mmio", "0xfed000f0"),
    }
    assert {(row["count"], row["handling_ns"]) for row in rows} == {(3, 6_000_000)}


FLOOD = """meta knows_packets=1
tenant id=2 name=web-01 key=vm/web-01 kind=vm
tenant id=3 name=flood key=container/flood kind=container
usage tenant=2 role=vcpu cpu_ns=500ms wait_ns=500ms quota_ns=0
usage tenant=3 role=task cpu_ns=700ms wait_ns=300ms quota_ns=0
blame victim=2 role=vcpu cause=neighbour culprit=3 wait_ns=500ms
blame victim=3 role=task cause=self culprit=3 wait_ns=300ms
indirect_work tenant=3 kind=softirq cpu_ns=900ms
packet_blame victim=2 culprit=3 interface={interface} path={path} run_ns=100ms wait_ns=500ms
seconds 2"""


@pytest.mark.parametrize(
    "interface, path, command",
    [
        ("veth1", "steered", "echo 0 | tee /sys/class/net/veth1/queues/rx-*/rps_cpus"),
        ("'a;b'", "steered", "echo 0 | tee '/sys/class/net/a;b'/queues/rx-*/rps_cpus"),
        ("veth1", "sent", None),
        ("veth1", "received", None),
    ],
)
def test_a_flood_is_one_finding_and_its_culprit_is_no_victim(tmp_path, interface, path, command):
    recording = stage(tmp_path / "flood.data", FLOOD.format(interface=interface, path=path))
    finding = recording.row("findings")
    assert (finding["code"], finding["tenant"]) == ("packet-flood", "web-01")
    assert (finding["culprit"], finding["command"]) == ("flood", command)
    assert "60%" in finding["finding"]


def test_a_container_is_no_victim_of_its_own_pods_packets(tmp_path):
    script = FLOOD.format(interface="veth1", path="steered").replace("name=flood", "name=shop/web")
    recording = stage(tmp_path / "pod.data", script.replace("name=web-01", "name=shop/web/app"))
    assert recording.rows("findings", code="packet-flood") == []
