"""VMX, on an emulated Intel CPU: hand-made guests, and then a Linux guest."""

import re
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing

import pytest

from harness import programs
from harness.console import assert_sound
from harness.program import CHECKOUT, VIRTPROF, WORKLOADS, run
from harness.recording import Recording
from harness.truth import assert_is_guest_time, guest_time_ns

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
read _ vcpu </tmp/spin.out
cat /proc/$vcpu/task/$vcpu/stat >spin.stat
virtprof record -F 199 -o tiny.data -- sh -c "kill -CONT $vms; sleep 3; kill -STOP $vms"
cat /proc/$vcpu/task/$vcpu/stat >>spin.stat
kill -KILL $vms

mkdir -p /tmp/debian/bin
cp /bin/spin /tmp/debian/bin
linux-guest debian read-and-spin >console 2>&1 &
until grep -qs traced console || ! kill -0 $!; do sleep 1; done
cat console
kill -STOP $!
virtprof record -F 499 -o linux.data --guest-memory -- \\
    sh -c "kill -CONT $!; sleep 15; kill -STOP $!"
kill -KILL $!
"""

# The guest's own unwinder, which perf uses too, lists the stacks that two seconds' ticks interrupt.
# It sleeps when it is stopped, or its scheduler would charge that time to one of the two programs.
READ_AND_SPIN = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir /trace
mount -t tracefs none /trace
reader="/bin/dd if=/dev/urandom of=/dev/null bs=1M"
$reader &
echo 1 >/trace/options/stacktrace
echo 1 >/trace/events/rcu/rcu_utilization/enable
sleep 2
echo 0 >/trace/events/rcu/rcu_utilization/enable
kill $!
awk '$1 != "=>" { if (path) print path; path = "" }
    $1 == "=>" && path { path = path " " $2 }
    $2 ~ /^asm_/ { path = "interrupted" }' /trace/trace | sort -u
echo traced
sleep 5
$reader &
exec /bin/spin
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intel")
    (folder / "script").write_text(SCRIPT)
    (folder / "read-and-spin").write_text(READ_AND_SPIN)
    (folder / "read-and-spin").chmod(0o755)
    files = [VIRTPROF, WORKLOADS / "tinyvm", WORKLOADS / "spin", folder / "read-and-spin"]
    command = [CHECKOUT / "dev", "lab", "intel", folder, folder / "script", *files]
    subprocess.run(command, check=True)
    for console in "console.log", "out/console":
        assert_sound(folder / console)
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


def test_time_in_the_guest_is_the_kernels_guest_time(results, recording):
    before, after = map(guest_time_ns, (results / "spin.stat").read_text().splitlines())
    assert_is_guest_time(recording.row("vcpus", tenant="spin")["guest_ns"], after - before)


def test_samples_have_the_guests_instruction_pointer(recording):
    with closing(sqlite3.connect(recording.path)) as database:
        frames = database.execute("SELECT space, address FROM frame WHERE space LIKE 'guest-%'")
        spaces, addresses = zip(*frames)
    assert set(spaces) == {"guest-user"}
    assert CODE.start in addresses and set(addresses) <= set(CODE)
    in_guest = recording.total("functions", "self_samples", tenant="spin", space="guest-user")
    assert in_guest > 0.8 * recording.row("tenants", tenant="spin")["samples"]


@pytest.fixture(scope="module")
def linux_samples(results):
    """The guest's user samples: PID, name, and the sampled function and its caller by addr2line."""
    query = """
        SELECT p.pid, p.name, f.address, c.address AS caller, s.count FROM sample s
        LEFT JOIN process p ON p.id = s.process
        JOIN stack ON stack.id = s.stack JOIN frame f ON f.id = stack.frame
        LEFT JOIN stack up ON up.id = stack.caller LEFT JOIN frame c ON c.id = up.frame
        WHERE s.space = 'guest-user'"""
    samples = []
    for row in run("sql", results / "linux.data", query, "--format=json").rows:
        addresses = hex(row["address"]), hex(row["caller"] or 0)
        lines = subprocess.check_output(["addr2line", "-fe", WORKLOADS / "spin", *addresses])
        samples += [(row["pid"], row["name"], *lines.decode().splitlines()[::2])] * row["count"]
    return samples


def test_a_linux_guests_samples_have_their_process(results, linux_samples):
    pid = int(re.search(r"started (\d+)", (results / "console").read_text())[1])
    right = sum(sample[:2] == (pid, "spin") for sample in linux_samples)
    assert right >= 0.95 * len(linux_samples) > 0


def test_a_linux_guests_stacks_are_right(linux_samples):
    calls = Counter(sample[2:] for sample in linux_samples)
    alpha, beta = calls["hot_alpha", "main"], calls["hot_beta", "main"]
    assert alpha + beta >= 0.9 * len(linux_samples)
    assert alpha / (alpha + beta) == pytest.approx(0.75, abs=0.05)


def test_a_linux_guests_kernel_stacks_are_those_of_its_own_unwinder(results):
    """Interrupts are left out, since a tick cannot sample them. Rare paths are not in its list."""
    lines = re.findall(r"^interrupted (.*)", (results / "console").read_text(), re.MULTILINE)
    truths = {tuple(reversed(line.split())) for line in lines}
    ours = Counter()
    for stack, count in programs.stacks(run, Recording(results / "linux.data")).items():
        if stack[1:3] == ("dd", "[guest]") and stack[-1].endswith("_[k]"):
            ours[tuple(name[:-4] for name in stack if name.endswith("_[k]"))] += count
    whole = Counter({path: count for path, count in ours.items() if "[truncated]" not in path})
    print(f"{whole.total()} of {ours.total()} are whole")
    reading = sum(count for path, count in whole.items() if "vfs_read" in path[:-1])
    assert reading >= 0.7 * ours.total() > 100, ours

    tasks = Counter({path: count for path, count in whole.items() if "asm_" not in " ".join(path)})
    others = Counter({path: count for path, count in tasks.items() if path not in truths})
    print(f"{others.total()} of {tasks.total()} are not in the guest's own list: {others}")
    assert others.total() <= 0.03 * tasks.total(), truths
