"""Real guests, reached by real ssh, sshfs, vsock and virtio-serial."""

import re
import time

import pytest

from harness.guest import assert_named_by_own_kallsyms
from harness.program import WORKLOADS, wait_for
from harness.recording import Recording

pytestmark = [pytest.mark.lab, pytest.mark.slow, pytest.mark.variants("default", "linux-6.12")]

RANDOM = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M"]


def start_split(guest):
    guest.install([WORKLOADS / "libsplit.so"])
    job = guest.start(["split"])
    job.await_output("ready")
    return job


def install_helper(guest):
    guest.undo.append(lambda: guest.run("busybox umount -l /usr/local/bin"))
    guest.run(
        "busybox mount -t tmpfs tmp /usr/local/bin; cp $(command -v virtprof-guest) /usr/local/bin"
    )


def kernel_functions(recording, guest, *options):
    return recording.rows("functions", *options, tenant=guest.name, space="guest-kernel")


def assert_chacha_leads(recording, guest):
    rows = kernel_functions(recording, guest)
    chacha = sum(row["self_samples"] for row in rows if "chacha" in row["function"])
    assert all(row["self_samples"] < chacha for row in rows if "chacha" not in row["function"])
    unnamed = sum(
        row["self_samples"] for row in rows if re.search(r"unknown\]|\+0x", row["function"])
    )
    assert unnamed < 0.02 * sum(row["self_samples"] for row in rows)


def warnings_about(recording, guest):
    return [text for text in recording.warnings if text.startswith(f"{guest.name}: ")]


class Recorder:
    """A recording that can be read while it is made."""

    def __init__(self, lab, *options):
        self._lab = lab
        self.ending_s = None  # from the signal to the end of the process
        self.path = lab.new_path("data")
        self._job = lab.start(
            ["virtprof", "record", "-o", self.path, *options], cpus=lab.other_cpus
        )
        self._job.await_output("Recording to")

    def _ask(self, *words):
        command = ["virtprof", *words, "--format=json"]
        return self._lab.run(["taskset", "-c", *self._lab.other_cpus, *command]).json

    def user_samples(self, guest):
        query = f"""SELECT total(count) AS samples FROM sample JOIN tenant ON id = sample.tenant
            WHERE name = '{guest.name}' AND space = 'guest-user'"""
        return self._ask("sql", self.path, query)["rows"][0]["samples"]

    def await_readings(self, *guests):
        """Gives the recording's length in seconds, once the guests have been heard."""

        def find_length():
            report = self._ask("report", self.path, "--view=guests")
            heard = {row["tenant"] for row in report["rows"]}
            return heard >= {guest.name for guest in guests} and report["duration_ns"] / 1e9

        return wait_for(find_length, "readings", pause=0.5)

    def stop(self):
        start = time.monotonic()
        self._job.signal("TERM")
        stderr = self._job.wait(timeout=400)
        self.ending_s = time.monotonic() - start
        return Recording(self._lab.fetch(self.path), stderr)


def assert_steal_agrees(lab, *options, quiet_s):
    """A reading that is late by some time is off by the wait in that time. So the guests have their
    neighbour only in the middle, and the start, when all are busy logging in, is left out."""
    guests = lab.web, lab.db
    for guest in guests:
        guest.pin([lab.cpu])
    recorder = Recorder(lab, "--without=sampler", *options)
    start_s = recorder.await_readings(*guests) + 1 + quiet_s
    time.sleep(1 + quiet_s)
    neighbour = lab.start(["spin"], cpus=[lab.cpu])
    jobs = [guest.start("timeout 3 spin") for guest in guests]
    for job in jobs:
        job.wait(status=124)
    neighbour.stop()
    time.sleep(1 + quiet_s)
    recording = recorder.stop()
    for guest in guests:
        row = recording.row("guests", "--from", str(start_s), tenant=guest.name)
        assert row["host_wait_ns"] > 1e9
        assert abs(row["guest_steal_ns"] - row["host_wait_ns"]) < 0.02 * row["span_ns"], row


@pytest.fixture(scope="module")
def both(lab):
    """web-01 runs the 75:25 program and db-02 reads /dev/urandom, with one login for both."""
    with lab.scene():
        lab.web.pin([lab.cpu])
        lab.db.pin(lab.other_cpus)
        split = start_split(lab.web)
        dd = lab.db.start(RANDOM)

        recorder = Recorder(lab, "--guest-ssh", "*=root", "-F", 249)
        time.sleep(10)  # asking is costly here, so it starts when the answer may be yes
        wait_for(lambda: recorder.user_samples(lab.web) >= 2400, "samples", pause=3)
        busy_s = recorder.await_readings(lab.web)
        split.signal("STOP")
        dd.stop()
        recording = recorder.stop()
    recording.busy_s = busy_s
    return recording


def test_a_guests_program_and_library_split_75_to_25(lab, both):
    program = both.row("functions", tenant="web-01", function="in_program", module="split")
    library = both.row("functions", tenant="web-01", function="in_library", module="libsplit.so")
    total = program["self_samples"] + library["self_samples"]
    assert total >= 1600
    assert program["self_samples"] / total == pytest.approx(0.75, abs=0.05)
    assert program["inferred"] and library["inferred"]


def test_a_guests_load_comes_through_its_root(both):
    """Its program is runnable at every reading, until it is stopped for the recording to end."""
    row = both.row("guests", "--to", str(both.busy_s), tenant="web-01")
    assert row["runnable"] >= 1 and row["load1"] > 0


def test_chacha_leads_in_a_guest_that_reads_urandom(lab, both):
    assert_chacha_leads(both, lab.db)


def test_each_guest_has_its_own_kernels_names(lab, both):
    for guest in lab.web, lab.db:
        assert warnings_about(both, guest) == []
        assert_named_by_own_kallsyms(both, guest)


def test_steal_agrees_over_vsock_and_virtio_serial(lab):
    lab.web.start(["virtprof-guest", "--vsock", "0.5"])
    lab.db.start(["virtprof-guest", "--serial", "0.5"])
    assert_steal_agrees(lab, "--guest-vsock", quiet_s=1)


@pytest.mark.extended
def test_steal_agrees_over_ssh_and_through_the_root(lab):
    install_helper(lab.web)
    assert_steal_agrees(lab, "--guest-ssh", "*=root", quiet_s=4)


@pytest.mark.extended
def test_a_helper_runs_over_ssh_only_while_we_do(lab):
    install_helper(lab.web)
    recorder = Recorder(lab, "--without=sampler", "--guest-ssh", "web-01=root")
    wait_for(lambda: lab.web.run("pidof virtprof-guest", status=None).stdout, "the helper")
    recorder.stop()
    wait_for(lambda: not lab.web.run("pidof virtprof-guest", status=None).stdout, "its end")


def test_a_guest_cannot_report_for_another(lab):
    path = "/proc/sys/kernel/random/boot_id"
    lab.web.write("/tmp/boot_id", lab.db.read(path))
    lab.web.start(
        [
            "unshare",
            "-m",
            "sh",
            "-c",
            f"mount --bind /tmp/boot_id {path} && exec $0 --vsock",
            "virtprof-guest",
        ]
    )
    for _ in range(2):  # the helper finds its way to the second recording too
        recorder = Recorder(lab, "--without=sampler", "--guest-vsock")
        recorder.await_readings(lab.web)
        assert [row["tenant"] for row in recorder.stop().rows("guests")] == ["web-01"]


@pytest.mark.extended
def test_a_root_that_the_operator_mounted_names_the_kernel(lab):
    lab.undo.append(lambda: lab.run("umount /run/db-root; rmdir /run/db-root"))
    lab.run(
        f"mkdir /run/db-root; sshfs -o direct_io,ro root@{lab.db.address}:/ /run/db-root >&- 2>&-"
    )
    with lab.scene():
        lab.db.start(RANDOM)
        recording = lab.record("-F", 249, seconds=5)
    lab.run(["virtprof", "symbolize", recording.lab_path, "--guest-root", "db-02=/run/db-root"])
    assert_chacha_leads(Recording(lab.fetch(recording.lab_path)), lab.db)


@pytest.mark.extended
@pytest.mark.parametrize(
    "login, cause",
    [
        ("nobody", "permission denied"),
        ("root@192.168.122.1:9", "Connection refused"),
    ],
)
def test_a_wrong_host_or_key_gives_one_warning(lab, login, cause):
    recording = lab.record("--guest-ssh", f"web-01={login}", seconds=3)
    [warning] = warnings_about(recording, lab.web)
    assert cause in warning
    assert recording.row("vcpus", tenant="web-01")


@pytest.mark.extended
def test_the_agent_and_host_keys_are_those_of_the_user_behind_sudo(lab):
    lab.undo.append(lambda: lab.run("userdel -rf operator1"))
    lab.run("useradd -m operator1; install -d -o operator1 ~operator1/.ssh")
    agent = "/home/operator1/agent"
    lab.start(["setpriv", "--reuid=operator1", "ssh-agent", "-Da", agent]).await_output("Agent pid")
    lab.run(f"SSH_AUTH_SOCK={agent} ssh-add")
    record = f"virtprof record --without=sampler -d 15 -o {lab.new_path('data')}"
    as_sudo = f"env -u SSH_AUTH_SOCK SUDO_USER=operator1 {record} --guest-ssh web-01=root; exit"

    assert "web-01: cannot log in: its host key is not known" in lab.run(as_sudo).stderr
    lab.run("install -o operator1 /root/.ssh/known_hosts ~operator1/.ssh")
    assert "web-01: cannot log in: permission denied" in lab.run(as_sudo).stderr
    assert "web-01" not in lab.run(["env", f"SSH_AUTH_SOCK={agent}", "sh", "-c", as_sudo]).stderr


@pytest.mark.extended
@pytest.mark.parametrize(
    "fate, cause", [("suspend", "paused"), ("reset", "rebooted"), ("destroy", "destroyed")]
)
def test_a_guests_fate_costs_one_warning_and_only_its_own_names(lab, fate, cause):
    spare = lab.spare_guest()
    recorder = Recorder(lab, "--guest-ssh", "spare-*=root", "--guest-ssh", "db-02=root")
    recorder.await_readings(spare)
    with lab.scene():
        lab.db.start(RANDOM)
        spare.run([*RANDOM, "count=100"])
        # A new boot draws random numbers too, and rightly has its names.
        old_boot = ["--to", str(recorder.await_readings(spare))] if fate == "reset" else []
        lab.virsh(f"{fate} {spare.name}")
        time.sleep(3)
    if fate == "reset":
        spare.await_boot()
    recording = recorder.stop()
    [warning] = warnings_about(recording, spare)
    assert cause in warning
    rows = kernel_functions(recording, spare, *old_boot)
    assert rows and not any("chacha" in row["function"] for row in rows)
    assert warnings_about(recording, lab.db) == []
    assert_named_by_own_kallsyms(recording, lab.db)


@pytest.mark.extended
@pytest.mark.parametrize("fate, cause", [("suspend", "paused"), ("destroy", "destroyed")])
def test_a_lost_guest_holds_the_end_up_for_under_a_minute(lab, fate, cause):
    """No other guest is logged in to: the limit is on silence, and one that answers has more time."""
    spare = lab.spare_guest()
    recorder = Recorder(lab, "--guest-ssh", "spare-*=root")
    recorder.await_readings(spare)
    spare.run([*RANDOM, "count=100"])
    lab.virsh(f"{fate} {spare.name}")
    time.sleep(3)
    recording = recorder.stop()
    assert recorder.ending_s < 60
    [warning] = warnings_about(recording, spare)
    assert cause in warning
    assert kernel_functions(recording, spare)
