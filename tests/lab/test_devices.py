"""A real guest hammers its RTC, its serial port and an e1000, against perf and its own tables."""

import re
from collections import Counter

import pytest

from harness.programs import query
from harness.recording import Recording

pytestmark = [pytest.mark.lab, pytest.mark.variants("default")]

MAC = "52:54:00:00:01:00"
# Its tap is in no bridge, so what the guest sends goes nowhere.
E1000 = f"""<interface type='ethernet'><mac address='{MAC}'/><model type='e1000'/>
    <rom enabled='no'/></interface>"""
EVENTS = "kvm:kvm_entry,kvm:kvm_exit,kvm:kvm_pio,kvm:kvm_mmio"
ACCESSES = {"ioport": "port", "mmio": "mmio"}


def plug_in_e1000(lab, guest):
    """Gives the addresses that the guest's driver has claimed."""
    path = lab.new_path("xml")
    lab.write(path, E1000)

    def unplug():
        lab.virsh(f"detach-device {guest.name} {path}")
        guest.run("while [ -e /sys/class/net/eth1 ]; do nap 0.2; done; rmmod e1000", timeout=60)

    lab.virsh(f"attach-device {guest.name} {path}")
    lab.undo.append(unplug)
    iomem = guest.run(
        """modprobe e1000; until busybox ip link set eth1 up; do nap 0.2; done
        until [[ $(</sys/class/net/eth1/operstate) == up ]]; do nap 0.2; done; cat /proc/iomem""",
        timeout=60,
    ).stdout
    first, last = re.search(r"(\w+)-(\w+) : e1000", iomem).groups()
    return range(int(first, 16), int(last, 16) + 1)


def perfs_counts(lab, trace, guest, event):
    report = lab.run(f"perf kvm -i {trace} stat report --event={event} -p {guest.pid} 2>&1").stdout
    counts = Counter()
    for address, count in re.findall(r"^ *(0x\w+):\w+ +(\d+) ", report, re.M):
        counts[address] += int(count)
    return counts


@pytest.fixture(scope="module")
def hammered(lab):
    """The guest is paused as either tool starts and ends, so both see the very same exits."""
    guest, trace = lab.web, lab.new_path("perf")

    def hammer():
        lab.virsh(f"resume {guest.name}")
        guest.run("ports 4000; ports 1500 0x3fd; frames eth1 2500 64")
        lab.virsh(f"suspend {guest.name}")

    with lab.scene():
        guest.run("ports 1; frames lo 0 64")
        registers = plug_in_e1000(lab, guest)
        guest.pause()
        perf = ["perf", "record", "-B", "-N", "-m", "16M", "-a", "-e", EVENTS, "-o", trace]
        perf = lab.start([*perf, "--", "sh", "-c", "echo started; exec sleep 1d"])
        perf.await_output("started")
        recording = lab.record("-F", 49, "--guest-memory", seconds=None, during=hammer)
        perf.signal("INT")
        perf.wait(status=None)
    recording.registers, recording.trace = registers, trace
    recording.perfs = {event: perfs_counts(lab, trace, guest, event) for event in ACCESSES}
    return recording


def counts_of(recording, access):
    rows = recording.rows("devices", tenant="web-01", access=access)
    return {row["address"]: row["count"] for row in rows}


@pytest.mark.parametrize("event", ACCESSES)
def test_counts_by_address_are_perfs(hammered, event):
    busy = {address: count for address, count in hammered.perfs[event].items() if count >= 500}
    ours = counts_of(hammered, ACCESSES[event])
    assert busy and {address: ours[address] for address in busy} == pytest.approx(busy, rel=0.02)


def test_an_import_of_perfs_file_has_its_counts(lab, hammered):
    path = lab.new_path("data")
    lab.run(["virtprof", "import", hammered.trace, "-o", path])
    rows = Recording(lab.fetch(path)).rows("devices", access="port", address="0x71")
    assert max(row["count"] for row in rows) == pytest.approx(
        hammered.perfs["ioport"]["0x71"], abs=2
    )


def test_every_program_has_loaded(hammered):
    assert not hammered.warnings
    sql = "SELECT total(value) FROM meta WHERE key IN (?, ?, ?)"
    assert query(hammered, sql, "knows_devices", "knows_indirect", "knows_packets") == [(3,)]


def test_the_ports_handling_time_is_that_of_their_exits(hammered):
    ports_ns = hammered.total("devices", "handling_ns", tenant="web-01", access="port")
    exits_ns = hammered.row("exits", tenant="web-01", reason="io")["handling_ns"]
    assert ports_ns == pytest.approx(exits_ns, rel=0.02)


def test_each_device_has_its_name(hammered):
    names = {row["address"]: row["device"] for row in hammered.rows("devices", tenant="web-01")}
    assert (names["0x71"], names["0x3fd"]) == ("rtc", "serial")
    nic = {name for address, name in names.items() if int(address or "0", 16) in hammered.registers}
    assert nic == {"e1000"}
    sql = f"SELECT name FROM guest_resource WHERE first = {hammered.registers[0]}"
    assert query(hammered, sql) == [("e1000",)]


def test_an_exit_shows_the_guest_code_that_caused_it(hammered):
    rows = hammered.rows("functions", "--exit", "io", tenant="web-01", space="guest-kernel")
    assert rows[0]["function"] == "read_port"


@pytest.mark.extended
@pytest.mark.parametrize(
    "port, device, remedy", [([], "real-time clock", "hv-time"), (["0x3fd"], "serial port", "hvc0")]
)
def test_a_storm_is_the_first_finding_and_names_its_device(lab, port, device, remedy):
    lab.web.start(["ports", 10**9, *port])
    lab.await_cpu_time(lab.web, 1)
    first = lab.record("-F", 0).rows("findings")[0]
    assert (first["code"], first["tenant"]) == ("exit-storm", "web-01")
    assert device in first["finding"] and remedy in first["advice"]
