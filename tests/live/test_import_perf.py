"""Files that this machine's perf makes, against what perf itself reads in them."""

import re
from collections import Counter

import pytest
from harness import program
from harness.traces import imported, perf

SPIN = program.WORKLOADS / "spin"

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("form", ["file", "zstd", "pipe"])
def test_functions_have_the_samples_that_perf_gives_them(tmp_path, form):
    data = tmp_path / "perf.data"
    record = ["record", "-N", "-e", "cpu-clock", "-F", 1999, "-g", "--no-bpf-event"]
    workload = ["--", "sh", "-c", f"timeout 0.5 {SPIN}; true"]
    if form == "pipe":
        data.write_bytes(perf(*record, "--buildid-mmap", "-o", "-", *workload))
    else:
        options = ["-z", "--buildid-mmap"] if form == "zstd" else []
        perf(*record, *options, "-o", data, *workload)
    expected = Counter(perf("script", "-i", data, "-G", "-F", "ip,sym").decode().split())

    recording = imported(tmp_path, data)
    for function in ("hot_alpha", "hot_beta"):
        assert recording.row("functions", function=function)["self_samples"] == expected[function]
    assert recording.total("functions", "inclusive_samples", function="main") > 0


@pytest.fixture(scope="module")
def switches(module_host):
    """The manual's command, while a VM and a container share a CPU."""
    host = module_host
    tenants = host.vm("web-01", cpus=[host.cpu]), host.container("batch", cpus=[host.cpu])
    data = host.new_path("perf.data")
    manual = (program.CHECKOUT / "docs/import.md").read_text()
    command = re.search(r"^perf (kvm --host.*?) -- sleep", manual.replace("\\\n", ""), re.M)[1]
    perf(*command.replace("perf.data", str(data)).split(), "-N", "--no-bpf-event", "--", "sleep", 1)
    host.stop_all()
    return data, *tenants


def count_departures(text, tid):
    """perf turns its events off one at a time, so the last departures may have no sched_switch.

    They show when another event names another thread on that CPU.
    """
    running, count = {}, 0
    for line in re.finditer(r"/(-?\d+) +\[(\d+)\] +[\d.]+: +(?:sched|kvm):(.*)", text):
        seen = [line[1], *re.findall(r" next_pid=(\d+) ", line[3])]
        for thread in map(int, seen):
            count += running.get(line[2]) == tid != thread
            running[line[2]] = thread
    return count


def test_switches_agree_with_perf_script(tmp_path, switches):
    data, vm, container = switches
    text = perf("script", "-i", data, "-G", "--ns", "-F", "comm,pid,tid,cpu,time,event,trace")
    by_text, by_records = imported(tmp_path, text), imported(tmp_path, data)

    departures = count_departures(text.decode(errors="replace"), container.pid)
    counted = by_records.row("tenants", tenant="batch")["switches"]
    assert (
        counted == pytest.approx(departures, abs=by_records.quality("trace_gaps")) and counted > 0
    )
    assert by_records.row("vcpus", tenant=f"vm-{vm.pid}")["host_tid"] == vm.tids[0]
    assert by_records.row(
        "steal", victim=f"vm-{vm.pid}", role="vcpu", cause="neighbour", culprit="batch"
    )
    for recording in by_text, by_records:
        assert recording.quality("trace_switches") == text.count(b"sched:sched_switch:")


def test_switches_are_recognized_when_their_format_was_cut_off(tmp_path, switches):
    data, _, _ = switches
    header = perf("report", "--header-only", "-i", data).decode()
    whole = imported(tmp_path, data)
    cut = imported(
        tmp_path, data.read_bytes()[: int(re.search(r"feat offset +: (\d+)", header)[1])]
    )
    assert cut.quality("trace_switches") == whole.quality("trace_switches")
    assert "truncated" in cut.stderr
