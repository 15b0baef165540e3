"""What this machine's perf records of less than the whole host, and the forms that it saves in."""

import re
import shutil
from collections import Counter

import pytest
from harness import program
from harness.traces import imported, perf, stacks

SPIN = program.WORKLOADS / "spin"
RECORD = ["record", "-N", "--no-bpf-event"]
SWITCHES = ["-e", "sched:sched_switch", "-e", "sched:sched_wakeup"]
CLOCK = ["-e", "cpu-clock", "-F", 999]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def rivals(module_host):
    """Two spinners on one CPU, of which each gets at most half."""
    return [module_host.container(name, cpus=[module_host.cpu]) for name in ("alpha", "beta")]


def times(recording):
    return {(row["cpu_ns"], row["wait_ns"]) for row in recording.rows("tenants")}


@pytest.mark.parametrize("option", ["-p", "-t", "-G", "--filter", "-C"])
def test_a_part_of_the_host_gives_no_times(tmp_path, module_host, rivals, option):
    pid, data = rivals[0].pid, tmp_path / "perf.data"
    with open(f"/proc/{pid}/cgroup") as cgroups:
        text = cgroups.read()
    cgroup = (re.search(r"perf_event:/(.*)", text) or re.search(r"^0::/(.*)", text, re.M))[1]
    options = {
        "-G": [*SWITCHES, "-a", "-G", f"{cgroup},{cgroup}"],
        "--filter": ["-a", *SWITCHES[:2], "--filter", f"prev_pid == {pid}"],
        "-C": [*SWITCHES, "-C", module_host.cpu],
    }.get(option, [*SWITCHES, option, pid])
    perf(*RECORD, *options, "-o", data, "--", "sleep", 0.2)
    # The text of one CPU shows that there are others only if something there wakes them.
    for trace in [data] if option == "-C" else [data, perf("script", "-i", data)]:
        recording = imported(tmp_path, trace)
        assert times(recording) == {(None, None)} and recording.rows("findings") == []
        assert "the file covers" in recording.stderr


def test_overwritten_buffers_count_only_where_all_have_begun(tmp_path, module_host, rivals):
    """The rivals' CPU never idles, and its buffer wraps within a fraction of the second."""
    data, cpu = tmp_path / "perf.data", module_host.cpu
    napper = module_host.process([program.WORKLOADS / "nap", 1000], cpus=[cpu])
    perf(*RECORD, *SWITCHES, "-a", "--overwrite", "-m", 4, "-o", data, "--", "sleep", 1)
    napper.stop()
    recording = imported(tmp_path, data)
    assert recording.duration_ns < 0.5e9
    assert recording.share(recording.total("cpus", "run_ns", cpu=cpu)) > 0.8


def by_perf(data):
    return Counter(perf("script", "-i", data, "-G", "-F", "ip,sym").decode().split()[1::2])


def assert_has_perfs_functions(recording, expected):
    for function in "hot_alpha", "hot_beta":
        assert recording.total("functions", "self_samples", function=function) == expected[function]
    assert expected["hot_alpha"]


@pytest.mark.parametrize("options", [[], ["-z"]])
def test_a_folder_gives_the_samples_of_all_its_files(tmp_path, options):
    data = tmp_path / "perf.data"
    workload = ["sh", "-c", f"timeout 0.2 {SPIN}; true"]
    perf(*RECORD, *CLOCK, "-a", "--threads", *options, "-o", data, "--", *workload)
    count = len(perf("script", "-i", data, "-F", "time").splitlines())
    assert sum(row["samples"] for row in imported(tmp_path, data).rows("tenants")) == count
    rows = program.run("report", data, "--view", "functions", "--format", "json").rows
    assert "hot_alpha" in {row["function"] for row in rows}


@pytest.mark.parametrize("form", ["-z", "pipe"])
def test_without_build_ids_a_file_is_named_only_while_it_is_unchanged(tmp_path, form):
    data, app = tmp_path / "perf.data", shutil.copy(SPIN, tmp_path / "app")
    record = [*RECORD, *CLOCK, "-o", "-" if form == "pipe" else data]
    workload = ["--", "sh", "-c", f"sleep 0.1; timeout 0.2 {app}; true"]
    if form == "pipe":
        data.write_bytes(perf(*record, *workload))
    else:
        perf(*record, "-z", *workload)
    recording = imported(tmp_path, data)
    assert_has_perfs_functions(recording, by_perf(data))
    assert "build id" not in recording.stderr

    app.write_bytes((program.WORKLOADS / "nap").read_bytes())
    recording = imported(tmp_path, data)
    assert {row["function"][:4] for row in recording.rows("functions", module="app")} == {"app+"}
    assert "no build id by which to find app" in recording.stderr


def test_without_build_ids_the_running_kernel_is_named(tmp_path):
    workload = ["dd", "if=/dev/zero", "of=/dev/null", "count=200000"]
    recording = imported(tmp_path, perf(*RECORD, *CLOCK, "-g", "-o", "-", "--", *workload))
    assert recording.total("functions", "inclusive_samples", function="do_syscall_64") > 0


@pytest.fixture(scope="module")
def two_events(tmp_path_factory):
    data = tmp_path_factory.mktemp("events") / "perf.data"
    events = ["-e", "page-faults/period=1/", *CLOCK]
    perf(*RECORD, *events, "-g", "-o", data, "--", "sh", "-c", f"timeout 0.2 {SPIN}; true")
    return data


def totals_by_perf(data):
    samples, counts = Counter(), Counter()
    for line in perf("script", "-i", data, "-F", "period,event").decode().splitlines():
        period, event = line.split()
        samples[event[:-1]] += 1
        counts[event[:-1]] += int(period)
    return samples, counts


@pytest.mark.parametrize(
    "options",
    [
        None,
        "",
        "-G",
        "--ns --header",
        "-F +pid,+misc",
        "--show-task-events --show-mmap-events",
        "-F comm,pid,tid,time,event,ip,sym,dso",
        "-F comm,tid,time,period,event,ip,sym",
    ],
)
def test_every_form_of_perf_script_gives_perfs_samples(tmp_path, two_events, options):
    trace = two_events if options is None else perf("script", "-i", two_events, *options.split())
    recording = imported(tmp_path, trace)
    samples, counts = totals_by_perf(two_events)
    assert recording.total("tenants", "samples") == samples["cpu-clock"]
    clock = perf("script", "-i", two_events, "-G", "-F", "event,ip,sym").decode()
    assert_has_perfs_functions(recording, Counter(re.findall(r"cpu-clock: +\w+ (\w+)", clock)))
    assert any(stack.endswith("main;hot_alpha") for stack in stacks(recording)) == (options != "-G")
    if "tid,time,event" not in (options or ""):
        assert {row["event"]: row["count"] for row in recording.rows("counters")} == counts
    assert "garbled" not in recording.stderr


def test_the_members_of_a_sampled_group_are_counted_apart(tmp_path, rivals):
    data = tmp_path / "perf.data"
    events = ["-e", "{cpu-clock,context-switches}:S", "-F", 999]
    perf(*RECORD, *events, "-t", rivals[0].pid, "-o", data, "--", "sleep", 0.2)
    samples, counts = totals_by_perf(data)
    recording = imported(tmp_path, data)
    assert recording.total("tenants", "samples") == samples["cpu-clock"]
    assert {row["event"]: row["count"] for row in recording.rows("counters")} == counts
    assert counts["context-switches"]


def test_an_event_that_is_given_twice_is_not_counted_twice(tmp_path, rivals):
    data = tmp_path / "perf.data"
    events = [*CLOCK, "-e", "cpu-clock"]
    perf(*RECORD, *events, "-t", rivals[0].pid, "-o", data, "--", "sleep", 0.2)
    samples, _ = totals_by_perf(data)
    recording = imported(tmp_path, data)
    assert 0 < recording.total("tenants", "samples") < samples["cpu-clock"]
    assert {row["event"] for row in recording.rows("counters")} == {"cpu-clock", "cpu-clock#2"}
