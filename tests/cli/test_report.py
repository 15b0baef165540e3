"""report, sql and diff on staged recordings. harness/scenes.py has the figures of one second."""

import csv
import gzip
import io
import json
import lzma
import os
import re
import shlex
import sqlite3
import unicodedata
from contextlib import closing
from pathlib import Path

import pytest

from harness.program import CHECKOUT
from harness.scenes import HOSTILE, calm, contended, crowd, hostile_scene, scene
from harness.stage import stage
from harness.terminal import Terminal

MS = 1_000_000

# Scripts rely on these. Columns may be added.
PROMISED = {
    "tenants": "tenant tenant_key kind runtime id cpu_ns wait_ns quota_ns switches migrations"
    " samples",
    "vcpus": "tenant tenant_key vcpu vcpu_id host_tid wall_ns run_ns wait_ns halted_ns blocked_ns"
    " guest_ns exit_ns vmm_ns poll_ns",
    "steal": "victim victim_key role cause culprit culprit_key wait_ns",
    "exits": "tenant tenant_key reason count handling_ns wait_ns sleep_ns handling_p50_ns"
    " handling_p99_ns",
    "processes": "tenant tenant_key process host_pid pid user samples",
    "functions": "tenant tenant_key space module function inferred self_samples inclusive_samples",
    "callers": "tenant tenant_key process relation depth function self_samples inclusive_samples",
    "cpus": "cpu tenant tenant_key run_ns wait_ns",
    "timeline": "start_ns end_ns tenant tenant_key cpu_ns wait_ns quota_ns",
    "findings": "code severity tenant tenant_key finding evidence advice culprit start_ns end_ns",
    "quality": "what count",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("report")


@pytest.fixture(scope="module")
def busy(folder):
    return stage(folder / "busy.data", scene() + contended(10))


@pytest.fixture(scope="module")
def changing(folder):
    return stage(folder / "changing.data", scene() + contended(10) + calm(10))


@pytest.fixture(scope="module")
def hostile(folder):
    return stage(folder / "hostile.data", hostile_scene() + contended(2))


def pick(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def with_columns(width):
    return {**os.environ, "COLUMNS": str(width)}


def screen_width(line):
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in line)


@pytest.mark.parametrize("view", PROMISED)
def test_a_view_has_its_columns_and_the_same_rows_in_json_csv_and_sql(virtprof, busy, view):
    report = busy.report(view)
    assert (report["version"], report["view"], report["duration_ns"]) == (1, view, 10_000 * MS)
    assert set(PROMISED[view].split()) <= set(report["rows"][0])
    queried = virtprof("sql", busy.path, f"SELECT * FROM {view}", "--format", "json")
    assert queried.rows == report["rows"]

    def spell(value):
        return "" if value is None else str(int(value) if isinstance(value, bool) else value)

    text = virtprof("report", busy.path, "--view", view, "--format", "csv").stdout
    expected = [{name: spell(value) for name, value in row.items()} for row in report["rows"]]
    assert list(csv.DictReader(io.StringIO(text))) == expected


def test_tenants_sum_their_roles_and_an_idle_vm_is_listed(busy):
    assert pick(busy.rows("tenants"), "tenant", "cpu_ns", "wait_ns", "quota_ns", "samples") == [
        ("web-01", 3100 * MS, 7200 * MS, 1000 * MS, 300),
        ("batch", 6000 * MS, 300 * MS, 0, 600),
        ("db-02", 0, 0, 0, 0),
    ]


def test_what_was_not_measured_is_null_and_not_called_healthy(virtprof, tmp_path):
    script = "tenant id=2 name=a key=a kind=vm\ntenant id=3 name=b key=b kind=vm\n"
    recording = stage(tmp_path / "data", script + "usage tenant=2 cpu_ns=1ms\nseconds 1")
    assert pick(recording.rows("tenants"), "cpu_ns", "wait_ns", "samples") == [
        (MS, None, None),
        (0, None, None),
    ]
    text = virtprof("report", recording.path).stdout
    assert "does not measure waits" in text and re.search(r"^a +vm +0\.1% +- +-$", text, re.M)
    assert "Checked" not in text


def test_steal_adds_quota_and_the_unexplained_rest(busy):
    assert pick(busy.rows("steal", victim="web-01"), "role", "cause", "culprit", "wait_ns") == [
        ("vcpu", "neighbour", "batch", 5500 * MS),
        ("vcpu", "quota", None, 1000 * MS),
        ("vcpu", "unattributed", None, 500 * MS),
        ("emulator", "unattributed", None, 200 * MS),
    ]


def test_blame_that_exceeds_the_wait_is_scaled_down_to_it(busy):
    rows = busy.rows("steal", victim="batch")
    assert pick(rows, "culprit", "wait_ns") == [("web-01", 200 * MS), ("host", 100 * MS)]


def test_percentiles_come_from_the_histogram(busy):
    # The median is 50/80 into the first bucket, and the 99th percentile 19/20 into the second.
    assert pick(busy.rows("exits"), "reason", "handling_p50_ns", "handling_p99_ns") == [
        ("io", 6250, 195_000),
        ("hlt", None, None),
    ]


def test_functions_count_recursion_once_and_expand_inlines(busy):
    rows = busy.rows("functions", tenant="batch")
    assert pick(rows, "function", "self_samples", "inclusive_samples") == [
        ("hot_alpha", 400, 400),
        ("libc.so.6+0x9a1b0", 150, 150),
        ("step", 50, 50),
        ("main", 0, 600),
        ("walk", 0, 50),
    ]


def test_a_guest_sample_with_no_frame_is_still_the_guests(busy):
    assert pick(busy.rows("functions", tenant="web-01"), "space", "function", "self_samples") == [
        ("guest-kernel", "[unknown]", 270),
        ("host-kernel", "kvm_fast_pio", 30),
    ]


@pytest.mark.parametrize("space, warnings", [("host-kernel", 1), ("guest-user", 0)])
def test_guest_time_with_no_guest_sample_is_warned_of(tmp_path, space, warnings):
    script = f"budget vcpu=5 guest_ns=1s\nsample tenant=2 space={space} count=100\nseconds 8"
    found = stage(tmp_path / "data", scene() + script).report("functions")["warnings"]
    assert [text[:32] for text in found] == ["web-01 ran guest code for 8.00 s"] * warnings


@pytest.mark.parametrize("cut, warnings", [(60, 1), (10, 0)])
def test_many_cut_stacks_are_warned_of(tmp_path, cut, warnings):
    counts = "quality_count what=user_stacks count=100\nquality_count what=user_stacks_cut count="
    recording = stage(tmp_path / "data", f"{scene()}{counts}{cut}\nseconds 1")
    assert [text[:3] for text in recording.report("functions")["warnings"]] == ["60%"] * warnings


@pytest.mark.parametrize(
    "view, options, column, expected",
    [
        ("tenants", ["--tenant", "*-0?"], "tenant", ["web-01", "db-02"]),
        ("tenants", ["--tenant", "container/3"], "tenant", ["batch"]),
        ("tenants", ["--tenant", "batch", "--tenant", "?[ab]*"], "tenant", ["batch", "db-02"]),
        ("tenants", ["--tenant", "web-01", "--tenant=vm/4"], "tenant", ["web-01", "db-02"]),
        ("tenants", ["--victim", "uuid-2"], "tenant", ["web-01"]),
        ("steal", ["--victim", "batch"], "culprit", ["web-01", "host"]),
        ("steal", ["--victim", "batch", "--tenant", "host"], "culprit", ["host"]),
        ("functions", ["--victim", "web-01"], "self_samples", [350, 0]),
        ("functions", ["--victim", "web-01", "--tenant", "db-02"], "function", []),
        ("functions", ["--exit", "IO"], "function", ["kvm_fast_pio"]),
        ("processes", ["--victim", "web-01"], "samples", [350]),
        ("exits", ["--exit", "hlt"], "count", [70]),
        ("timeline", ["--tenant", "web-01", "--to", "2"], "cpu_ns", [310 * MS] * 2),
        ("findings", ["--tenant", "batch"], "code", []),
    ],
)
def test_filters(busy, view, options, column, expected):
    assert [row[column] for row in busy.rows(view, *options)] == expected


@pytest.mark.parametrize("start", ["10", "-10", "13:00:10", "2025-03-01T14:00:10+01:00"])
def test_from_takes_seconds_and_clock_times(virtprof, changing, start):
    options = ["--view", "tenants", "--tenant", "web-01", "--from", start, "--format", "json"]
    report = virtprof("report", changing.path, *options, env={"TZ": "UTC"}).json
    assert (report["duration_ns"], report["warnings"]) == (10_000 * MS, [])
    assert pick(report["rows"], "cpu_ns", "wait_ns") == [(10_000 * MS, 0)]


def test_a_window_that_cuts_a_detail_period_keeps_its_totals_and_says_so(changing):
    report = changing.report("steal", "--from", "7", "--victim", "batch")
    assert pick(report["rows"], "cause", "wait_ns") == [("unattributed", 90 * MS)]
    assert "3.00 s of these 13.0 s" in report["warnings"][0]


@pytest.mark.parametrize(
    "options, status, message",
    [
        (["--view", "stael"], 2, "did you mean steal?"),
        (["--view", "zzzzzz"], 2, "the views are tenants, vcpus"),
        (["--format", "jsno"], 2, "did you mean json?"),
        (["--tenant", "web01"], 1, "did you mean web-01?"),
        (["--tenant", "batch", "--tenant", "web01"], 1, "did you mean web-01?"),
        (["--tenant", "-n3"], 1, "-n3: the recording has no such tenant"),
        (["--victim", "Batch"], 1, "did you mean batch?"),
        (["--exit", "htl"], 1, "did you mean hlt?"),
        (["--exit", "neighbour"], 1, "no such exit reason"),
        (["--from", "noon"], 2, "noon: not a time"),
        (["--from", "11"], 1, "it covers 0.0 s to 10.0 s"),
        (["--from", "5", "--to", "2"], 1, "nothing from 5.0 s to 2.0 s"),
    ],
)
def test_a_mistake_gets_the_way_out(virtprof, busy, options, status, message):
    result = virtprof("report", busy.path, *options, status=status)
    assert message in result.stderr and not result.stdout


def test_namesakes_are_told_apart_by_key(virtprof, tmp_path):
    recording = stage(tmp_path / "data", scene(container="web-01") + contended(1))
    refusal = virtprof("report", recording.path, "--victim", "web-01", status=1)
    assert "vm/2, container/3" in refusal.stderr
    assert pick(recording.rows("tenants", "--victim", "vm/2"), "kind") == [("vm",)]


def damage(path, how):
    data = path.read_bytes()
    if how == "newer":
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute("PRAGMA user_version = 999")
    else:
        garbled = data[:4096] + b"\xff" * (len(data) - 4096)
        path.write_bytes({"cut": data[: len(data) // 2], "garbled": garbled, "empty": b""}[how])


@pytest.mark.parametrize(
    "how, cause",
    [
        ("cut", "truncated"),
        ("garbled", "corrupt"),
        ("newer", "newer"),
        ("empty", "empty"),
    ],
)
def test_a_damaged_recording_is_refused_by_its_cause(virtprof, busy, tmp_path, how, cause):
    path = tmp_path / "data"
    path.write_bytes(busy.path.read_bytes())
    damage(path, how)
    for command in ["report"], ["top"], ["diff", busy.path]:
        result = virtprof(*command, path, status=1)
        assert re.search(f"{path}.*{cause}.*\nhint: ", result.stderr) and not result.stdout


def test_a_recording_that_is_packed_or_piped_gets_the_way_out(virtprof, busy, tmp_path):
    data = busy.path.read_bytes()
    for packer in gzip, lzma:
        (tmp_path / "packed").write_bytes(packer.compress(data))
        assert "hint: unpack it" in virtprof("report", tmp_path / "packed", status=1).stderr
    assert "hint: save it to a file" in virtprof("report", "-", input=data, status=1).stderr


@pytest.mark.parametrize("value", ["NULL", "''", "x'00ff'", "-9223372036854775807", "1e308"])
def test_nonsense_in_the_tables_leaves_the_figures_readable(virtprof, busy, tmp_path, value):
    path = tmp_path / "data"
    for table in "tenant", "vcpu", "process", "frame", "stack", "meta":
        path.write_bytes(busy.path.read_bytes())
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            columns = database.execute(
                f"SELECT name FROM pragma_table_info('{table}') WHERE NOT pk"
            )
            database.execute(
                f"UPDATE {table} SET " + ",".join(f"{c} = {value}" for (c,) in columns)
            )
        assert "72.0%" in virtprof("top", path).stdout
        assert "55.0%" in virtprof("diff", path, path).stdout
        virtprof("report", path)


def test_a_stack_that_calls_itself_ends(tmp_path):
    script = scene() + "stack id=20 caller=24\n" + contended(1)
    assert stage(tmp_path / "data", script).total("functions", "self_samples") == 90


def test_a_recording_with_no_interval_has_empty_views(virtprof, tmp_path):
    recording = stage(tmp_path / "data", "tenant id=1 name=host key=host kind=host")
    assert [recording.rows(view) for view in PROMISED] == [[]] * len(PROMISED)
    assert "No findings" in virtprof("report", recording.path).stdout


@pytest.mark.parametrize("form", ["text", "json", "csv"])
def test_hostile_names_bring_no_control_character_into_any_output(virtprof, hostile, form):
    commands = [["report", hostile.path, "--view", view] for view in PROMISED if view != "quality"]
    commands += [["report", hostile.path], ["top", hostile.path]]
    commands += [["diff", hostile.path, hostile.path], ["sql", hostile.path, "SELECT * FROM steal"]]
    for command in commands:
        text = virtprof(*command, "--format", form).raw.decode()
        assert "script>" in text
        assert {c for c in text if unicodedata.category(c).startswith("C")} == {"\n"}
        assert not re.search(r"^\\x1b", text, re.M)


def test_hostile_names_survive_json_and_are_no_formula_in_csv(virtprof, hostile):
    assert hostile.rows("tenants")[0]["tenant"] == HOSTILE.decode(errors="backslashreplace")
    text = virtprof("report", hostile.path, "--view", "processes", "--format", "csv").stdout
    row = next(csv.DictReader(io.StringIO(text)))
    assert row["process"] == "'" + r'=cmd|<script>"a",b;\n\x1b[2J\u009b\u202e\xff'
    assert row["samples"] == "120"


def test_a_hostile_name_stays_text_in_a_suggestion(virtprof, hostile):
    stderr = virtprof("report", hostile.path, "--tenant", "script", status=1).stderr
    assert "<script>" in stderr and "\x1b" not in stderr and stderr.count("\n") == 2


@pytest.mark.parametrize("width", [40, 80])
def test_text_fits_the_terminal_and_keeps_its_columns_in_line(virtprof, tmp_path, width):
    names = dict(vm="網頁伺服器" * 9, container="shop_" * 20 + "7", function="std::vector<" * 40)
    recording = stage(tmp_path / "data", scene(**names) + contended(1))
    for view in set(PROMISED) - {"findings"}:
        text = virtprof("report", recording.path, "--view", view, env=with_columns(width)).stdout
        assert max(map(screen_width, text.splitlines())) <= width
    text = virtprof("report", recording.path, "--view", "cpus", env=with_columns(width)).stdout
    assert len(set(map(screen_width, text.splitlines()))) == 1
    assert text.split()[-2:] == ["31.0%", "72.0%"]


def test_the_summary_of_a_crowded_host_fits_one_screen_worst_first(virtprof, tmp_path):
    recording = stage(tmp_path / "data", scene() + crowd(1000) + contended(1))
    result = virtprof("report", "data", env=with_columns(80), cwd=tmp_path)
    lines = result.stdout.splitlines()
    assert len(lines) <= 23 and max(map(len, lines)) <= 80
    gap = lines.index("")
    assert lines[gap + 1].startswith("CRITICAL noisy-neighbour: web-01 waited")
    table = lines[3:gap]
    assert [line.split()[0] for line in table[:2]] == ["web-01", "job-999"]
    assert table[-1] == f"{1003 - len(table) + 1} more in report --view tenants"
    assert "1001 tenants waited too long" in result.stderr
    assert recording.row("findings", "--tenant", "job-0")["code"] == "unexplained-wait"


def test_the_hottest_functions_do_not_scroll_off_a_terminal(virtprof, tmp_path):
    script = scene() + "".join(
        f"frame id={n} space=host-user function=f{n}\nstack id={n} frame={n}\n"
        f"sample tenant=3 stack={n} count={n}\n"
        for n in range(100, 200)
    )
    command = ["report", stage(tmp_path / "data", script + "seconds 1").path, "--view", "functions"]
    assert virtprof(*command).stdout.count("\n") == 101
    with Terminal(tmp_path, *command) as terminal:
        terminal.expect(r" f199 (.*\n){21}\(79 more")


def test_an_exit_storm_weighs_the_time_that_it_takes(tmp_path):
    script = """usage tenant=2 role=vcpu cpu_ns=900ms wait_ns=0
        exit tenant=2 reason=io count=90000 handling_ns=450ms
        seconds 1"""
    finding = stage(tmp_path / "data", scene() + script).row("findings", code="exit-storm")
    assert (finding["impact_fraction"], finding["severity"]) == (0.45, "critical")


def test_a_culprit_too_small_to_matter_is_not_named(tmp_path):
    script = """usage tenant=2 role=vcpu cpu_ns=800ms wait_ns=200ms
        blame victim=2 role=vcpu cause=neighbour culprit=3 wait_ns=4ms
        blame victim=2 role=vcpu cause=neighbour wait_ns=196ms
        seconds 1"""
    finding = stage(tmp_path / "data", scene() + script).row("findings", code="noisy-neighbour")
    assert finding["finding"].endswith(": 20% behind many others.")


@pytest.mark.parametrize("name", ["virtprof.data", "it's slow.data", "-1.data"])
def test_a_findings_command_reads_the_same_file_and_window(virtprof, tmp_path, name):
    script = """usage tenant=2 role=vcpu cpu_ns=900ms wait_ns=0
        exit tenant=2 reason=io count=90000 handling_ns=450ms
        sample tenant=2 space=host-kernel reason=io stack=25 count=45
        seconds 20"""
    stage(tmp_path / name, scene() + script)
    options = ["--view", "findings", "--from", "-10", "--format", "json", "--", name]
    [finding] = virtprof("report", *options, cwd=tmp_path).rows
    command = [*shlex.split(finding["command"])[1:], "--format", "json"]
    assert pick(virtprof(*command, cwd=tmp_path).rows, "self_samples") == [(450,)]


def test_a_healthy_host_gets_one_line(virtprof, changing):
    text = virtprof("report", changing.path, "--from", "10", "--view", "findings").stdout
    assert text.startswith("Healthy") and text.count("\n") == 1


def test_a_healthy_tenant_is_not_taken_for_a_healthy_host(virtprof, busy):
    text = virtprof("report", busy.path, "--tenant", "batch", "--view", "findings").stdout
    assert text.startswith("Healthy, but only the tenants that pass the filters were judged. ")


def test_a_view_longer_than_a_page_comes_whole(tmp_path):
    recording = stage(tmp_path / "data", scene() + crowd(700) + "seconds 30")
    assert len(set(pick(recording.rows("timeline"), "start_ns", "tenant"))) == 21_000


def test_the_manual_has_the_thresholds_that_the_program_uses(virtprof, busy):
    source = "".join(map(Path.read_text, CHECKOUT.glob("host/analysis/findings/*thresholds.sql")))
    manual = "".join(map(Path.read_text, CHECKOUT.glob("docs/*.md")))
    used = {name: value for value, name in re.findall(r"([\d.]+) AS (\w+)", source)}
    assert used and dict(re.findall(r"^\| `([a-z_]+)` \| ([\d.]+) \|", manual, re.M)) == used


def test_sql_joins_views_and_obeys_the_filters(virtprof, busy):
    query = """SELECT function, sum(wait_ns) AS ns FROM steal JOIN functions ON tenant = culprit
               WHERE self_samples > 0 GROUP BY 1; -- and a comment"""
    result = virtprof("sql", busy.path, query, "--victim", "web-01", "--format", "json")
    assert result.rows == [{"function": "hot_alpha", "ns": 5500 * MS}]


@pytest.mark.parametrize(
    "query, message",
    [
        ("DELETE FROM tenant", "read-only"),
        ("DELETE FROM tenant RETURNING id", "read-only"),
        ("SELECT 1; DROP TABLE tenant", "one SELECT"),
        ("VACUUM INTO 'copy'", "read-only"),
        ("ATTACH 'copy' AS other", "read-only"),
        ("", "one SELECT"),
        ("SELECT * FROM tenannts", "did you mean tenants?"),
        ("SELECT json('x')", "the query: malformed JSON"),
        ("SELECT nope FROM steal", "no such column: nope"),
    ],
)
def test_sql_only_reads(virtprof, busy, tmp_path, query, message):
    before = busy.path.read_bytes()
    assert message in virtprof("sql", busy.path, query, status=1, cwd=tmp_path).stderr
    assert busy.path.read_bytes() == before and not list(tmp_path.iterdir())


def test_sql_shows_every_column_that_it_is_asked_for(virtprof, busy):
    query = "SELECT victim, victim_key, s.wait_ns, t.wait_ns FROM steal AS s, tenants AS t LIMIT 1"
    assert "VICTIM_KEY" in virtprof("sql", busy.path, query).stdout
    [row] = virtprof("sql", busy.path, query, "--format", "json").rows
    assert list(row) == ["victim", "victim_key", "wait_ns", "wait_ns:1"]


def read_diff(virtprof, a, b, *filters):
    lines = virtprof("diff", a.path, b.path, "--format", "json", *filters).stdout.splitlines()
    return {report["view"]: report["rows"] for report in map(json.loads, lines)}


def test_the_same_load_for_another_length_and_under_other_keys_is_no_change(
    virtprof, busy, tmp_path
):
    script = scene().replace("key=vm/", "key=restarted/") + contended(3)
    views = read_diff(virtprof, busy, stage(tmp_path / "data", script))
    assert set(views) > set("tenants steal exits functions disks nets interrupts counters".split())
    for view, rows in views.items():
        # The calls of a function that recurses are matched with each other.
        assert len(rows) == len(busy.rows(view)) - (view == "callers")
        changes = [value for row in rows for name, value in row.items() if "change" in name]
        assert changes == pytest.approx([0] * len(changes))


def test_diff_tells_no_shared_quota_apart_unless_both_recordings_do(virtprof, tmp_path):
    held = "usage tenant=2 role=vcpu cpu_ns=100ms wait_ns=900ms quota_ns=900ms\n"
    shared = "throttle tenant=2 role=vcpu cause=shared-quota culprit=3 wait_ns=600ms\n"
    old = stage(tmp_path / "old", f"{scene()}{held}seconds 1")
    new = stage(tmp_path / "new", f"{scene()}{held}{shared}seconds 1")
    for pair in (old, new), (new, old):
        (row,) = read_diff(virtprof, *pair)["steal"]
        assert (row["cause"], row["culprit"]) == ("quota", None)
        assert [row["a_wait_fraction"], row["b_wait_fraction"]] == pytest.approx([0.9, 0.9])
    steal = read_diff(virtprof, new, new)["steal"]
    assert pick(steal, "cause", "culprit") == [("shared-quota", "batch"), ("quota", None)]


def test_diff_takes_a_name_that_only_one_recording_has(virtprof, busy, tmp_path):
    after = stage(tmp_path / "data", scene(container="other") + calm(4))
    tenants = read_diff(virtprof, busy, after, "--tenant", "batch")["tenants"]
    assert pick(tenants, "tenant", "a_cpu_fraction", "b_cpu_fraction") == [("batch", 0.6, 0)]
    steal = read_diff(virtprof, after, busy, "--victim", "batch")["steal"]
    assert pick(steal, "culprit", "change_wait_fraction") == [("web-01", 0.02), ("host", 0.01)]
    assert len(read_diff(virtprof, after, busy, "--exit", "io")["exits"]) == 1
    for option in "--tenant", "--victim":
        refusal = virtprof("diff", busy.path, after.path, option, "bacth", status=1)
        assert "did you mean batch?" in refusal.stderr


def test_diff_compares_disks_nets_interrupts_and_counters(virtprof, tmp_path):
    def recording(name, load, seconds):
        script = f"""
            tenant id=2 name=web-01 key=web-01 kind=vm
            disk tenant=2 device=sda reads={load} writes=1 queue_ns=0 device_ns={load}ms
            net tenant=2 interface=vnet{load} rx_bytes={load}000 tx_bytes=0 rx_dropped=0 tx_dropped=0
            interrupt tenant=2 cpu=0 hard_ns={load}ms soft_ns=0
            counter tenant=2 event=faults count={load} enabled_ns=1000ms running_ns=1000ms
            seconds {seconds}
        """
        (tmp_path / name).mkdir()
        return stage(tmp_path / name / "data", script)

    views = read_diff(virtprof, recording("a", 250, 10), recording("b", 750, 20))
    assert pick(views["disks"], "a_requests_rate", "change_device_fraction") == [(251, 0.5)]
    assert pick(views["nets"], "change_rx_bytes_rate") == [(500_000,)]
    assert pick(views["interrupts"], "b_hard_fraction") == [(0.75,)]
    assert pick(views["counters"], "event", "change_count_rate") == [("faults", 500)]


def test_diff_gives_rates_with_the_largest_change_first(virtprof, busy, tmp_path):
    after = stage(tmp_path / "data", scene(hz=1000) + calm(4, hz=1000))
    views = read_diff(virtprof, busy, after)
    assert pick(views["tenants"][:2], "tenant", "a_cpu_fraction", "b_cpu_fraction") == [
        ("web-01", 0.31, 1),
        ("batch", 0.6, 0),
    ]
    assert pick(views["steal"][:1], "culprit", "change_wait_fraction") == [("batch", -0.55)]
    assert pick(views["functions"][:2], "function", "a_cpu_fraction", "b_cpu_fraction") == [
        ("[unknown]", 0.27, 1),
        ("hot_alpha", 0.4, 0),
    ]
    assert pick(views["exits"][:1], "a_exits_rate", "b_exits_rate") == [(100, None)]
    text = virtprof("diff", busy.path, after.path).stdout
    assert re.search(r"^web-01 +31.0% +100.0% +\+69.0% +72.0% +0.0% +-72.0%", text, re.M)
