"""The folder of `serve`, read as one recording. harness/served.py has the figures of one second."""

import os
import re
import shutil
import subprocess
import tarfile

import pytest

from harness.program import DATA, wait_for
from harness.recording import Recording
from harness.served import CALM, MIDNIGHT_S, STARVED, busy_serve, check_busy_folder, incident, quiet
from harness.served import run_of_serve, select
from harness.stage import stage
from harness.timeline import timeline

pytestmark = pytest.mark.slow

MS, S = 10**6, 10**9


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")


def words_of(result):
    return " ".join(result.stdout.split())


def test_the_minute_of_an_incident_names_victim_culprit_and_function(virtprof, served_hour):
    assert select(served_hour.path / "live.data", "SELECT start_ns FROM window") > [(1800 * S,)]
    report = words_of(virtprof("report", served_hour.path, *served_hour.window))
    assert re.search(
        r"CRITICAL noisy-neighbour: From 03:12:24 to 03:12:26, web-01 .* batch .*hot_alpha", report
    )


def test_an_incident_stays_whole_without_its_saved_file(served_hour, tmp_path):
    folder = Recording(tmp_path / "folder")
    shutil.copytree(served_hour.path, folder.path, ignore=shutil.ignore_patterns("saved"))
    report = folder.report("functions", "--victim=web-01", "--from=03:12:24", "--to=03:12:26")
    assert [(row["function"], row["self_samples"]) for row in report["rows"]][0] == (
        "hot_alpha",
        160,
    )
    assert report["duration_ns"] == 2 * S
    assert not [warning for warning in report["warnings"] if "steps" in warning]


def test_the_report_of_a_folder_lists_its_incidents_and_its_reach(virtprof, served_hour):
    report = words_of(virtprof("report", served_hour.path))
    assert report.startswith("60 min of kvm-7, from 2025-03-01 02:50:00")
    assert "03:12:24.00 2.00 s critical noisy-neighbour web-01 batch 80.0%" in report
    assert "will reach back about" in report
    row = served_hour.row("incidents")
    assert (row["start_ns"], row["end_ns"]) == (served_hour.start_s * S, served_hour.end_s * S)
    assert not served_hour.rows("incidents", "--from", "03:13")
    assert not served_hour.rows("incidents", "--tenant", "db-02")


def test_every_second_counts_once(served_hour):
    row = served_hour.row("tenants", tenant="web-01")
    assert (row["cpu_ns"], row["samples"]) == ((3598 * 900 + 2 * 200) * MS, 3598 * 90 + 2 * 20)
    assert served_hour.total("steal", "wait_ns", culprit="batch") == (3598 * 10 + 2 * 800) * MS
    assert served_hour.total("timeline", "cpu_ns", "--tenant", "db-02") == 3600 * 400 * MS


def test_the_recent_past_has_each_second(served_hour):
    report = served_hour.report("timeline", "--tenant=db-02", "--from=03:49:00", "--to=03:49:10")
    assert [row["cpu_ns"] for row in report["rows"]] == [400 * MS] * 10
    assert report["warnings"] == []


@pytest.mark.parametrize("end", ["03:01:20", "03:01:22"])
def test_a_window_finer_than_the_data_is_widened(served_hour, end):
    report = served_hour.report("tenants", "--from", "03:01:20", "--to", end)
    assert report["duration_ns"] == 60 * S
    assert "widened to run from 03:01:00 to 03:02:00" in report["warnings"][0]
    assert "60.0 s of these 60.0 s are kept in steps of up to 60.0 s" in report["warnings"][1]


def test_an_export_says_that_its_window_was_widened_and_thinned(virtprof, served_hour):
    window = "--from=03:01:20", "--to=03:01:22"
    warnings = virtprof("export", served_hour.path, "--format=folded", *window).stderr
    assert "from 03:01:00 to 03:02:00" in warnings and "only some stacks" in warnings


def test_a_window_that_cuts_a_period_says_which_would_not(served_hour):
    [warning] = served_hour.report("steal", "--from=03:49:03", "--to=03:49:05")["warnings"]
    assert warning.endswith("pass --from 03:49:00 --to 03:49:10")


def test_every_reader_takes_a_folder(virtprof, served_hour):
    folder, window = served_hour.path, served_hour.window
    folded = virtprof("export", folder, "--format=folded", "-o-", "--victim=web-01", *window)
    assert re.search(r"batch;.*main;hot_alpha\S* 160\n", folded.stdout)
    assert "web-01" in virtprof("top", "-b", "-n", 1, folder).stdout
    changes = virtprof("diff", folder, folder, "--view=tenants", "--format=json").rows
    assert {row["change_cpu_fraction"] for row in changes} == {0}
    assert select(folder, "SELECT count(*) FROM frame WHERE function = 'main'") == [(1,)]


def test_two_times_of_a_folder_are_compared(virtprof, served_hour):
    windows = "--a-to=03:00", "--from=03:12:24", "--to=03:12:26"
    rows = virtprof(
        "diff", *[served_hour.path] * 2, *windows, "--view=tenants", "--format=json"
    ).rows
    [web] = [row for row in rows if row["tenant"] == "web-01"]
    assert (web["a_cpu_fraction"], web["b_cpu_fraction"]) == pytest.approx((0.9, 0.2))


def test_a_damaged_file_is_left_out_and_told_of(served_hour, tmp_path):
    folder = Recording(tmp_path / "folder")
    shutil.copytree(served_hour.path, folder.path, ignore=shutil.ignore_patterns("saved"))
    oldest = min((folder.path / "history").iterdir())
    [(lost_ns,)] = select(oldest, "SELECT duration_ns FROM window")
    os.truncate(oldest, 5000)
    assert folder.duration_ns == 3600 * S - lost_ns
    assert f"{oldest} is truncated" in folder.warnings[0]


def test_a_folder_of_something_else_is_refused(virtprof, tmp_path):
    assert "serve --dir" in virtprof("report", tmp_path, status=1).stderr


# The second run gives web-01 another id, and other meanings to the ids of code.
NEXT_DAY = f"""serve 16
meta started_ns={MIDNIGHT_S + 86400}s
meta origin_ns=7s
tenant id=2 name=newcomer key=vm/2 kind=vm
tenant id=9 name=web-01 key=vm/9 kind=vm runtime_id=uuid-2
vcpu id=3 tenant=9 vcpu=0
frame id=11 space=guest-user function=hot_beta
stack id=21 frame=11
looks off
usage tenant=9 role=vcpu cpu_ns=1s wait_ns=0
usage tenant=2 role=vcpu cpu_ns=1ms wait_ns=0
budget vcpu=3 wall_ns=1s run_ns=1s
sample tenant=9 space=guest-user stack=21 count=100
seconds 30
"""


@pytest.fixture(scope="module")
def restarted(tmp_path_factory):
    path = tmp_path_factory.mktemp("restarted") / "folder"
    stall = "stall tenant=2 host_tid=401 began_ns=30100ms duration_ns=30ms ends=1\n"
    stage(path, run_of_serve(16, MIDNIGHT_S) + incident() + f"{stall}{CALM}seconds 1\n")
    return stage(path, NEXT_DAY)


def test_a_tenant_that_outlives_a_restart_is_one_tenant(restarted):
    cpu_ns = (29 * 900 + 2 * 200 + 30_000) * MS
    assert restarted.row("tenants", "--victim", "web-01")["cpu_ns"] == cpu_ns
    assert restarted.row("vcpus", tenant="web-01")["run_ns"] == cpu_ns
    assert restarted.row("tenants", tenant="newcomer")["cpu_ns"] == 30 * MS
    assert restarted.row("functions", function="hot_alpha")["tenant"] == "batch"
    assert restarted.row("functions", function="hot_beta")["tenant"] == "web-01"
    assert restarted.row("incidents")["tenant_key"] == "vm/9"


def test_a_window_has_only_the_tenants_and_the_settings_of_its_runs(restarted):
    assert {row["tenant"] for row in restarted.rows("tenants", "--from", "-20")} == {
        "web-01",
        "newcomer",
    }
    query = "SELECT value FROM meta WHERE key = 'stalls'"
    assert (select(restarted.path, query, "--to", 20), select(restarted.path, query)) == (
        [(1,)],
        [],
    )


def test_the_time_between_runs_is_not_passed_off_as_quiet(virtprof, restarted):
    assert restarted.duration_ns == 61 * S
    assert "from 2025-03-01 00:00:31 to 2025-03-02 00:00:00" in restarted.warnings[0]
    refusal = virtprof("report", restarted.path, "--from=12:00", "--to=12:10", status=1).stderr
    assert "serve was not running" in refusal


def test_a_time_of_day_is_the_latest_such_time(virtprof, restarted):
    assert select(restarted.path, "SELECT start_ns FROM window", "--from=00:00:10") == [
        (86410 * S,)
    ]
    assert "2025-03-01 00:00:30.10" in virtprof("report", restarted.path, "--view=stalls").stdout


def stall_with_slices(second, thread):
    """A second in which web-01 runs, and then waits 300 ms behind a thread of `batch`."""
    ms = 1000 * second
    return f"""{CALM}
        incident id={thread} start_ns={ms + 100}ms end_ns={ms + 400}ms code=stall tenant=2
        stall tenant=2 vcpu=5 host_tid=401 began_ns={ms + 100}ms duration_ns=300ms ends=1 \
              cause=neighbour culprit=3 part_ns=300ms
        slice_thread thread=1 tenant=2 vcpu=5 host_tid=401 slices=1
        slice_thread thread=2 tenant=3 host_tid={thread} name=job-{thread} slices=1
        slice thread=1 state=running cpu=1 began_ns={ms + 80}ms duration_ns=20ms
        slice thread=2 state=running cpu=1 began_ns={ms + 100}ms duration_ns=300ms
        seconds 1
    """


def test_a_trace_has_the_incidents_of_the_history_and_of_each_run(tmp_path):
    folder = tmp_path / "folder"
    stage(folder, run_of_serve(4, MIDNIGHT_S) + quiet(30) + stall_with_slices(30, 77) + quiet(400))
    assert select(folder / "live.data", "SELECT start_ns FROM window") > [(40 * S,)]
    stage(folder, run_of_serve(4, MIDNIGHT_S + 3600) + quiet(5) + stall_with_slices(5, 88))

    tracks = timeline(folder)
    assert [each[:3] for each in tracks["CPUs", "CPU 1"]] == [
        ("web-01: vCPU 0", 30_080 * MS, 20 * MS),
        ("batch: job-77", 30_100 * MS, 300 * MS),
        ("web-01: vCPU 0", 3605_080 * MS, 20 * MS),
        ("batch: job-88", 3605_100 * MS, 300 * MS),
    ]
    stalls = tracks["web-01", "vCPU 0 stalls"]
    assert [(each.name, each.start_ns, each.details["began"]) for each in stalls] == [
        ("neighbour: batch", 30_100 * MS, "00:00:30.100"),
        ("neighbour: batch", 3605_100 * MS, "01:00:05.100"),
    ]


def test_a_run_follows_the_wall_clock_into_its_history(tmp_path):
    """It began in 1970, and the clock was set when that time had been thinned."""
    script = run_of_serve(4, MIDNIGHT_S) + f"meta started_ns=9s\n{quiet(400)}"
    script += f"meta started_ns={MIDNIGHT_S}s\n{quiet(200)}"
    folder = stage(tmp_path / "folder", script)
    assert any(folder.path.glob("history/1970*"))
    assert select(folder.path, "SELECT * FROM window") == [(0, 600 * S, 600 * S)]
    window = "--from=2025-03-01T00:00", "--to=00:10"
    assert folder.row("tenants", *window, tenant="db-02")["cpu_ns"] == 600 * 400 * MS


def test_runs_that_overlap_by_the_wall_clock_are_told_of_and_count_once(tmp_path):
    for started_s in MIDNIGHT_S, MIDNIGHT_S + 20:
        folder = stage(tmp_path / "folder", run_of_serve(16, started_s) + quiet(30))
    assert folder.row("tenants", tenant="db-02")["cpu_ns"] == 50 * 400 * MS
    [warning] = folder.warnings
    assert "two runs of serve each have the time from 00:00:20 to 00:00:30" in warning
    assert folder.report("tenants", "--from=00:00:30")["warnings"] == []


def test_the_hour_that_comes_twice_has_each_of_its_times(virtprof, tmp_path, monkeypatch):
    """On 2025-10-26 the clocks of Berlin go back from 03:00 to 02:00. It runs from 01:50 on."""
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    script = "serve 16\nlooks off\nmeta started_ns=1761436200s\n"
    for second in 300, 1200, 4800:
        script += f"incident id={second} start_ns={second}s end_ns={second + 2}s code=stall\n"
    folder = stage(tmp_path / "folder", script + "seconds 5400 600\n").path
    listed = virtprof("report", folder, "--view=incidents").stdout
    times = "01:55:00.00", "02:10:00.00+0200", "02:10:00.00+0100"
    assert tuple(line.split()[0] for line in listed.splitlines()[1:]) == times
    for start, end, seconds in [
        ("02:10", "02:20", (4800, 5400)),
        (times[1], "02:20", (1200, 1800)),
        (times[2], "02:20", (4800, 5400)),
        ("01:50", "02:10", (0, 1200)),
        ("02:30", "02:10", (2400, 4800)),
        ("2025-10-26T02:30", "02:40", (2400, 3000)),
    ]:
        query = "SELECT start_ns / 1e9, end_ns / 1e9 FROM window"
        assert select(folder, query, "--from", start, "--to", end) == [seconds]


def test_each_time_that_a_fault_comes_back_is_listed_once_and_kept(tmp_path):
    """Only the first is saved as a file. The last goes on through several looks."""
    script = run_of_serve(8, MIDNIGHT_S) + (incident() + quiet(150)) * 7
    script += f"looks on\n{CALM}seconds 10\n{STARVED}seconds 70\n{CALM}seconds 40\n{quiet(1000)}"
    folder = stage(tmp_path / "folder", script)
    spans = [(row["start_ns"] // S, row["duration_ns"] // S) for row in folder.rows("incidents")]
    assert spans == [(14 + 180 * n, 2) for n in range(7)] + [(1270, 70)]
    assert select(folder.path / "live.data", "SELECT start_ns FROM window") > [(1400 * S,)]
    row = folder.row("findings", "--from=00:09", "--to=00:10", code="noisy-neighbour")
    assert row["finding"].startswith("From 00:09:14 to 00:09:16, web-01")


def test_an_incident_that_a_kill_kept_out_of_the_log_is_listed(tmp_path):
    """The copy is what a kill would leave: the first incident is in the log, and not the second."""
    script = run_of_serve(16, MIDNIGHT_S) + incident() + f"{CALM}seconds 10\nlooks off\n"
    script += f"{CALM}seconds 4\n{STARVED}seconds 2\n{CALM}seconds 4\n"
    stage(tmp_path / "folder", script + f'shell "cp -a {tmp_path}/folder {tmp_path}/killed"\n')
    killed = Recording(tmp_path / "killed")
    assert select(killed.path, "SELECT start_ns FROM incident") == [(14 * S,)]
    assert [(row["start_ns"], row["culprit"]) for row in killed.rows("incidents")] == [
        (14 * S, "batch"),
        (44 * S, "batch"),
    ]
    assert killed.row("incidents", "--from", 43, "--to", 47)["start_ns"] == 44 * S
    assert not killed.rows("incidents", "--from", 20, "--to", 40)


def test_a_time_with_an_incident_is_never_called_healthy(virtprof, tmp_path):
    logged = "incident id=1 start_ns=5s end_ns=7s severity=critical code=stall tenant=2\n"
    folder = stage(tmp_path / "folder", run_of_serve(4, MIDNIGHT_S) + logged + quiet(20))
    assert "Healthy" not in virtprof("report", folder.path).stdout
    assert "Healthy" in virtprof("report", folder.path, "--from", 10).stdout


def test_a_run_that_has_to_make_room_goes_into_the_history(tmp_path):
    for hour in range(6):
        folder = stage(tmp_path / "folder", run_of_serve(4, MIDNIGHT_S + 3600 * hour) + quiet(200))
    assert len(list(folder.path.glob("previous*.data"))) < 5
    assert folder.row("tenants", tenant="db-02")["cpu_ns"] == 6 * 200 * 400 * MS


def test_a_cap_that_holds_only_minutes_promises_no_long_steps(tmp_path):
    """It has room for about one step of each length, which at full length would be seven hours."""
    folder = tmp_path / "folder"
    subprocess.run(busy_serve(folder, 4, 5, 1200), check=True, stdout=subprocess.DEVNULL)
    [(start_ns, kept_ns, reach_ns)] = select(
        folder, "SELECT start_ns, duration_ns, value FROM window, meta WHERE key = 'reach_ns'"
    )
    assert start_ns > 0 and kept_ns < reach_ns < 3 * 3600 * S


@pytest.mark.parametrize("sign", ["*-60s.data.new", "*-600s.data.new"])
def test_a_kill_while_the_past_is_thinned_loses_nothing(tmp_path, sign):
    folder = tmp_path / "folder"
    with subprocess.Popen(busy_serve(folder, 16, 10, 86400), stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: any(folder.glob(f"history/{sign}")), sign, pause=0.005)
        finally:
            server.kill()
    seconds = check_busy_folder(folder)
    assert seconds * S == select(folder / "live.data", "SELECT end_ns FROM window")[0][0]

    stage(folder, run_of_serve(16, MIDNIGHT_S + 2 * 86400) + quiet(60))
    assert check_busy_folder(folder, "--to", seconds) == seconds
    assert not any(folder.glob("history/*.new"))


def test_a_kill_between_a_sum_and_the_removal_of_its_parts_counts_nothing_twice(tmp_path):
    folder, younger = tmp_path / "folder", tmp_path / "younger"
    for path, seconds in (folder, 1500), (younger, 600):
        subprocess.run(busy_serve(path, 8, 5, seconds), check=True, stdout=subprocess.DEVNULL)
    part = min(younger.glob("history/*-60s.data"))
    assert not (folder / "history" / part.name).exists() and check_busy_folder(folder) == 1500
    shutil.copy(part, folder / "history")
    assert check_busy_folder(folder) == 1500

    stage(folder, run_of_serve(8, MIDNIGHT_S + 86400) + quiet(10))
    assert not (folder / "history" / part.name).exists()


def test_a_folder_of_the_first_release_opens_whole(tmp_path):
    """`batch` starved `web` in a run of which only the saved file is left. The last was killed."""
    with tarfile.open(DATA / "serve-0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path)
    folder, files = Recording(tmp_path), [Recording(path) for path in tmp_path.rglob("*.data")]
    assert len(files) == 3
    assert folder.duration_ns == sum(file.duration_ns for file in files)
    for column in "cpu_ns", "wait_ns", "samples":
        total = sum(file.total("tenants", column, tenant="web") for file in files)
        assert folder.row("tenants", tenant="web")[column] == total > 0
    assert folder.rows("functions", "--victim=web", tenant="batch", function="hot_alpha")
    assert folder.rows("incidents", tenant="web", code="noisy-neighbour", severity="critical")
