"""Traces that the real tools made. tests/data/captures/README.md says where the answers are from."""

import gzip
import lzma
import re
import shutil
import zipfile
from collections import Counter

import pytest
from harness import program
from harness.traces import CAPTURES, capture, imported, public
from pytest import approx

MS = 1e6
KALLSYMS = CAPTURES / "web-01.kallsyms"


def exit_counts(recording):
    return {(row["tenant"], row["reason"]): row["count"] for row in recording.rows("exits")}


def figures(recording):
    return [recording.rows(view) for view in ("tenants", "vcpus", "steal", "exits")]


def warns(recording, text):
    return any(text in warning for warning in recording.warnings)


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("text"), CAPTURES / "trace.txt.gz")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    return imported(folder, CAPTURES / "kvm-record.perf.data.gz", "--guestkallsyms", KALLSYMS)


def test_ftrace_text_gives_every_exit(text):
    assert exit_counts(text) == {
        ("vm-583", "interrupt"): 302,
        ("vm-583", "msr"): 310,
        ("vm-583", "vintr"): 13,
        ("vm-646", "interrupt"): 219,
        ("vm-646", "msr"): 154,
    }
    assert warns(text, "which threads share a VM")


@pytest.mark.parametrize("tid, run_ms, wait_ms", [(583, 618.3, 1905.7), (646, 618.8, 1881.0)])
def test_run_and_wait_agree_with_schedstat(text, tid, run_ms, wait_ms):
    row = text.row("vcpus", host_tid=tid)
    assert row["run_ns"] / MS == approx(run_ms, rel=0.02)
    assert row["wait_ns"] / MS == approx(wait_ms, rel=0.02)
    assert (row["vcpu"], row["quota_ns"], row["vmm_ns"]) == (0, None, None)


@pytest.mark.parametrize(
    "victim, neighbour, neighbour_ms, host_ms",
    [("vm-583", "vm-646", 617.7, 1246.2 + 12.5), ("vm-646", "vm-583", 613.1, 1238.4 + 12.4)],
)
def test_blame_goes_to_those_who_ran(text, victim, neighbour, neighbour_ms, host_ms):
    def share(**where):
        wait_ns = text.row("tenants", tenant=victim)["wait_ns"]
        return text.total("steal", "wait_ns", victim=victim, **where) / wait_ns

    all_ms = neighbour_ms + host_ms
    assert share(cause="neighbour", culprit=neighbour) == approx(neighbour_ms / all_ms, abs=0.03)
    assert share(cause="host") == approx(host_ms / all_ms, abs=0.03)


@pytest.mark.parametrize("vm, all_ms, cpu_ms", [("vm-583", 1966.3, 83.8), ("vm-646", 1924.4, 62.4)])
def test_handling_is_apart_from_waiting(text, vm, all_ms, cpu_ms):
    assert text.total("exits", "handling_ns", tenant=vm) / MS == approx(cpu_ms, rel=0.02)
    assert text.total("exits", "wait_ns", tenant=vm) / MS == approx(all_ms - cpu_ms, rel=0.02)


@pytest.mark.parametrize("name", ["trace-cmd-report.txt", "trace-v6.dat", "trace-v7.dat"])
def test_trace_cmd_gives_the_kernels_names(tmp_path, name):
    recording = imported(tmp_path, capture(name))
    assert exit_counts(recording) == {
        ("vm-583", "interrupt"): 263,
        ("vm-583", "msr"): 261,
        ("vm-583", "vintr"): 4,
        ("vm-646", "interrupt"): 172,
        ("vm-646", "msr"): 128,
        ("vm-646", "vintr"): 1,
    }
    assert recording.row("tenants", tenant="vm-583")["switches"] == 130
    assert recording.row("tenants", tenant="vm-646")["switches"] == 127
    assert not warns(recording, "truncated")


def test_exits_without_switches_are_counted_but_not_timed(tmp_path):
    recording = imported(tmp_path, capture("kvmstat.perf.data"))
    assert recording.total("exits", "count", tenant="vm-575") == 767
    assert recording.total("exits", "count", tenant="vm-638") == 464
    assert recording.row("exits", tenant="vm-575", reason="msr")["count"] == 382
    assert recording.row("exits", tenant="vm-638", reason="msr")["count"] == 188
    assert {row["handling_ns"] for row in recording.rows("exits")} == {None}
    assert recording.row("vcpus", host_tid=583)["wait_ns"] is None
    assert warns(recording, "-e sched:sched_switch")


def test_guest_samples_are_placed_by_address(samples):
    def count(vm, space):
        return samples.total("functions", "self_samples", tenant=vm, space=space)

    assert samples.total("tenants", "samples") == 5030
    assert samples.row("processes", host_pid=1623, process="spin")["samples"] == 27 + 1212
    assert (count("vm-575", "guest-kernel"), count("vm-575", "guest-user")) == (531 + 6, 13)
    assert (count("vm-638", "guest-kernel"), count("vm-638", "guest-user")) == (1 + 46, 1 + 527)


def top_guest_functions(recording):
    rows = recording.rows("functions", tenant="vm-575", space="guest-kernel")
    return Counter({row["function"]: row["self_samples"] for row in rows}).most_common(3)


def test_a_guests_kallsyms_names_only_that_guest(samples):
    # perf counts 191, 175 and 51: it misses the six samples that it takes for the guest's user mode.
    top = top_guest_functions(samples)
    names = ["copy_user_enhanced_fast_string", "chacha_permute", "chacha_block_generic"]
    assert [name for name, _ in top] == names
    extras = [count - by_perf for (_, count), by_perf in zip(top, (191, 175, 51))]
    assert min(extras) >= 0 and sum(extras) <= 6
    others = samples.rows("functions", tenant="vm-638", space="guest-kernel")
    assert {row["function"] for row in others} == {"[unknown]"}


SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank lines": lambda text: text.replace("\n", "\n\n").encode(),
    "title": lambda text: f"Ticket 4711: web-01 is slow\n\n[root@h ~]# cat it\n{text}".encode(),
    "no indent": lambda text: re.sub(r"(?m)^ +", "", text).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_trace_reads_the_same_however_it_was_saved(tmp_path, text, saving):
    saved = imported(tmp_path, SAVINGS[saving](capture("trace.txt").decode()))
    assert (figures(saved), saved.warnings) == (figures(text), text.warnings)


def test_no_break_spaces_are_spaces(tmp_path, text):
    pasted = imported(tmp_path, capture("trace.txt").decode().replace(" ", "\u00a0"))
    assert figures(pasted) == figures(text)


@pytest.mark.parametrize("saving", SAVINGS)
def test_kallsyms_reads_the_same_however_it_was_saved(tmp_path, samples, saving):
    (tmp_path / "kallsyms").write_bytes(SAVINGS[saving](KALLSYMS.read_text()))
    trace = CAPTURES / "kvm-record.perf.data.gz"
    saved = imported(tmp_path, trace, "--guestkallsyms", tmp_path / "kallsyms")
    assert top_guest_functions(saved) == top_guest_functions(samples)


@pytest.mark.parametrize("name", ["trace.txt", "trace-v7.dat", "kvmstat.perf.data"])
def test_report_imports_a_file_or_standard_input(virtprof, tmp_path, name):
    expected = imported(tmp_path, capture(name)).rows("exits")
    options = ["--view", "exits", "--format", "json"]
    assert virtprof("report", CAPTURES / f"{name}.gz", *options).rows == expected
    assert virtprof("report", "-", *options, input=capture(name)).rows == expected


def test_import_needs_no_root(virtprof, tmp_path):
    # The descriptors are opened for it, since the checkout may be in a private folder.
    with open(program.VIRTPROF, "rb") as binary, open(CAPTURES / "trace.txt.gz", "rb") as trace:
        result = virtprof(
            *["report", "-", "--view", "exits", "--format", "json"],
            executable=f"/proc/self/fd/{binary.fileno()}",
            pass_fds=[binary.fileno()],
            stdin=trace,
            user=65534,
            cwd="/",
        )
    assert sum(row["count"] for row in result.rows) == 998


def test_text_cut_in_a_line_keeps_the_lines_before(tmp_path):
    whole = capture("trace.txt")
    cut = whole[: whole.index(b"reason msr", len(whole) // 2) + len(b"reason ms")]
    recording = imported(tmp_path, cut)
    assert recording.total("exits", "count") == cut.count(b"kvm_exit") - 1
    assert warns(recording, "truncated")


def test_cut_gzip_gives_what_it_holds(tmp_path):
    packed = gzip.compress(capture("trace.txt"))
    recording = imported(tmp_path, packed[: len(packed) // 2])
    assert 300 < recording.total("exits", "count") < 700
    assert warns(recording, "truncated")


def test_cut_perf_data_keeps_its_samples(tmp_path):
    whole = capture("kvm-record.perf.data")
    data_end = 424 + 756256  # by `perf report --header-only`
    assert imported(tmp_path, whole[:data_end]).total("tenants", "samples") == 5030
    half = imported(tmp_path, whole[: data_end // 2])
    assert 1000 < half.total("tenants", "samples") < 4000
    assert warns(half, "truncated")


def test_exits_are_recognized_when_their_format_was_cut_off(tmp_path):
    whole = capture("kvmstat.perf.data")
    cut = imported(tmp_path, whole[: 1064 + 461992])
    assert exit_counts(cut) == exit_counts(imported(tmp_path, whole))
    assert warns(cut, "570 tracepoint records were left out")  # kvm_msr


def test_cut_trace_dat_keeps_its_whole_pages(tmp_path):
    recording = imported(tmp_path, capture("trace-v6.dat")[:-30000])
    assert 300 < recording.total("exits", "count") < 829
    assert {row["wait_ns"] for row in recording.rows("tenants")} == {None}
    assert warns(recording, "truncated")


def test_trace_dat_that_lost_its_index_is_indexed_again(tmp_path):
    whole = capture("trace-v7.dat")
    cut = imported(tmp_path, whole[:-200])
    assert figures(cut) == figures(imported(tmp_path, whole))
    assert warns(cut, "truncated")


@pytest.mark.parametrize(
    "contents, cause",
    [
        (lambda: b"", "it is empty"),
        (lambda: program.VIRTPROF.read_bytes()[:4096], "an ELF file"),
        (lambda: gzip.compress(b"%PDF-1.7"), "a PDF document"),
        (lambda: b"2ELIFREP" + bytes(200), "big-endian"),
        (lambda: KALLSYMS.read_bytes(), "neither perf.data, trace.dat nor ftrace text"),
        (lambda: b"# tracer: nop\n#\n", "holds no events"),
        (
            lambda: capture("kvmstat.perf.data")[:200],
            "truncated or damaged before its first record",
        ),
        (lambda: capture("trace-v7.dat")[:3000], "truncated at byte 3000"),
        (lambda: capture("trace-v6.dat")[:3000], "truncated at byte 3000"),
        (lambda: capture("trace-v7.dat").replace(b"[global]", b"[uptime]"), "counter clock"),
        (lambda: capture("trace-v6.dat").replace(b"[global]", b"[uptime]"), "counter clock"),
    ],
)
def test_a_refusal_names_its_cause_and_loses_nothing(virtprof, tmp_path, contents, cause):
    (tmp_path / "input").write_bytes(contents())
    (tmp_path / "output").write_text("earlier")
    result = virtprof("import", tmp_path / "input", "-o", tmp_path / "output", status=1)
    assert f"{tmp_path / 'input'}: " in result.stderr and cause in result.stderr
    assert "hint: " in result.stderr
    assert (tmp_path / "output").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_report_names_a_file_of_another_kind(virtprof, tmp_path):
    with zipfile.ZipFile(tmp_path / "case.zip", "w") as archive:
        archive.writestr("trace.txt", "")
    assert "it is a zip archive" in virtprof("report", tmp_path / "case.zip", status=1).stderr


def test_the_input_is_never_the_output(virtprof, tmp_path):
    trace = shutil.copy(CAPTURES / "trace.txt.gz", tmp_path)
    assert "both" in virtprof("import", trace, "-o", trace, status=2).stderr


@pytest.mark.parametrize(
    "name, count",
    [
        ("perf.data.singleprocess-3.8", 13),
        ("perf.data.callgraph-3.8", 1768),
        ("perf.data.ctx_switch_namespaces-4.14", 2),
        ("perf.data.lost_samples-4.4", 97),
        ("perf.data.piped.lost_samples-4.4", 98),
        ("perf.data.i686-3.4", 147),
        ("perf.data.piped.header_features_aligned-6.12", 9),
        ("sleep.data", 7),
    ],
)
def test_other_projects_perf_data(tmp_path, name, count):
    """Where a file has several events, COUNT is that of its cycles, by `perf script`."""
    recording = imported(tmp_path, public(f"perf/{name}"))
    assert recording.total("tenants", "samples") == count
    assert not warns(recording, "damaged") and not warns(recording, "truncated")


def test_compressed_perf_data_that_is_newer_than_our_perf(tmp_path):
    recording = imported(tmp_path, public("perf/sleep.compressed.data"))
    assert recording.total("processes", "samples", process="sleep") > 0
    assert not warns(recording, "damaged") and not warns(recording, "truncated")


@pytest.mark.parametrize(
    "name, count", [("trace-android-sched", 82), ("trace-critical-path", 28), ("raw_trace.txt", 3)]
)
def test_other_projects_ftrace_text(tmp_path, name, count):
    recording = imported(tmp_path, public(f"ftrace/{name}"))
    assert recording.quality("trace_switches") == count
    assert not warns(recording, "garbled")
