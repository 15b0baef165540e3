"""VM exits of a real guest that reads an I/O port, against perf."""

import re
import time
from collections import Counter

import pytest

from harness.program import wait_for
from harness.recording import Recording

pytestmark = [pytest.mark.lab, pytest.mark.variants("default", "linux-6.12")]

READS = 10_000
PORT_FUNCTIONS = {"kvm_fast_pio", "complete_fast_pio_in"}
RAW_EXIT_LINK = r"link_type:\traw_tracepoint\n(?:(?:link|prog)_.*\n)*tp_name:\tkvm_exit\n"

# Maps the keys in the ledger's table of exits, through a copy of the recorder's descriptor.
MAP_TALLY_KEYS = r"""
import ctypes, mmap, os, pathlib, re, sys
PIDFD_GETFD, TALLIES = 438, 16384
for path in pathlib.Path(f"/proc/{sys.argv[1]}/fdinfo").iterdir():
    try:
        text = path.read_text()
    except OSError:
        continue
    found = re.search(rf"map_type:\t2\n.*\nvalue_size:\t(\d+)\nmax_entries:\t{TALLIES}\n", text)
    if found:
        fd = ctypes.CDLL(None).syscall(PIDFD_GETFD, os.pidfd_open(int(sys.argv[1])), int(path.name), 0)
        size = int(found[1])
        keys = memoryview(mmap.mmap(fd, TALLIES * size)).cast("Q")[:: size // 8]
        break
"""
PRINT_TALLY_KEYS = MAP_TALLY_KEYS + "print(*set(keys))"
# In the name of no thread, so the recorder frees them when a VM next ends.
TAKE_FREE_TALLIES = MAP_TALLY_KEYS + "for i in range(TALLIES): keys[i] = keys[i] or i + 1"


# What a vCPU's thread does after each event. KVM holds the guest's FPU state during KVM_RUN.
PART_AFTER = {
    "kvm_entry:": "guest_ns",
    "kvm_exit:": "exit_ns",
    "kvm_fpu: load": "exit_ns",
    "kvm_fpu: unload": "vmm_ns",
}


def time_between_events(events):
    """The time on a CPU in each part, by perf's time stamps, of a vCPU that starts out paused."""
    pattern = rf"(\d+)\.(\d{{9}}):.*?({'|'.join(PART_AFTER)}|SWITCH IN|SWITCH OUT)"
    totals, part, since_ns = Counter(), "vmm_ns", None
    for seconds, ns, event in re.findall(pattern, events):
        now_ns = int(seconds + ns)
        totals[part] += now_ns - (since_ns or now_ns)
        part = PART_AFTER.get(event, part)
        since_ns = None if event == "SWITCH OUT" else now_ns
    return totals


def record_port_reads(lab):
    """The guest is paused as either tool starts and ends, so both see the very same exits.

    A hog shares its CPU, so that it has to wait in the middle of exits.
    """
    guest, trace = lab.web, lab.new_path("perf")
    vcpu, descriptors = guest.tids[0], []

    def read_ports():
        descriptors.append(lab.run("for p in $(pidof virtprof); do cat /proc/$p/fdinfo/*; done; :"))
        lab.virsh(f"resume {guest.name}")
        guest.run(["ports", READS])
        lab.virsh(f"suspend {guest.name}")

    with lab.scene():
        guest.run(["ports", 1])
        guest.pin([lab.cpu])
        lab.start(["spin"], cpus=[lab.cpu])
        guest.pause()
        perf = ["perf", "record", "-B", "-N", "-m", "16M", "-t", vcpu, "--switch-events"]
        perf += ["-e", "kvm:kvm_exit,kvm:kvm_entry,kvm:kvm_fpu"]
        perf = lab.start(
            [*perf, "-o", trace, "--", "sh", "-c", "echo started; exec sleep 1d"],
            cpus=lab.other_cpus,
        )
        perf.await_output("started")
        recording = lab.record("-F", 499, seconds=None, watch=[guest], during=read_ports)
        perf.signal("INT")
        perf.wait(status=None)
    script = ["perf", "script", "--ns", "--show-switch-events", "-F", "time,event,trace", "-i"]
    events = lab.run([*script, trace]).stdout
    recording.perf_ns = time_between_events(events)
    recording.perf_counts = Counter(re.findall(r"reason (.+?) rip", events))
    recording.has_raw_hook = bool(re.search(RAW_EXIT_LINK, descriptors[0].stdout))
    return recording


@pytest.fixture(scope="module")
def recording(lab):
    return record_port_reads(lab)


def assert_counts_are_perfs(recording):
    counts = {row["reason"]: row["count"] for row in recording.rows("exits", tenant="web-01")}
    assert recording.perf_counts["io"] >= READS
    assert counts == pytest.approx(dict(recording.perf_counts), rel=0.02)


def cpuid_counts_of_small_vms(recording):
    rows = recording.rows("exits", reason="cpuid")
    return [row["count"] for row in rows if row["tenant"] not in ("web-01", "db-02")]


def test_exits_are_counted_as_perf_counts_them(recording):
    assert recording.has_raw_hook
    assert_counts_are_perfs(recording)


def test_each_part_of_run_time_is_what_perf_sees_between_its_events(recording):
    row, perfs = recording.row("vcpus", tenant="web-01"), recording.perf_ns
    guest, kvm, vmm = row["guest_ns"], row["exit_ns"] + row["poll_ns"], row["vmm_ns"]
    assert min(perfs.values()) > 0.1 * row["run_ns"]
    assert vmm == pytest.approx(perfs["vmm_ns"], abs=0.04 * row["run_ns"])
    assert guest + kvm == pytest.approx(
        perfs["guest_ns"] + perfs["exit_ns"], abs=0.04 * row["run_ns"]
    )
    # At each entry and exit, one tool's hook runs between the two tools' time stamps.
    assert guest == pytest.approx(perfs["guest_ns"], abs=0.1 * row["run_ns"])


def test_polling_and_halts_are_what_kvm_counts(lab):
    """The guest is paused at both ends, since KVM books a halt only when it is over."""
    guest, limit = lab.web, "/sys/module/kvm/parameters/halt_poll_ns"
    names = "halt_poll_success_ns", "halt_poll_fail_ns", "halt_wait_ns"

    def nap():
        lab.virsh(f"resume {guest.name}")
        guest.run("timeout 1.5 nap 2000; sleep 1")
        lab.virsh(f"suspend {guest.name}")

    usual = lab.read(limit)
    lab.undo.append(lambda: lab.write(limit, usual))
    lab.write(limit, "10000000")
    guest.run("timeout 0.1 nap 2000", status=124)
    guest.pin([lab.cpu])
    guest.pause()
    before = guest.kvm_counters(*names)
    row = lab.record("-F", 0, seconds=None, during=nap).row("vcpus", tenant=guest.name)
    woken, in_vain, slept = (new - old for old, new in zip(before, guest.kvm_counters(*names)))

    # KVM's clocks run on while the thread waits for its CPU.
    for ours, kvms in (row["poll_ns"], woken + in_vain), (row["halted_ns"], slept):
        assert kvms > 0.1e9
        assert 0.97 * kvms - row["wait_ns"] <= ours <= 1.03 * kvms


def test_the_classic_tracepoint_counts_them_too(lab):
    lab.hide_svm_types()
    recording = record_port_reads(lab)
    assert not recording.has_raw_hook
    assert_counts_are_perfs(recording)


def test_exits_are_counted_while_the_jit_is_off(lab):
    exits, switch = 2000, "/proc/sys/net/core/bpf_jit_enable"
    lab.undo.append(lambda: lab.write(switch, "1"))
    lab.write(switch, "0")
    path = lab.new_path("data")
    lab.run(f"virtprof record -o {path} -- tinyvm -mode timed -count {exits}")
    assert cpuid_counts_of_small_vms(Recording(lab.fetch(path))) == [exits]


def test_handling_time_is_free_of_waiting_and_sleeping(lab, recording):
    handling, waiting, sleeping = (
        recording.share(recording.total("exits", column, tenant="web-01"))
        for column in ("handling_ns", "wait_ns", "sleep_ns")
    )
    in_guest = recording.share(recording.row("vcpus", tenant="web-01")["guest_ns"])
    assert handling + in_guest == pytest.approx(recording.truth.run(lab.web), abs=0.02)
    assert waiting == pytest.approx(recording.truth.wait(lab.web), abs=0.02)
    assert waiting > 0.1
    assert sleeping > 0


def test_an_exit_shows_the_host_code_that_served_it(recording):
    rows = recording.rows("functions", "--exit", "io", "--tenant", "web-01")
    kernel = {row["function"] for row in rows if row["space"] == "host-kernel"}
    modules = {row["module"] for row in rows if row["space"] == "host-user"}
    assert "kvm_arch_vcpu_ioctl_run" in kernel
    assert kernel & PORT_FUNCTIONS
    assert any("qemu-system-x86_64" in module for module in modules - {None})
    assert {row["space"] for row in rows} == {"host-kernel", "host-user", "guest-kernel"}
    others = recording.rows("functions", "--exit", "interrupt", "--tenant", "web-01")
    assert not PORT_FUNCTIONS & {row["function"] for row in others}


@pytest.mark.extended
def test_a_killed_vm_leaves_no_tallies(lab):
    vcpus, path = 8, lab.new_path("data")
    recorder = lab.start(["virtprof", "record", "-o", path], cpus=lab.other_cpus)
    recorder.await_output("Recording to")

    def keys():
        return set(lab.run(["python3", "-c", PRINT_TALLY_KEYS, recorder.pid]).stdout.split())

    vm = lab.start(["tinyvm", "-vcpus", vcpus, "-mode", "pio"], cpus=[lab.cpu])
    wait_for(vm.output, "the vCPUs to run")
    time.sleep(2)
    alive = keys()
    vm.stop()
    wait_for(lambda: len(alive - keys()) >= vcpus, "the tallies to be freed")
    recorder.signal("TERM")
    recorder.wait()
    recording = Recording(lab.fetch(path))
    assert recording.total("exits", "count", reason="io") >= vcpus
    assert recording.quality("exits_lost") == 0


def test_exits_that_find_no_room_are_counted_as_lost(lab):
    exits, path = 20_000, lab.new_path("data")
    recorder = lab.start(["virtprof", "record", "-o", path], cpus=lab.other_cpus)
    recorder.await_output("Recording to")

    def run_vm():
        lab.run(f"taskset -c {lab.cpu} tinyvm -mode timed -count {exits}")

    def has_room():
        return "0" in lab.run(["python3", "-c", PRINT_TALLY_KEYS, recorder.pid]).stdout.split()

    recorder.signal("STOP")
    lab.run(["python3", "-c", TAKE_FREE_TALLIES, recorder.pid])
    run_vm()
    recorder.signal("CONT")
    wait_for(has_room, "the tallies to be freed")
    run_vm()
    recorder.signal("TERM")
    recorder.wait()
    recording = Recording(lab.fetch(path))
    assert exits <= recording.quality("exits_lost") < 2 * exits
    assert cpuid_counts_of_small_vms(recording) == [exits]
