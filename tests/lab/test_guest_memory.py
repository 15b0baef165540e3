"""--guest-memory, on unmodified guests that virtprof never logs in to."""

import json
import os
import re
import subprocess
from collections import Counter, namedtuple
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace

import pytest
from pytest import approx

from harness.console import assert_sound
from harness.guest import assert_named_by_own_kallsyms
from harness.guest_containers import ALPHA, BETA, PREPARE, UNDO, start_container
from harness.program import CHECKOUT, WORKLOADS, run, wait_for
from harness.recording import Recording

pytestmark = [pytest.mark.lab, pytest.mark.slow, pytest.mark.variants("default", "linux-6.12")]

RANDOM = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M"]
NAMES = ("ash", "birch")
MTIME_S = 1_700_000_000  # of the copies, in the guests and in their stand-in roots

Frame = namedtuple("Frame", "space module function address")


def start_copies(guest, cpus, names=NAMES):
    """Copies of a static program run at the same addresses, and differ only in name.

    Gives the (vCPU, name, PID) of each. It takes one job, since a busy guest is slow to answer.
    """
    lines = [f"cp $(command -v spin) /tmp/{name}" for name in names]
    lines.append(f"touch -d @{MTIME_S} " + " ".join(f"/tmp/{name}" for name in names))
    for cpu, name in zip(cpus, names):
        lines.append(f"taskset -c {cpu} /tmp/{name} & echo $!")
    job = guest.start("\n".join([*lines, "echo started; wait"]))
    job.await_output("started")
    return list(zip(cpus, names, map(int, job.output().split()[:-1])))


def user_samples(recording, guest):
    """By vCPU, process and the file of the sampled instruction."""
    query = f"""
        SELECT v.vcpu, p.name, p.pid, m.path, sum(s.count) AS count FROM sample s
        JOIN tenant t ON t.id = s.tenant JOIN vcpu v ON v.id = s.vcpu
        JOIN process p ON p.id = s.process JOIN stack ON stack.id = s.stack
        JOIN frame f ON f.id = stack.frame LEFT JOIN module m ON m.id = f.module
        WHERE t.name = '{guest.name}' AND s.space = 'guest-user' GROUP BY 1, 2, 3, 4"""
    return run("sql", recording.path, query, "--format=json").rows


def right_share(recording, guest, places):
    """PLACES has the (vCPU, name, PID) of each busy process."""
    rows = user_samples(recording, guest)
    right = {
        (row["vcpu"], row["name"], row["pid"]): row["count"]
        for row in rows
        if row["path"] == f"/tmp/{row['name']}"
    }
    assert all(right.get(place, 0) >= 20 for place in places), rows
    return sum(right[place] for place in places) / sum(row["count"] for row in rows)


def folded(recording, guest):
    """Each stack, as a list with its outermost frame first, and its count."""
    text = run("export", recording.path, "--format=folded", "--tenant", guest.name).stdout
    pairs = (line.rsplit(" ", 1) for line in text.splitlines())
    return [(stack.split(";"), int(count)) for stack, count in pairs]


def root_with_copies(folder):
    (folder / "tmp").mkdir(parents=True)
    for name in NAMES:
        (folder / "tmp" / name).write_bytes((WORKLOADS / "spin").read_bytes())
        os.utime(folder / "tmp" / name, (MTIME_S, MTIME_S))
    return folder


def stamps(recording, guest, path):
    """Each (size, mtime) that was recorded for the guest's file. QEMU may have one of that path."""
    query = f"""
        SELECT DISTINCT file_size, file_mtime_s FROM module m JOIN tenant t ON t.id = m.tenant
        WHERE t.name = '{guest.name}' AND m.path = '{path}'
            AND m.id IN (SELECT module FROM frame WHERE space = 'guest-user')"""
    rows = run("sql", recording.path, query, "--format=json").rows
    return [(row["file_size"], row["file_mtime_s"]) for row in rows]


def assert_only_ash_is_named(recording, guest, stderr):
    rows = recording.rows("functions", tenant=guest.name, space="guest-user")
    assert ("ash", "hot_alpha") in [(row["module"], row["function"]) for row in rows]
    in_birch = [row["function"] for row in rows if row["module"] == "birch"]
    assert in_birch and all(function.startswith("birch+0x") for function in in_birch)
    assert stderr.count(f"{guest.name}: /tmp/birch gives no names") == 1, stderr


@pytest.fixture(scope="module")
def busy(lab):
    with lab.scene():
        dd = lab.db.start(RANDOM, cpus=[1])
        places = {lab.db: start_copies(lab.db, [0, 1]), lab.web: start_copies(lab.web, [0, 0])}
        tenants = [f"--tenant={guest.name}" for guest in places]
        recording = lab.record("--guest-memory", *tenants, "-F", 249, seconds=14)
    return recording, places, dd.pid


def test_user_samples_have_the_right_process(busy):
    recording, places, _ = busy
    for guest in places:
        assert right_share(recording, guest, places[guest]) >= 0.95
    assert "--guest-memory" not in recording.stderr


def test_with_no_root_a_frame_is_its_file_and_offset(lab, busy):
    recording, _, _ = busy
    rows = recording.rows("functions", tenant=lab.web.name, space="guest-user", module="ash")
    assert rows and all(re.fullmatch(r"ash\+0x[0-9a-f]+", row["function"]) for row in rows)


def test_a_root_names_the_frames_exactly_later(virtprof, busy, tmp_path):
    recording, places, _ = busy
    named = Recording(tmp_path / "named.data")
    named.path.write_bytes(recording.path.read_bytes())
    root = root_with_copies(tmp_path / "root")
    roots = [f"--guest-root={guest.name}={root}" for guest in places]
    virtprof("symbolize", named.path, *roots, status=None)  # It may miss the root's kallsyms.

    rows = named.rows("functions", space="guest-user")
    hot = [row for row in rows if row["function"] in ("hot_alpha", "hot_beta")]
    assert not any(row["inferred"] for row in hot)
    samples = sum(row["self_samples"] for row in hot)
    alpha = sum(row["self_samples"] for row in hot if row["function"] == "hot_alpha")
    assert alpha / samples == approx(0.75, abs=0.05), samples
    for guest in places:
        stacks = [(s, count) for s, count in folded(named, guest) if s[-1].startswith("hot_")]
        under_main = sum(count for s, count in stacks if s[-2].startswith("main"))
        assert under_main >= 0.9 * sum(count for _, count in stacks) > 0


def test_a_file_has_the_size_and_time_that_its_guest_shows(lab, busy):
    """One is on tmpfs, and one on a disk."""
    recording, _, _ = busy
    for path in "/tmp/ash", "/usr/lib/x86_64-linux-gnu/libc.so.6":
        shown = lab.db.run(["stat", "-c", "%s %Y", path]).stdout
        assert stamps(recording, lab.db, path) == [tuple(map(int, shown.split()))]


def test_a_program_that_has_changed_gives_no_names_later(virtprof, lab, busy, tmp_path):
    recording, _, _ = busy
    named = Recording(tmp_path / "named.data")
    named.path.write_bytes(recording.path.read_bytes())
    root = root_with_copies(tmp_path / "root")
    os.utime(root / "tmp/birch", (MTIME_S + 1, MTIME_S + 1))
    result = virtprof("symbolize", named.path, f"--guest-root=web-01={root}", status=None)
    assert_only_ash_is_named(named, lab.web, result.stderr)


def test_kernel_functions_are_named_under_the_process_that_called(lab, busy):
    recording, _, _ = busy
    assert_named_by_own_kallsyms(recording, lab.db)
    rows = recording.rows("functions", tenant=lab.db.name, space="guest-kernel")
    unnamed = sum(row["self_samples"] for row in rows if row["function"] == "[unknown]")
    assert unnamed < 0.02 * sum(row["self_samples"] for row in rows)

    stacks = [(s, count) for s, count in folded(recording, lab.db) if "chacha" in s[-1]]
    from_dd = sum(count for s, count in stacks if "dd" in s)
    assert from_dd >= 0.9 * sum(count for _, count in stacks) >= 20


def kernel_stacks(recording, guest, process):
    """How many of a process's samples in the kernel have each stack of Frames, innermost first."""
    query = f"""
        WITH RECURSIVE path (leaf, count, depth, frame, caller) AS (
            SELECT s.stack, sum(s.count), 0, stack.frame, stack.caller FROM sample s
            JOIN tenant t ON t.id = s.tenant JOIN process p ON p.id = s.process
            JOIN stack ON stack.id = s.stack
            WHERE t.name = '{guest.name}' AND p.name = '{process}' AND s.space = 'guest-kernel'
            GROUP BY s.stack
            UNION ALL SELECT leaf, count, depth + 1, up.frame, up.caller
            FROM path JOIN stack up ON up.id = path.caller)
        SELECT leaf, count, f.space, m.name AS module, f.function, f.address FROM path
        JOIN frame f ON f.id = path.frame LEFT JOIN module m ON m.id = f.module
        ORDER BY leaf, depth"""
    stacks = Counter()
    for _, group in groupby(
        run("sql", recording.path, query, "--format=json").rows, itemgetter("leaf")
    ):
        rows = list(group)
        stacks[tuple(Frame(*map(row.get, Frame._fields)) for row in rows)] += rows[0]["count"]
    return stacks


def test_kernel_stacks_lead_from_the_programs_entry_through_vfs_read(lab, busy):
    """Neither dd nor its C library has frame pointers."""
    stacks = kernel_stacks(busy[0], lab.db, "dd")
    reading = [stack for stack in stacks if "vfs_read" in [f.function for f in stack[1:]]]
    assert sum(map(stacks.get, reading)) >= 0.9 * stacks.total() >= 20, stacks

    def is_whole(stack):
        files = [file for file, _ in groupby(f.module for f in stack if f.space == "guest-user")]
        return files == ["libc.so.6", "dd", "libc.so.6", "dd"]

    assert sum(map(stacks.get, filter(is_whole, reading))) >= 0.9 * stacks.total(), stacks


def paths_by_perf(guest, copy):
    """How many of dd's samples inside the guest have each list of return addresses in the kernel."""
    record = "perf record -q -e cpu-clock -F 199 -g -B --synth=no --no-bpf-event -o /tmp/perf.data"
    dd = " ".join(RANDOM) + " count=100"
    copy.write_bytes(guest.run(f"{record} -- {dd}; cat /tmp/perf.data; rm /tmp/perf.data").raw)
    chains = subprocess.check_output(["perf", "script", "-F", "ip", "-i", copy], text=True)
    kernel = [re.findall(r"ffffffff\w{8}", chain) for chain in chains.split("\n\n")]
    return Counter(tuple(int(word, 16) for word in words[1:]) for words in kernel if words)


def test_kernel_stacks_are_those_of_perf_inside_the_guest(lab, busy, tmp_path):
    """Interrupts are left out, since perf's own is one and so cannot sample the others."""
    ours = Counter()
    for stack, count in kernel_stacks(busy[0], lab.db, "dd").items():
        if not any(str(frame.function).startswith("asm_") for frame in stack):
            callers = [frame for frame in stack[1:] if frame.space == "guest-kernel"]
            ours[tuple((frame.address or 0) % 2**64 + 1 for frame in callers)] += count
    perfs = paths_by_perf(lab.db, tmp_path / "perf.data")
    for one, other in (ours, perfs), (perfs, ours):
        assert {path for path in one if one[path] > 0.15 * one.total()} <= set(other), (ours, perfs)
    assert sum(ours[path] for path in perfs) >= 0.8 * ours.total() > 0, (ours, perfs)


def test_each_container_has_its_own_name_process_and_functions(lab):
    """Their programs have the same path, size, time and build id. One has other names for its functions."""
    guest = lab.web
    guest.undo.append(lambda: guest.run(UNDO))
    guest.write("/tmp/other", (WORKLOADS / "spin").read_bytes().replace(b"hot_", b"hit_"))
    lines = [
        PREPARE,
        "busybox chmod +x /tmp/other",
        start_container(ALPHA, "shop", "$(command -v spin)"),
    ]
    lines += [
        "pids=$!",
        start_container(BETA, "cart", "/tmp/other"),
        'echo "$pids $! started"; wait',
    ]
    job = guest.start("\n".join(lines))
    job.await_output("started")
    pids = job.output().split()[:2]

    def run_and_stop():
        """They are stopped, so that the guest has time to serve its files."""
        lab.await_cpu_time(guest, 6)
        guest.run(["kill", "-STOP", *pids])

    options = ["--guest-memory=web-*", "--guest-ssh", "web-01=root", "--tenant=web-01", "-F", 249]
    recording = lab.record(*options, seconds=None, during=run_and_stop)
    stacks = [stack for stack, _ in folded(recording, guest)]
    for name, pid, prefix in zip(("shop", "cart"), pids, ("hot_", "hit_")):
        assert recording.row("processes", container=name, process="app")["pid"] == int(pid)
        rows = recording.rows("functions", container=name, module="app")
        hot = {row["function"] for row in rows if re.match("h.t_", row["function"])}
        assert hot == {prefix + "alpha", prefix + "beta"}, recording.stderr
        named = sum(row["self_samples"] for row in rows)
        assert named >= 0.9 * recording.total(
            "functions", "self_samples", container=name, space="guest-user"
        )
        roots = {tuple(stack[:3]) for stack in stacks if stack[-1] == prefix + "alpha"}
        assert roots == {(guest.name, name, "app")}


def test_a_process_that_runs_in_the_kernel_has_its_pid(lab, busy):
    recording, _, dd_pid = busy
    assert recording.row("processes", tenant=lab.db.name, process="dd")["pid"] == dd_pid


@pytest.mark.extended
def test_only_the_guests_asked_for_are_read(lab):
    for guest in lab.web, lab.db:
        start_copies(guest, [0], ["ash"])
    recording = lab.record("--guest-memory=web-*")
    assert [row["tenant"] for row in recording.rows("processes", process="ash")] == ["web-01"]


@pytest.mark.extended
def test_a_program_that_is_replaced_in_mid_recording_gives_no_names(lab):
    pids = " ".join(str(pid) for _, _, pid in start_copies(lab.web, [0, 0]))

    def replace():
        """They are ended, since a process that runs still has its file."""
        lab.await_cpu_time(lab.web, 15)
        lab.web.run(f"kill -KILL {pids}; cp /tmp/birch /tmp/new; mv /tmp/new /tmp/birch")

    options = ["--guest-memory=web-*", "--guest-ssh", "web-01=root"]
    recording = lab.record(*options, seconds=None, during=replace)
    assert_only_ash_is_named(recording, lab.web, recording.stderr)


def resident_kib(lab, guest):
    return int(re.search(r"VmRSS:\s+(\d+)", lab.read(f"/proc/{guest.pid}/status"))[1])


@pytest.mark.extended
def test_a_large_guest_is_read_without_growing(lab):
    """With four levels of page tables, and isolation; the other guests have five, and none."""
    guest = lab.spare_guest(memory_mib=6144, boot_options="no5lvl mitigations=auto pti=on")
    flags = guest.run("grep -m1 ^flags /proc/cpuinfo").stdout.split()
    assert "pti" in flags and "la57" not in flags
    places = start_copies(guest, [0, 0])

    before_kib = resident_kib(lab, guest)
    recording = lab.record("--guest-memory=spare-*", "-F", 199, seconds=10)
    assert resident_kib(lab, guest) < 1.01 * before_kib
    assert right_share(recording, guest, places) >= 0.95
    stacks = [(s, count) for s, count in folded(recording, guest) if s[-1].startswith("ash+0x")]
    assert sum(count for s, count in stacks if s[-2].startswith("ash+0x")) >= 0.9 * sum(
        count for _, count in stacks
    )


@pytest.mark.extended
def test_a_rebooted_guest_is_found_again(lab):
    guest = lab.spare_guest()
    path = lab.new_path("data")
    recorder = lab.start(["virtprof", "record", "-o", path, "--guest-memory=spare-*"])
    recorder.await_output("Recording to")

    def await_process(name):
        report = ["virtprof", "report", path, "--view=processes", "--format=json"]
        wait_for(lambda: json.dumps(name) in lab.run(report).stdout, name, pause=1)

    places = start_copies(guest, [0], ["ash"])
    await_process("ash")
    guest.undo.pop()  # Its job ends with the boot.
    lab.virsh(f"reset {guest.name}")
    guest.await_boot()
    places += start_copies(guest, [0], ["birch"])
    await_process("birch")
    guest.run([*RANDOM, "count=100"])
    recorder.signal("TERM")
    stderr = recorder.wait()

    recording = Recording(lab.fetch(path), stderr)
    for _, name, pid in places:
        assert recording.row("processes", tenant=guest.name, process=name)["pid"] == pid
    assert recording.stderr.count("--guest-memory") <= 1
    assert any("chacha" in stack[-1] and "dd" in stack for stack, _ in folded(recording, guest))


OLD_INIT = """#!/tmp/busybox sh
/tmp/busybox mount -t devtmpfs dev /dev
/tmp/ash & ash=$!
/tmp/birch & birch=$!
/tmp/busybox dd if=/dev/urandom of=/dev/null bs=1M &
/tmp/busybox sleep 1
echo "running $ash $birch."
wait
"""


def boot_debian_11(lab, name):
    """Under bare QEMU, with no disk. Gives the job, and the PIDs of its two copies of spin."""
    unpack = "source vm-images/debian.sh; unpacked bullseye linux-image-amd64"
    folder = subprocess.check_output(["bash", "-ec", unpack], cwd=CHECKOUT, text=True).strip()
    [kernel] = Path(folder, "boot").glob("vmlinuz-5.10.*")
    root = lab.new_path("root")
    lab.run(f"mkdir -p {root}/tmp {root}/dev")
    lab.write(f"{root}.kernel", kernel.read_bytes())
    lab.write(f"{root}/init", OLD_INIT)
    lab.run(
        f"""cd {root}; chmod +x init; cp $(command -v busybox) tmp
        for name in {" ".join(NAMES)}; do cp $(command -v spin) tmp/$name; done
        touch -d @{MTIME_S} tmp/ash
        find . | busybox cpio -o -H newc >{root}.initrd"""
    )
    options = "-enable-kvm -cpu host -m 256 -nodefaults -display none -serial stdio".split()
    options += ["-name", name, "-kernel", f"{root}.kernel", "-initrd", f"{root}.initrd"]
    options += ["-append", lab.read("/etc/lab/boot-options").strip()]
    qemu = lab.start(["qemu-system-x86_64", *options], cpus=[lab.cpu])
    found = wait_for(lambda: re.search(r"running (\d+) (\d+)\.", qemu.output()), name, pause=1)
    return qemu, map(int, found.groups())


@pytest.mark.extended
def test_a_guest_from_before_linux_6_is_read(lab, tmp_path):
    guest = SimpleNamespace(name="old-04")
    qemu, pids = boot_debian_11(lab, guest.name)
    places = [(0, name, pid) for name, pid in zip(NAMES, pids)]
    recording = lab.record("--guest-memory=old-*", "-F", 199, seconds=10)
    (tmp_path / "old-04.log").write_text(qemu.output())
    assert_sound(tmp_path / "old-04.log")
    assert right_share(recording, guest, places) >= 0.95
    assert any("chacha" in s[-1] and "busybox" in s for s, _ in folded(recording, guest))
    assert stamps(recording, guest, "/tmp/ash") == [((WORKLOADS / "spin").stat().st_size, MTIME_S)]
