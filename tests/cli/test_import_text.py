"""The forms that traces and samples have as text."""

import gzip
import subprocess

import pytest
from harness import program
from harness.traces import CASES, capture, imported, line, stacks, switch

MS = 1000000
SAMPLES = (CASES / "script-samples.txt").read_text()
HEAD = "worker   701 [001]  1000.0{}0000:   10101010 cpu-clock: "


def exits(recording):
    return {(row["tenant"], row["reason"]): row["count"] for row in recording.rows("exits")}


def test_a_sample_just_after_a_switch_is_a_sample(tmp_path):
    row = imported(tmp_path, CASES / "sample-after-switch.txt").row("tenants")
    assert (row["cpu_ns"], row["switches"], row["samples"]) == (100 * MS, 100, 100)


@pytest.mark.parametrize(
    "head",
    [
        HEAD,
        "worker   701  1000.0{}0000:   10101010 cpu-clock:pppH: ",
        "worker   700/701   [001]  1000.0{}0000123: cycles:u: ",
        "worker   700/701    1000.0{}0000: ",
        "worker   701 [001] U      1000.0{}0000:     250000 cpu/event=0x3c,period=250000/u: ",
        "worker   701 2027-01-02 07:00:57.123456  1000.0{}0000:   10101010 ",
        "  worker   701   1  1000.0{}0000:          1 page-faults:     7ffe1000 [unknown] ([stack])",
    ],
)
def test_samples_have_their_stacks_under_any_head(tmp_path, head):
    trace = SAMPLES
    for number in 1, 2, 3:
        trace = trace.replace(HEAD.format(number), head.format(number))
    recording = imported(tmp_path, trace)
    assert stacks(recording) == {"worker;main;hot_loop": 3}
    assert recording.row("functions", function="hot_loop")["module"] == "app"
    assert recording.duration_ns == 20 * MS and "garbled" not in recording.stderr


@pytest.mark.parametrize(
    "frame, function, module, space",
    [
        ("401136 add (/opt/a b (deleted))", "add", "a b (deleted)", "host-user"),
        ("401136 f(int (*)(), T<1>) const+0x1f (/a)", "f(int (*)(), T<1>) const", "a", "host-user"),
        ("7f01 x 1 [000] 1.000000: y: (/tmp/perf-7.map)", "x 1 [000] 1.000000: y:", "[jit]", None),
        (
            "ffffffff81000100 schedule+0x4 ([kernel.kallsyms])",
            "schedule",
            "[kernel]",
            "host-kernel",
        ),
        ("ffffffffc0100400 svm_run (/lib/kvm-amd.ko.xz)", "svm_run", "[kvm_amd]", "host-kernel"),
        ("c1000100 schedule ([kernel.kallsyms])", "schedule", "[kernel]", "host-kernel"),
        ("ffffffff81000100 f ([guest.kernel.kallsyms])", "f", "[kernel]", "guest-kernel"),
        ("16bd f+0x2b (/opt/app+0x16bd)\n  app.c:28", "f", "app", "host-user"),
        ("16bd [unknown] (/opt/app)", "[unknown]", "app", "host-user"),
    ],
)
def test_a_frame_is_read_as_perf_named_it(tmp_path, frame, function, module, space):
    first = f"{HEAD.format(1)}\n\t1 first (/opt/first)\n\n"
    recording = imported(tmp_path, f"{first}{HEAD.format(2)}\n\t{frame}\n\n")
    row = recording.row("functions", function=function)
    assert (row["self_samples"], row["module"], row["space"]) == (1, module, space or "host-user")


def test_an_inlined_function_has_the_file_of_its_caller(tmp_path):
    trace = SAMPLES.replace(": \n", ": \n\t          401136 tiny+0x1 (inlined)\n")
    recording = imported(tmp_path, trace)
    assert stacks(recording) == {"worker;main;hot_loop;tiny": 3}
    assert recording.row("functions", function="tiny")["module"] == "app"


def test_threads_without_pids_keep_their_own_names(tmp_path):
    others = SAMPLES.replace("worker   701", "Web Content 2   702").replace("1000.", "1001.")
    execed = SAMPLES.replace("worker", "sh").replace("1000.", "1002.")
    assert stacks(imported(tmp_path, SAMPLES + others + execed)) == {
        f"{name};main;hot_loop": 3 for name in ("worker", "Web Content 2", "sh")
    }


def test_the_stack_of_a_tracepoint_is_no_sample(tmp_path):
    tracepoint = SAMPLES.replace("cpu-clock: ", "block:block_rq_issue: 8,0 W")
    trace = SAMPLES + tracepoint.replace("1000.", "1001.")
    assert stacks(imported(tmp_path, trace)) == {"worker;main;hot_loop": 3}


def test_a_frame_that_is_cut_short_gives_no_wrong_name(tmp_path):
    recording = imported(tmp_path, SAMPLES[: SAMPLES.rindex("main") + 2])
    assert stacks(recording) == {"worker;main;hot_loop": 2, "worker;hot_loop": 1}
    assert "truncated" in recording.stderr


def test_samples_without_a_time_are_refused_by_name(virtprof):
    trace = b"worker 701 cpu-clock:\n\t401136 hot_loop+0x10 (/opt/app)\n"
    assert "-F comm,tid,time" in virtprof("report", "-", input=trace, status=1).stderr


def test_a_thread_that_perf_calls_minus_one_is_not_init(tmp_path):
    reaped = "    :-1    -1 [000] 100.010000: sched:sched_wakeup: sh:9 [120] CPU:000\n"
    trace = switch(0, 0, "R", 7) + reaped + switch(50, 7, "S", 0)
    assert imported(tmp_path, trace).row("vcpus")["run_ns"] == 50 * MS


@pytest.fixture(scope="module")
def trace_dat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dat")
    (folder / "trace.dat").write_bytes(capture("trace-v7.dat"))
    return folder / "trace.dat", imported(folder, folder / "trace.dat")


@pytest.mark.parametrize(
    "options",
    [
        "-l",
        "-l -t",
        "-R",
        "-l -R",
        "-N",
        "-w",
        "--ts-diff",
        "-l --ts-diff",
        "--align-ts",
        "--debug",
    ],
)
def test_trace_cmds_options_change_no_figure(tmp_path, trace_dat, options):
    path, binary = trace_dat
    text = subprocess.check_output(["trace-cmd", "report", *options.split(), path])
    recording = imported(tmp_path, text)
    assert exits(recording) == exits(binary) and "garbled" not in recording.stderr
    for expected in binary.rows("tenants"):
        row = recording.row("tenants", tenant=expected["tenant"])
        for column in "switches", "cpu_ns", "wait_ns":
            assert row[column] == pytest.approx(expected[column], rel=0.001)


def test_the_latency_formats_are_read(tmp_path):
    assert exits(imported(tmp_path, CASES / "latency-format.txt")) == {("vm-701", "HLT"): 1}
    tracefs = (
        "# nop latency trace v1.1.5 on 6.1.0\n# latency: 0 us, #2/2, CPU#1 | (M:server #P:2)\n"
        "CPU 0/KV-701       1d..1.    3us!: kvm_exit: vcpu 0 reason HLT rip 0x1\n"
        "CPU 0/KV-701       1d..1. 250003us : kvm_entry: vcpu 0, rip 0x1\n"
    )
    recording = imported(tmp_path, tracefs)
    assert (exits(recording), recording.duration_ns) == ({("vm-701", "HLT"): 1}, 250 * MS)


@pytest.mark.parametrize(
    "body",
    [
        "HSR_EC: 0x0024, PC: 0xffff000000001004",
        "exit_reason=36 vcpu_pc=0xffff000000001004",
        "idx=2 exit_reason=0x24 vcpu_pc=0xffff000000001004",
        "[FAILED TO PARSE] ret=2 esr_ec=36 vcpu_pc=0xffff000000001004",
    ],
)
def test_older_arm64_exits_are_read(tmp_path, body):
    trace = (CASES / "old-arm64-exit.txt").read_text()
    recording = imported(tmp_path, trace.replace("HSR_EC: 0x0024, PC: 0xffff000000001004", body))
    assert exits(recording) == {("vm-701", "DABT_LOW"): 1} and "garbled" not in recording.stderr


@pytest.mark.parametrize(
    "sleep, wake",
    [
        (
            "task CPU 0/KVM:7 [120] (S) ==> swapper:0 [140]",
            "task CPU 0/KVM:7 [120] success=1 [000]",
        ),
        (
            "[FAILED TO PARSE] prev_comm=CPU 0/KVM prev_pid=7 prev_prio=120 prev_state=0x1 "
            "next_comm=swapper/0 next_pid=0 next_prio=120",
            "CPU 0/KVM:7 [120]<CANT FIND FIELD success> CPU:000",
        ),
    ],
)
def test_older_and_raw_switches_are_read(tmp_path, sleep, wake):
    trace = switch(0, 0, "R", 7) + line(10, 7, f"sched_switch: {sleep}")
    trace += line(50, 0, f"sched_wakeup: {wake}") + switch(55, 0, "R", 7)
    row = imported(tmp_path, trace).row("vcpus")
    assert (row["run_ns"], row["wait_ns"]) == (10 * MS, 5 * MS)


def test_system_calls_are_whole_lines(tmp_path):
    recording = imported(tmp_path, CASES / "syscall-lines.txt")
    assert recording.row("tenants")["cpu_ns"] == MS
    assert "garbled" not in recording.stderr and "truncated" not in recording.stderr


def test_kvmtools_vcpu_makes_a_vm(tmp_path):
    row = imported(tmp_path, CASES / "kvmtool.txt").row("vcpus")
    assert (row["tenant"], row["vcpu"], row["run_ns"]) == ("vm-701", 0, 2 * MS)


@pytest.mark.parametrize(
    "source",
    [
        "cat /dev/zero",
        "tr '\\0' x </dev/zero",
        "gzip -1 </dev/zero",
        "xz -0 --flush-timeout=50 </dev/zero",
        "printf PERFILE2; cat /dev/zero",
        "printf PERFILE2; yes",
        "printf 'PERFILE2\\150'; cat /dev/zero",
        "printf 'PERFILE2\\020'; cat /dev/zero",
        "printf '\\027\\010Dtracing'; yes",
        "printf '\\027\\010Dtracing6'; cat /dev/zero",
    ],
)
def test_endless_input_is_refused(virtprof, source):
    with subprocess.Popen(["sh", "-c", source], stdout=subprocess.PIPE) as endless:
        limits = [*program.CAPPED, f"--fsize={2**26}"]
        result = virtprof("report", "-", stdin=endless.stdout, status=1, prefix=limits)
    assert "hint: " in result.stderr


def test_a_file_with_no_newline_is_refused(virtprof, tmp_path):
    (tmp_path / "zeros.gz").write_bytes(gzip.compress(bytes(2**22)) * 4096)
    for path in "/dev/zero", tmp_path / "zeros.gz":
        result = virtprof("import", path, "-o", tmp_path / "out", status=1, prefix=program.CAPPED)
        assert "a line of over 1 MiB" in result.stderr


def test_events_before_an_endless_line_are_kept(tmp_path):
    recording = imported(tmp_path, capture("trace.txt") + bytes(2**21))
    assert recording.total("exits", "count") == 998 and "which has no end" in recording.stderr
