"""The samples of perf.data files: their events, their names, and the note of what is lacking."""

import re
import subprocess

import pytest
from harness import program
from harness.traces import CAPTURES, CASES, PerfPipe, imported, public

UNNAMED = CASES / "unnamed-events.perf.data"


def test_a_kernel_sample_has_its_module(tmp_path):
    """As `perf report --sort dso` has them."""
    rows = imported(tmp_path, CASES / "modules.perf.data").rows("functions")
    modules = {row["module"]: row["self_samples"] for row in rows}
    assert modules == {"[kvm]": 6, "[vhost_net]": 3, "[kernel]": 1}


@pytest.mark.parametrize("options", [(), ("--event", "instructions")])
def test_events_are_named_and_never_summed(tmp_path, options):
    """By `perf script`, each event has two samples with a period of 100000."""
    recording = imported(tmp_path, UNNAMED, *options)
    assert recording.total("tenants", "samples") == 2
    assert f"samples of {'instructions' if options else 'cycles'}," in recording.stderr
    counts = {row["event"]: row["count"] for row in recording.rows("counters")}
    assert counts == {"cycles": 200000, "instructions": 200000}


def test_an_event_that_the_file_lacks_is_refused_with_those_it_has(virtprof, tmp_path):
    result = virtprof("import", UNNAMED, "-e", "cs", "-o", tmp_path / "out", status=1)
    assert "cycles, instructions" in result.stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize("size", [8, 16, 20, 32])
def test_a_build_id_matches_as_an_old_perf_stored_it(tmp_path, size):
    id, app = bytes(range(1, size + 1)), tmp_path / "app"
    command = ["cc", "-xc", "-", "-o", app, "-nostdlib", "-static", f"-Wl,--build-id=0x{id.hex()}"]
    subprocess.run(command, input=b"void _start(void) { for (;;); }", check=True)
    entry = int.from_bytes(app.read_bytes()[24:32], "little")
    for stored, function in (id, "_start"), (b"\xff" + id[1:], "app+0x1000"):
        trace = PerfPipe()
        trace.build_id(str(app), stored)
        trace.map(5, 0x400000, 0x2000, str(app))
        trace.sample(1, 5, ip=entry)
        assert imported(tmp_path, trace.data).row("functions")["function"] == function


def test_a_folder_that_perf_did_not_make_is_refused(virtprof, tmp_path):
    result = virtprof("import", CASES, "-o", tmp_path / "out", status=1)
    assert "it is a folder" in result.stderr


@pytest.mark.parametrize(
    "name",
    [
        "kvm-record.perf.data.gz",
        "kvmstat.perf.data.gz",
        "trace.txt.gz",
        "trace-v7.dat.gz",
        "perf/perf.data.callgraph-3.8",
        "perf/perf.data.i686-3.4",
        "perf/sleep.data",
        "ftrace/raw_trace.txt",
    ],
)
def test_the_report_comes_first_and_one_short_note_follows(name):
    command = [program.VIRTPROF, "report", public(name) if "/" in name else CAPTURES / name]
    text = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    report, note = re.split("^warning: ", text, flags=re.M)
    assert "TENANT" in report and len(note.splitlines()) == 2 and len(note) < 480
