"""VMX, on an emulated Intel CPU: hand-made guests, and then a Linux guest."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from harness.program import CHECKOUT, VIRTPROF, WORKLOADS
from harness.recording import Recording

pytestmark = [pytest.mark.lab, pytest.mark.extended]

# Where tinyvm puts its guest's few instructions.
CODE = range(0x10000, 0x10008)

# The one CPU is slow, so guests run only inside a window, and not while virtprof starts and ends.
SCRIPT = """
grep -q vmx /proc/cpuinfo
for mode in spin mmio pio cpuid; do
    tinyvm -name $mode -mode $mode >/tmp/$mode.out &
    until grep -qs ready /tmp/$mode.out; do sleep 0.1; done
    kill -STOP $!
    echo $mode is ready
done
vms=$(pidof tinyvm)
virtprof record -F 199 -o tiny.data -- sh -c "kill -CONT $vms; sleep 3; kill -STOP $vms"
kill -KILL $vms

linux-guest debian spin >console 2>&1 &
until grep -qs started console || ! kill -0 $!; do sleep 1; done
cat console
kill -STOP $!
virtprof record -F 499 -o linux.data --guest-memory -- sh -c "kill -CONT $!; sleep 6; kill -STOP $!"
kill -KILL $!
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intel")
    (folder / "script").write_text(SCRIPT)
    programs = [VIRTPROF, WORKLOADS / "tinyvm", WORKLOADS / "spin"]
    subprocess.run(
        [CHECKOUT / "dev", "lab", "intel", folder, folder / "script", *programs], check=True
    )
    return folder / "out"


@pytest.fixture(scope="module")
def recording(results):
    return Recording(results / "tiny.data")


@pytest.mark.parametrize(
    "tenant, reason",
    [
        ("spin", "EXTERNAL_INTERRUPT"),
        ("mmio", "EPT_MISCONFIG"),
        ("pio", "IO_INSTRUCTION"),
        ("cpuid", "CPUID"),
    ],
)
def test_exits_have_their_vmx_names(recording, tenant, reason):
    commonest = max(recording.rows("exits", tenant=tenant), key=lambda row: row["count"])
    assert commonest["reason"] == reason


def test_each_budget_sums_to_wall_time(recording):
    vcpus = recording.rows("vcpus")
    assert len(vcpus) == 4
    for vcpu in vcpus:
        parts = [vcpu[f"{state}_ns"] for state in ("guest", "exit", "vmm", "poll")]
        rest = [vcpu[f"{state}_ns"] for state in ("wait", "halted", "blocked")]
        assert vcpu["guest_ns"] > 0
        assert sum(parts + rest) == pytest.approx(recording.duration_ns, rel=0.01)


def test_samples_have_the_guests_instruction_pointer(recording):
    with closing(sqlite3.connect(recording.path)) as database:
        frames = database.execute("SELECT space, address FROM frame WHERE space LIKE 'guest-%'")
        spaces, addresses = zip(*frames)
    assert set(spaces) == {"guest-user"}
    assert CODE.start in addresses and set(addresses) <= set(CODE)
    in_guest = recording.total("functions", "self_samples", tenant="spin", space="guest-user")
    assert in_guest > 0.8 * recording.row("tenants", tenant="spin")["samples"]
