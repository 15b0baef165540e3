"""Real QEMUs that are paused, migrated and ballooned, with libvirt and without, or that lack KVM."""

import re

import pytest

from harness.program import wait_for
from harness.recording import Recording

pytestmark = [pytest.mark.lab, pytest.mark.variants("default")]

CAPS = re.compile("CPUQuota|_quota=[0-9]|--cpus")
TICK_NS = 10_000_000
CODES = {"vm-paused", "vm-migrating", "vm-ballooning", "no-kvm"}

SINK = """import socket
server = socket.create_server(("127.0.0.1", 4444))
print("listening")
connection, _ = server.accept()
while connection.recv(1 << 20): pass"""

# A second host, as far as libvirt can tell. It makes no cgroups, so to virtprof its VMs are bare.
OTHER_LIBVIRT = """
for folder in /run/libvirt /run/dbus /var/lib/libvirt /var/log/libvirt /etc/libvirt; do
    mount -t tmpfs none $folder
done
hostname other
cat >/etc/libvirt/libvirtd.conf <<END
unix_sock_dir = "$0"
host_uuid = "7b0a1c52-0e0b-4d52-9f43-5d1f6a1f0002"
auth_unix_rw = "none"
END
cat >/etc/libvirt/qemu.conf <<END
user = "root"
group = "root"
security_driver = "none"
dynamic_ownership = 0
remember_owner = 0
stdio_handler = "file"
cgroup_controllers = []
namespaces = []
END
exec libvirtd --pid-file $0/pid"""

# Its kernel is only there to fill some of its memory.
MOVER = """<domain type='kvm'><name>mover</name><memory unit='MiB'>128</memory>
<os><type arch='x86_64' machine='pc'>hvm</type><kernel>/boot/vmlinuz</kernel>
<cmdline>panic=0 quiet</cmdline></os>
<devices><controller type='usb' model='none'/><memballoon model='none'/></devices></domain>"""


def states(rows):
    return {row["tenant"]: (row["state"], row["state_reason"]) for row in rows}


def listed(lab):
    return states(lab.run("virtprof list --format json").rows)


def findings(recording):
    rows = recording.rows("findings")
    return {(row["tenant"], row["code"]): row for row in rows if row["code"] in CODES}


def await_memory(lab, guest, mib):
    wait_for(
        lambda: f"actual {mib << 10}\n" in lab.virsh(f"dommemstat {guest.name}"), "the balloon"
    )


class Recorder:
    """A recording that can be read as it grows."""

    def __init__(self, lab):
        self._lab, self._path = lab, lab.new_path("data")
        command = ["virtprof", "record", "-o", self._path, "-F", 0]
        self._job = lab.start(command, cpus=lab.other_cpus)
        self._job.await_output("Recording to")

    def await_row(self, view, pattern, during=None):
        """It fails if the recording ends first, or the job DURING."""
        job = during or self._job
        report = f"virtprof report {self._path} --view {view} --format csv"
        waiting = (
            f"until {report} | grep -q '{pattern}'; do kill -0 {job.pid} || exit; nap 0.5; done"
        )
        assert self._lab.run(waiting, status=None).status == 0, job.output()

    def stop(self):
        self._job.signal("TERM")
        self._job.wait()
        return Recording(self._lab.fetch(self._path))


class BareQemu:
    """One with no guest but its BIOS, and with its monitor on a pair of pipes."""

    def __init__(self, lab, name, *options):
        self._lab, self._pipe = lab, lab.new_path("monitor")
        lab.run(f"mkfifo {self._pipe}.in; touch {self._pipe}.out")
        command = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-m", 32, "-name", name]
        self.pid = lab.start([*command, "-monitor", f"pipe:{self._pipe}", *options]).pid

    def await_guest_time(self):
        read = f"read -ra stat </proc/{self.pid}/stat"
        self._lab.run(f"until {read} && ((stat[42] > 0)); do nap 0.2; done")

    def ask(self, command, answer):
        """Says COMMAND until the monitor has given ANSWER."""
        self._lab.run(
            f"""until grep -q '{answer}' {self._pipe}.out; do
                echo '{command}' >{self._pipe}.in; nap 0.5; done"""
        )
        return self._lab.read(f"{self._pipe}.out")


class TestSeveralStatesAtOnce:
    @pytest.fixture(scope="class")
    def emulated(self, lab):
        with lab.scene():
            yield BareQemu(lab, "emulated", "-accel", "tcg", "-smp", 2, "-device", "e1000,romfile=")

    @pytest.fixture(scope="class")
    def recording(self, lab, emulated):
        with lab.scene():
            bare = BareQemu(lab, "bare", "-accel", "kvm")
            lab.container("cold", ["sleep", "600"])
            lab.run("docker pause cold")
            lab.web.pause()
            emulated.ask("info status", "running")
            bare.await_guest_time()
            bare.ask("stop\ninfo status", "paused")
            lab.undo.append(lambda: lab.virsh("setmem db-02 512M --live"))

            recorder = Recorder(lab)
            recorder.await_row("tenants", "web-01,.*,paused,user")
            lab.virsh("setmem db-02 448M --live")
            recorder.await_row("findings", "vm-ballooning")
            yield recorder.stop()

    def test_each_has_its_state_and_its_finding(self, recording):
        found = states(recording.rows("tenants"))
        assert found["web-01"] == ("paused", "user")
        assert found["bare"] == ("paused", "unknown")
        assert found["cold"] == ("paused", "frozen")
        assert found["db-02"] == ("ballooning", "inflating")
        assert set(findings(recording)) == {
            *((name, "vm-paused") for name in ("web-01", "bare", "cold")),
            ("db-02", "vm-ballooning"),
            ("emulated", "no-kvm"),
        }
        for name in "web-01", "bare", "cold":
            assert recording.row("findings", tenant=name)["code"] == "vm-paused"

    def test_list_has_the_pauses(self, lab, recording):
        found = listed(lab)
        assert [found[name][0] for name in ("web-01", "bare", "cold")] == ["paused"] * 3
        assert found["emulated"] == found["cache-01"] == ("running", None)

    def test_qemu_without_kvm_has_the_vcpus_that_its_monitor_lists(self, emulated, recording):
        listing = emulated.ask("info cpus", "CPU #1")
        threads = {int(n): int(tid) for n, tid in re.findall(r"#(\d+): thread_id=(\d+)", listing)}
        vcpus = recording.rows("vcpus", tenant="emulated")
        assert {row["vcpu"]: row["host_tid"] for row in vcpus} == threads
        assert [row["halted_ns"] for row in vcpus] == [None, None]

    def test_the_advice_clears_the_findings(self, lab, recording):
        commands = [row["command"] for row in findings(recording).values() if row["command"]]
        assert sorted(command.split()[1] for command in commands) == ["resume", "setmem", "unpause"]
        lab.run(" && ".join(commands))
        await_memory(lab, lab.db, 512)
        after = findings(lab.record("-F", 0, seconds=2))
        assert set(after) == {("bare", "vm-paused"), ("emulated", "no-kvm")}


def test_a_migration_behind_libvirts_back_is_named_and_nobody_is_capped(lab):
    def monitor(command):
        return lab.virsh(f"qemu-monitor-command web-01 --hmp '{command}'")

    def cancel():
        monitor("migrate_cancel")
        wait_for(lambda: "cancelled" in monitor("info migrate"), "the migration to end")

    lab.start(["python3", "-uc", SINK]).await_output("listening")
    lab.undo.append(cancel)
    monitor("migrate_set_parameter max-bandwidth 1M")
    monitor("migrate -d tcp:127.0.0.1:4444")
    recording = lab.record("-F", 0, seconds=2)
    assert "status: active" in monitor("info migrate")

    assert states(recording.rows("tenants"))["web-01"] == ("migrating", "out")
    assert set(findings(recording)) == {("web-01", "vm-migrating")}
    assert recording.rows("findings", code="exit-storm") == []
    assert [row for row in recording.rows("findings") if CAPS.search(row["command"] or "")] == []


@pytest.mark.extended
def test_states_come_again_once_the_daemon_has_restarted(lab):
    lab.db.pause()
    recorder = Recorder(lab)
    recorder.await_row("tenants", "db-02,.*,paused,user")
    lab.run("systemctl restart libvirtd")
    lab.web.pause()
    recorder.await_row("tenants", "web-01,.*,paused,user")
    recording = recorder.stop()
    assert recording.row("findings", tenant="db-02")["start_ns"] == 0
    assert set(findings(recording)) == {("web-01", "vm-paused"), ("db-02", "vm-paused")}


@pytest.mark.extended
def test_a_guest_that_boots_has_none_of_these_findings(lab):
    recording = lab.record("-F", 0, seconds=None, during=lab.spare_guest)
    assert recording.row("tenants", tenant="spare-03")["state"] == "running"
    assert findings(recording) == {}


def test_the_daemons_time_for_our_requests_is_our_cost(lab):
    def daemon_ns():
        fields = lab.run("cat /proc/$(</run/libvirtd.pid)/stat").stdout.split()
        return (int(fields[13]) + int(fields[14])) * TICK_NS

    lab.web.pause()
    before_ns = daemon_ns()
    recorder = Recorder(lab)
    recorder.await_row("tenants", "web-01,.*,paused,user")
    recorder.await_row("quality", "libvirtd_cpu_ns")
    recording = recorder.stop()
    counted_ns = recording.quality("libvirtd_cpu_ns")
    assert 0 < counted_ns <= daemon_ns() - before_ns + 2 * TICK_NS
    assert counted_ns < recording.quality("own_cpu_ns")


@pytest.mark.extended
def test_a_migration_between_two_libvirts_is_named_at_both_ends(lab):
    folder, xml = lab.new_path("libvirt"), lab.new_path("xml")
    other = f"qemu+unix:///system?socket={folder}/libvirt-sock"
    lab.run(["mkdir", folder])
    lab.start(["unshare", "--mount", "--uts", "sh", "-ec", OTHER_LIBVIRT, folder])
    lab.write(xml, MOVER)
    lab.undo.append(
        lambda: lab.run(f"virsh destroy mover; virsh -c {other} destroy mover", status=None)
    )
    lab.virsh(f"create {xml}")
    lab.run(f"until virsh -c {other} list; do nap 0.5; done")

    for source, target, libvirts, bares in [
        ("qemu:///system", other, "out", "in"),
        (other, "qemu:///system", "in", "out"),
    ]:
        recorder = Recorder(lab)
        command = ["virsh", "-c", source, "migrate", "--live", "--bandwidth", 1, "mover", target]
        migration = lab.start([*command, "tcp://127.0.0.1"])
        recorder.await_row("findings", "vm-migrating.*to this host", during=migration)
        recorder.await_row("findings", "vm-migrating.*away from this host", during=migration)
        recording = recorder.stop()
        lab.run(["virsh", "-c", source, "migrate-setspeed", "mover", 1000], status=None)
        migration.wait()
        found = {row["runtime"]: row for row in recording.rows("tenants", tenant="mover")}
        assert {runtime: (row["state"], row["state_reason"]) for runtime, row in found.items()} == {
            "libvirt-qemu": ("migrating", libvirts),
            "qemu": ("migrating", bares),
        }
        assert {code for _, code in findings(recording)} == {"vm-migrating"}
    assert listed(lab)["mover"] == ("running", None)
