"""VMX, with a hand-made guest on an emulated Intel CPU."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from harness.program import CHECKOUT, VIRTPROF, WORKLOADS
from harness.recording import Recording

pytestmark = [pytest.mark.lab, pytest.mark.extended]

# Where tinyvm puts its guest's few instructions.
CODE = range(0x10000, 0x10008)

SCRIPT = """
grep -q vmx /proc/cpuinfo
for mode in spin mmio pio cpuid; do
    tinyvm -name $mode -mode $mode >/tmp/$mode &
    until [ -s /tmp/$mode ]; do sleep 0.1; done
done
virtprof record -d 3 -F 199 -o intel.data
kill $(pidof tinyvm)
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intel")
    (folder / "script").write_text(SCRIPT)
    programs = [VIRTPROF, WORKLOADS / "tinyvm"]
    subprocess.run(
        [CHECKOUT / "dev", "lab", "intel", folder, folder / "script", *programs], check=True
    )
    return Recording(folder / "out/intel.data")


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
