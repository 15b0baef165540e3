"""Real guests, reached by real ssh, sshfs, vsock and virtio-serial."""

import bisect
import time

import pytest

from harness.guest import frames
from harness.program import WORKLOADS, wait_for
from harness.recording import Recording

pytestmark = [pytest.mark.lab, pytest.mark.slow]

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


def kernel_functions(recording, guest):
    rows = recording.rows("functions", tenant=guest.name, space="guest-kernel")
    return sorted(rows, key=lambda row: -row["self_samples"])


def assert_named_by_own_kallsyms(recording, guest):
    """Gives the address of the guest's _text."""
    names = {}
    for line in guest.read("/proc/kallsyms").splitlines():
        address, _, name = line.split()[:3]
        names.setdefault(int(address, 16), []).append(name)
    starts = sorted(names)
    named = {a: f[1] for a, f in frames(recording.path, guest.name).items() if a >> 63 and f[1]}
    assert len(named) >= 10
    for address, function in named.items():
        assert function in names[starts[bisect.bisect_right(starts, address) - 1]]


def assert_chacha_leads(recording, guest):
    rows = kernel_functions(recording, guest)
    assert "chacha" in rows[0]["function"]
    unnamed = sum(row["self_samples"] for row in rows if row["function"] == "[unknown]")
    assert unnamed < 0.02 * sum(row["self_samples"] for row in rows)


def assert_steal_agrees(recording, guest):
    row = recording.row("guests", tenant=guest.name)
    assert row["host_wait_ns"] > 0.3 * row["span_ns"]
    assert abs(row["guest_steal_ns"] - row["host_wait_ns"]) < 0.02 * row["span_ns"], row


def warnings_about(recording, guest):
    return [text for text in recording.warnings if text.startswith(f"{guest.name}: ")]


def count(lab, query):
    """In the recording that is being made."""
    command = f'virtprof sql $(ls -t /tmp/staged-*.data | head -1) --format csv "{query}"'
    return int(lab.run(command).stdout.split()[-1])


@pytest.fixture(scope="module")
def both(lab):
    """web-01 runs the 75:25 program and db-02 reads /dev/urandom, with one login for both."""
    with lab.scene():
        split = start_split(lab.web)
        dd = lab.db.start(RANDOM)

        def rest():
            time.sleep(8)
            split.signal("STOP")
            dd.stop()

        recording = lab.record("--guest-ssh", "*=root", "-F", 499, seconds=None, during=rest)
        recording.load = float(lab.web.read("/proc/loadavg").split()[0])
    return recording


def test_a_guests_program_and_library_split_75_to_25(lab, both):
    program = both.row("functions", tenant="web-01", function="in_program", module="split")
    library = both.row("functions", tenant="web-01", function="in_library", module="libsplit.so")
    total = program["self_samples"] + library["self_samples"]
    assert total >= 1600
    assert program["self_samples"] / total == pytest.approx(0.75, abs=0.05)
    assert program["inferred"] and library["inferred"]


def test_a_guests_load_comes_through_its_root(both):
    row = both.row("guests", tenant="web-01")
    assert row["runnable"] >= 0.5 and row["load1"] > 0


def test_chacha_leads_in_a_guest_that_reads_urandom(lab, both):
    assert_chacha_leads(both, lab.db)


def test_each_guest_has_its_own_kernels_names(lab, both):
    for guest in lab.web, lab.db:
        assert warnings_about(both, guest) == []
        assert_named_by_own_kallsyms(both, guest)
