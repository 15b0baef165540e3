"""Disks and networks of real guests and containers."""

import pytest

# Their truth is io.stat, which only cgroup v2 has.
pytestmark = [pytest.mark.lab, pytest.mark.variants("default", "linux-6.12")]

MIB = 1 << 20
DISK = "vdc"


def read_io_stat(lab, cgroup):
    number = lab.read(f"/sys/block/{DISK}/dev").strip()
    lines = [line.split() for line in lab.read(f"{cgroup}/io.stat").splitlines()]
    items = next((line[1:] for line in lines if line[0] == number), [])
    figures = {name: int(value) for name, value in (item.split("=") for item in items)}
    return figures.get("rbytes", 0), figures.get("wbytes", 0)


def scope_of(guest):
    return guest.cgroup.split("/libvirt/")[0]


def fill_disk(guest, mib):
    """A read of blocks that were never written reaches no device."""
    guest.run(f"dd if=/dev/zero of=/dev/vdb bs=1M count={mib} oflag=direct conv=fsync")


@pytest.fixture(scope="module")
def busy(lab):
    """A guest reads past the caches and another sends, while a container fills the page cache."""

    def work():
        lab.web.run("dd if=/dev/vdb of=/dev/null bs=1M count=64 iflag=direct")
        lab.db.run(f"head -c {8 * MIB} /dev/zero")
        lab.run(f"echo >{folder}/go; read _ <{folder}/done; sync -f {folder}")

    folder = "/scratch/io-test"
    script = "read _ </io/go; dd if=/dev/zero of=/io/file bs=1M count=64; echo >/io/done; sleep 999"
    fill_disk(lab.web, 64)
    with lab.scene():
        lab.undo.append(lambda: lab.run(f"rm -rf {folder}"))
        lab.run(f"rm -rf {folder}; mkdir {folder}; mkfifo {folder}/go {folder}/done")
        writer = lab.container("writer", ["sh", "-c", script], options=["-v", f"{folder}:/io"])
        cgroups = {"web-01": scope_of(lab.web), "writer": writer.cgroup}
        before = {name: read_io_stat(lab, cgroup) for name, cgroup in cgroups.items()}
        recording = lab.record("-F", 0, seconds=None, during=work)
        after = {name: read_io_stat(lab, cgroup) for name, cgroup in cgroups.items()}
    recording.read_bytes = after["web-01"][0] - before["web-01"][0]
    recording.write_bytes = after["writer"][1] - before["writer"][1]
    return recording


def test_guests_reads_match_its_cgroups(busy):
    assert busy.read_bytes > 60 * MIB
    row = busy.row("disks", tenant="web-01", device=DISK)
    assert row["read_bytes"] == pytest.approx(busy.read_bytes, rel=0.05)


def test_writeback_is_charged_to_the_container_that_wrote(busy):
    assert busy.write_bytes > 60 * MIB
    row = busy.row("disks", tenant="writer", device=DISK)
    assert row["write_bytes"] == pytest.approx(busy.write_bytes, rel=0.05)


def test_idle_neighbours_get_nothing(busy):
    assert busy.rows("disks", tenant="cache-01", device=DISK) == []
    assert busy.rows("disks", tenant="db-02", device=DISK) == []


def test_what_a_guest_sends_is_its_tx(lab, busy):
    row = busy.row("nets", tenant="db-02")
    assert row["interface"] == lab.db.tap
    assert row["tx_bytes"] == pytest.approx(8 * MIB, rel=0.05)
    assert row["rx_bytes"] < MIB


def test_the_flooder_of_a_slow_disk_is_named_and_its_cap_frees_the_victim(lab):
    read = "exec dd if=/dev/vdb of=/dev/null iflag=direct"
    lab.run("dd if=/dev/zero of=/scratch/flood bs=1M count=16 oflag=direct")
    lab.undo.append(lambda: lab.run("rm /scratch/flood"))
    fill_disk(lab.web, 16)
    lab.limit_disk(40)
    flood = "dd if=/scratch/flood of=/dev/null bs=4k iflag=direct"
    scope = ["systemd-run", "--quiet", "--collect", "--unit", "flooder"]
    lab.undo.append(lambda: lab.run("systemctl stop flooder"))
    lab.run([*scope, "bash", "-c", f"for i in {{1..16}}; do {flood} & done; wait"])
    lab.web.start(f"echo started; {read} bs=4k").await_output("started")
    finding = lab.record("-F", 0, seconds=3).rows("findings")[0]
    assert (finding["code"], finding["tenant"]) == ("disk-neighbour", "web-01")
    assert "flooder.service filled" in finding["finding"] and DISK in finding["finding"]

    lab.run(finding["command"])
    assert lab.record("-F", 0, seconds=3).rows("findings", code="disk-neighbour") == []


def test_packets_for_a_paused_guest_are_its_drops(lab):
    def send():
        lab.run(f"exec 3>/dev/udp/{guest.address}/9; for i in {{1..5000}}; do echo x >&3; done")

    guest = lab.spare_guest()
    # The host must go on knowing the address of a guest that cannot answer for it.
    [mac] = guest.read("/sys/class/net/eth0/address").split()
    bridge = lab.run(f"basename $(readlink /sys/class/net/{guest.tap}/master)").stdout.strip()
    lab.run(f"ip neighbour replace {guest.address} lladdr {mac} dev {bridge}")
    lab.undo.append(lambda: lab.run(f"ip neighbour del {guest.address} dev {bridge}"))
    lab.virsh(f"suspend {guest.name}")
    counter = f"/sys/class/net/{guest.tap}/statistics/tx_dropped"
    before = int(lab.read(counter))
    recording = lab.record("-F", 0, seconds=None, during=send)
    dropped = int(lab.read(counter)) - before

    row = recording.row("nets", tenant=guest.name)
    # The bridge sends a packet of its own every other second, also just outside the window.
    assert dropped - 10 <= row["rx_dropped"] <= dropped
    assert (dropped > 3000, row["drop_reason"]) == (True, "FULL_RING")
    assert "paused" in recording.row("findings", code="packet-drops")["evidence"]
