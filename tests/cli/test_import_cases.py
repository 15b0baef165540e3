"""Small made-up traces, each with a kind of fault that other tools have had."""

import pytest
from harness.traces import VCPU, PerfPipe, imported, line, switch, wakeup

MS = 1000000


def exits(recording):
    return {row["reason"]: row["count"] for row in recording.rows("exits")}


def test_sleep_is_not_wait(tmp_path):
    trace = switch(0, 0, "R", 7) + switch(30, 7, "S", 9) + wakeup(80, 7, waker=9)
    row = imported(tmp_path, trace + switch(100, 9, "R", 7)).row("vcpus")
    assert (row["run_ns"], row["wait_ns"], row["wall_ns"]) == (30 * MS, 20 * MS, 100 * MS)
    assert (row["halted_ns"], row["guest_ns"]) == (None, None)


def test_blame_holds_when_waits_are_too_many_to_follow_each(tmp_path):
    """In each 100 microseconds the victim runs for 20, a neighbour for 20 and the host for 60."""
    turns = [(0, 9, 7), (0.02, 7, 8), (0.04, 8, 9)]
    trace = "".join(switch(n / 10 + ms, a, "R", b) for n in range(20000) for ms, a, b in turns)
    recording = imported(tmp_path, trace)
    blamed = {row["cause"]: row["wait_ns"] for row in recording.rows("steal", victim="vm-7")}
    expected = {"neighbour": 0.2, "host": 0.6}
    assert {c: recording.share(blamed[c]) for c in expected} == pytest.approx(expected, abs=0.024)


def test_a_switch_that_only_another_event_shows_is_counted(tmp_path):
    trace = switch(0, 0, "R", 7) + switch(10, 7, "R", 9) + switch(20, 9, "R", 7)
    recording = imported(tmp_path, trace + wakeup(30, 8, waker=9))
    row = recording.row("tenants", tenant="vm-7")
    assert (row["switches"], row["cpu_ns"]) == (2, 10 * MS)
    assert recording.quality("trace_unknown_ns") == 10 * MS


def test_the_idle_task_never_waits(tmp_path):
    trace = switch(0, 0, "R", 7) + switch(1, 0, "R", 8, cpu=1) + switch(50, 7, "S", 0)
    recording = imported(tmp_path, trace + switch(60, 8, "S", 0, cpu=1))
    assert recording.total("tenants", "cpu_ns") == (50 + 59) * MS
    assert recording.rows("steal") == []


@pytest.mark.parametrize("loss", ["CPU:0 [LOST 12 EVENTS]\n", "CPU:0 [12 EVENTS DROPPED]\n"])
def test_lost_events_end_open_spans_and_are_counted(tmp_path, loss):
    trace = switch(0, 0, "R", 7) + switch(10, 7, "R", 8) + line(20, 8, "kvm_entry: vcpu 0")
    trace += switch(500, 0, "R", 9, cpu=1) + loss + switch(900, 9, "S", 7)
    recording = imported(tmp_path, trace)
    assert recording.row("vcpus", host_tid=7)["wait_ns"] == 10 * MS
    assert recording.row("vcpus", host_tid=8)["run_ns"] == 10 * MS
    assert recording.quality("events_lost") == 12 and "lost events" in recording.stderr


def test_a_wakeup_on_a_cpu_that_is_not_traced_starts_no_wait(tmp_path):
    trace = switch(0, 0, "R", 9) + wakeup(1, 7, target=3, waker=9) + switch(900, 9, "S", 0)
    assert imported(tmp_path, trace).total("tenants", "wait_ns") == 0


def test_a_year_without_events_is_no_burden(tmp_path):
    year_ms = 365 * 86400 * 1000
    recording = imported(tmp_path, switch(0, 0, "R", 7) + switch(year_ms, 7, "S", 0))
    assert recording.row("vcpus")["run_ns"] == year_ms * MS


@pytest.mark.parametrize(
    "head",
    [
        "       CPU 0/KVM-7     [001] {time}:",
        "       CPU 0/KVM-7     [001] d..2 {time}:",
        "       CPU 0/KVM-7     [001] dNh2. {time}:",
        "       CPU 0/KVM-7     [001] dN.h2.. {time}:",
        "       CPU 0/KVM-7     (-------) [001] ..... {time}:",
        "           <...>-7     [001] ..... {time}000:",
        "guests:   a-1 [000] 1: x-7     [001] {time}:",
        "       CPU 0/KVM     7 [001] {time}: kvm:",
    ],
)
def test_every_form_of_line_gives_the_same_events(tmp_path, head):
    def at(time, event):
        return f"{head.format(time=time)}{'' if head.endswith('kvm:') else ' '}{event}\n"

    trace = at("5.000000", "kvm_exit: reason HLT rip 0x1 info 0 0")
    recording = imported(tmp_path, trace + at("5.250000", "kvm_entry: vcpu 0"))
    assert recording.row("exits", tenant="vm-7", reason="HLT")["count"] == 1
    assert recording.duration_ns == 250 * MS


def test_a_tgid_column_says_which_threads_share_a_vm(tmp_path):
    trace = "".join(
        f"qemu-kvm-{tid} (    500) [000] ..... 1.00000{id}: kvm_exit: vcpu {id} reason HLT rip 0x1\n"
        for tid, id in [(503, 4), (501, 0), (502, 1)]
    )
    recording = imported(tmp_path, trace)
    rows = recording.rows("vcpus", tenant="vm-500")
    assert sorted((row["vcpu"], row["vcpu_id"]) for row in rows) == [(0, 0), (1, 1), (2, 4)]
    assert "share a VM" not in recording.stderr


@pytest.mark.parametrize("name", ["x prev_pid=7", "a:7 [120] R", " ==> ", "a) R 9 (b", "", "[000]"])
def test_a_threads_name_shifts_no_field(tmp_path, name):
    trace = switch(0, 7, "R", 9) + switch(40, 9, "S", 7) + switch(50, 7, "S", 0)
    trace = trace.replace("=sh ", f"={name} ").replace("sh-9", f"{name}-9")
    row = imported(tmp_path, trace).row("vcpus")
    assert (row["wait_ns"], row["run_ns"]) == (40 * MS, 10 * MS)


def test_a_counter_clock_is_refused_by_name(virtprof, tmp_path):
    trace = b"  qemu-7 [001] d..2. 48113: kvm_entry: vcpu 0\n"
    result = virtprof("import", "-", "-o", tmp_path / "out", input=trace, status=1)
    assert "counter clock" in result.stderr


def test_wrapped_lines_are_counted(tmp_path):
    wrapped = switch(5, 7, "R", 9).replace("==>", "\n==>")
    recording = imported(tmp_path, switch(0, 0, "R", 7) + wrapped + switch(9, 9, "S", 7))
    assert "the first is line 2" in recording.stderr


def test_spellings_of_exits(tmp_path):
    events = [
        "kvm_exit: reason PF excp rip 0x1 info 0 0",
        "kvm_exit: reason EXIT_NPF rip 0x1 info 0 0",
        "kvm_exit: vcpu 0 reason npf rip 0x1 info1 0x0 info2 0x0",
        "kvm_exit: exit_reason=1024 guest_rip=0x1 isa=2 info1=0",
        "kvm_nested_vmexit: vcpu 0 reason npf rip 0x1",
        "kvm_exit: IRQ: HSR_EC: 0x0001 (WFx), PC: 0xffff8000080e2a4c",
        "kvm_exit: TRAP: HSR_EC: 0x0024 (DABT_LOW), PC: 0xffff8000080e2a4c",
    ]
    trace = "".join(line(ms, 7, event) for ms, event in enumerate(events))
    assert exits(imported(tmp_path, trace)) == {"PF excp": 1, "npf": 3, "IRQ": 1, "DABT_LOW": 1}


def exit_trace(fields, *records):
    trace = PerfPipe(kvm_exit=fields)
    for time_ns, values in enumerate(records, 1):
        trace.tracepoint("kvm_exit", time_ns, 5, 7, **values)
    return trace.data


@pytest.mark.parametrize("offset", [8, 16])
def test_a_reason_is_read_where_the_files_format_has_it(tmp_path, offset):
    fields = [("unsigned int exit_reason", offset, 4), ("u32 isa", 24, 4)]
    codes = [(2, 0x78), (2, 0x400), (1, 12), (1, 48), (1, 0x80000021), (2, 0x3FE), (2, 0x3FF)]
    trace = exit_trace(fields, *({"isa": isa, "exit_reason": code} for isa, code in codes))
    names = ["hlt", "npf", "HLT", "EPT_VIOLATION", "INVALID_STATE FAILED_VMENTRY", "0x3fe", "0x3ff"]
    assert exits(imported(tmp_path, trace)) == dict.fromkeys(names, 1)


@pytest.mark.parametrize("declaration", ["unsigned long guest_rip", "void * exit_reason"])
def test_a_format_without_a_reason_is_refused_by_name(virtprof, tmp_path, declaration):
    trace = exit_trace([(declaration, 8, 8), ("u32 isa", 24, 4)], {"isa": 1})
    result = virtprof("import", "-", "-o", tmp_path / "out", input=trace, status=1)
    assert "kvm_exit" in result.stderr and "exit_reason" in result.stderr


def test_an_arm64_interrupt_has_a_stale_class(tmp_path):
    fields = [("int ret", 8, 4), ("unsigned int esr_ec", 12, 4)]
    trace = exit_trace(fields, {"ret": 0, "esr_ec": 1}, {"ret": 2, "esr_ec": 1})
    assert exits(imported(tmp_path, trace)) == {"IRQ": 1, "WFx": 1}


def sample_counts(recording):
    return {(row["tenant"], row["kind"]): row["samples"] for row in recording.rows("tenants")}


def test_a_tid_that_is_used_again_is_another_thread(tmp_path):
    trace = PerfPipe()
    trace.cgroup(11, "/docker/" + "a" * 64)
    trace.cgroup(12, "/docker/" + "b" * 64 + "/child")
    for time_ns in range(1, 11):
        trace.sample(time_ns, 800, cgroup=11)
    trace.exit(20, 800)
    trace.fork(30, 800)
    for time_ns in range(41, 45):
        trace.sample(time_ns, 800, cgroup=12)
    expected = {("a" * 12, "container"): 10, ("b" * 12, "container"): 4}
    assert sample_counts(imported(tmp_path, trace.data)) == expected


def test_a_vm_has_its_cgroups_name_and_its_kernel_threads(tmp_path):
    trace = PerfPipe()
    scope = r"/machine.slice/machine-qemu\x2d1\x2dweb\x2d01.scope/libvirt"
    trace.cgroup(11, f"{scope}/vcpu0")
    trace.cgroup(12, "/")
    for pid, tid, name in [(500, 500, "qemu"), (500, 503, VCPU), (600, 600, "kvm-pit/500")]:
        trace.comm(pid, tid, name)
    trace.sample(1, 600, cgroup=12)
    trace.sample(2, 500, 503, cgroup=11, misc=4)
    trace.sample(3, 700, cgroup=12)
    expected = {("web-01", "vm"): 2, ("host", "host"): 1}
    assert sample_counts(imported(tmp_path, trace.data)) == expected


def test_without_cgroups_a_pid_namespace_is_a_container(tmp_path):
    trace = PerfPipe()
    trace.pid_namespace(800, 4026532201)
    trace.pid_namespace(900, 4026531836)  # the host's, on every kernel
    trace.sample(1, 800)
    trace.sample(2, 900)
    trace.lose(3, 41)
    recording = imported(tmp_path, trace.data)
    assert sample_counts(recording) == {("pidns-4026532201", "container"): 1, ("host", "host"): 1}
    assert recording.quality("events_lost") == 41
