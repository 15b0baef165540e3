"""A window has what was there then: its own tenants, and its own warnings."""

import json
import lzma
import sqlite3
from contextlib import closing

import pytest

from harness.program import DATA
from harness.recording import Recording
from harness.scenes import calm, scene
from harness.stage import stage

# Ten seconds each: before `late` and the second `batch`, with them, and after `late` has gone.
SCRIPT = f"""{scene()}
warning id=1 text=always time_ns=0
tenant id=3 gone_ns=5s
{calm(10)}
tenant id=30 name=late key=container/late kind=container
tenant id=31 name=batch key=container/31 kind=container
warning id=2 text=once time_ns=12s last_ns=12s
warning id=3 text=about-late time_ns=15s tenant=30
warning id=4 text=onward time_ns=19s
{calm(10)}
tenant id=30 gone_ns=19s
warning id=5 text=at-the-end time_ns=29s last_ns=29s
{calm(10)}
"""
TENANTS = [
    {"vm/2", "vm/4", "container/3"},
    {"vm/2", "vm/4", "container/31", "container/late"},
    {"vm/2", "vm/4", "container/31"},
]
WARNINGS = [
    ["always"],
    ["always", "once", "about-late", "onward"],
    ["always", "onward", "at-the-end"],
]


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    return stage(tmp_path_factory.mktemp("windows") / "data", SCRIPT)


def keys(report):
    return {row["tenant_key"] for row in report["rows"]}


@pytest.mark.parametrize("part", range(3))
def test_a_window_has_only_its_own_tenants_and_warnings(story, part):
    report = story.report("tenants", "--from", 10 * part, "--to", 10 * part + 10)
    assert (keys(report), report["warnings"]) == (TENANTS[part], WARNINGS[part])


def test_the_whole_recording_has_them_all(story):
    assert keys(story.report("tenants")) == set().union(*TENANTS)
    assert story.warnings == ["always", "once", "about-late", "onward", "at-the-end"]


def test_each_frame_of_top_has_only_its_own(virtprof, story):
    lines = virtprof("top", story.path, "--format", "json").stdout.splitlines()
    frames = [json.loads(line) for line in lines]
    assert [keys(frame) for frame in frames] == TENANTS
    assert [frame["warnings"] for frame in frames] == WARNINGS


def test_top_prints_each_warning_when_it_comes(virtprof, story):
    assert virtprof("top", "-b", "-n", 1, story.path).stderr == "warning: always\n"
    printed = virtprof("top", "-b", story.path).stderr.splitlines()
    assert printed == [f"warning: {text}" for text in story.warnings]


@pytest.mark.parametrize("option", ["--tenant", "--victim"])
def test_a_tenant_that_was_not_there_is_not_called_healthy(virtprof, story, option):
    for window in ["--to", 10], ["--from", 20]:
        report = virtprof("report", story.path, option, "late", *window).stdout
        assert "no such tenant existed" in report and "Healthy" not in report
    assert "Healthy" in virtprof("report", story.path, option, "late", "--to", 20).stdout


def test_a_namesake_of_another_time_is_in_nobodys_way(story):
    assert keys(story.report("tenants", "--victim", "batch", "--from", 10)) == {"container/31"}


def test_format_1_has_births_from_its_rows_and_warnings_at_their_times(tmp_path):
    """Today's blocks go into the old file's tables."""
    usage = "usage tenant={} role=task cpu_ns=1ms\n".format
    rows = stage(tmp_path / "rows", f"{usage(3)}seconds 10\n{usage(4)}seconds 10\n")
    old = Recording(tmp_path / "old")
    old.path.write_bytes(lzma.decompress((DATA / "format-1.data.xz").read_bytes()))
    with closing(sqlite3.connect(old.path, isolation_level=None)) as database:
        database.execute("ATTACH ? AS new", [str(rows.path)])
        for table in "interval", "block", "name":
            database.executescript(
                f"DELETE FROM main.{table}; INSERT INTO main.{table} SELECT * FROM new.{table}"
            )
        database.executescript(
            "DELETE FROM main.tenant; INSERT INTO main.tenant (id, key, kind) VALUES"
            " (2, 'idle', 'vm'), (3, 'early', 'vm'), (4, 'late', 'vm');"
            "DELETE FROM main.warning; INSERT INTO main.warning VALUES"
            " ('at the start', 0), ('at 5 s', 5e9), ('after the end', 20e9),"
            " ('CPU 1 went offline during the recording', 6e9), ('at 15 s', 15e9)"
        )
    first, second = old.report("tenants", "--to", 10), old.report("tenants", "--from", 10)
    assert (keys(first), keys(second)) == ({"idle", "early"}, {"idle", "early", "late"})
    lasting = ["at the start", "at 5 s", "after the end"]
    assert first["warnings"] == [*lasting, "CPU 1 went offline during the recording"]
    assert second["warnings"] == [*lasting, "at 15 s"]
