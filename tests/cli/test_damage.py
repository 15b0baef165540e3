"""One damaged block costs that block at most. harness/scenes.py has the figures of one second."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness import served
from harness.recording import Recording
from harness.scenes import calm, contended, crowd, scene
from harness.stage import stage

USAGE, BLAME = 0, 3  # as in host/recording/series.h
S = 10**9


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """The first minute has a roll-up, and the ten seconds after it have none."""
    script = scene() + contended(30) + calm(30) + contended(10)
    return stage(tmp_path_factory.mktemp("damage") / "data", script)


def damaged(sound, folder, *blocks):
    """Flips a bit in each of the blocks, given as (series, is a roll-up, second)."""
    path = shutil.copy(sound.path, folder / "damaged")
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        for series, is_rollup, second in blocks:
            [(row, data)] = database.execute(
                "SELECT rowid, rows FROM block WHERE series = ? AND is_rollup = ? AND start_ns = ?",
                (series, is_rollup, second * S),
            )
            flipped = data[:-1] + bytes([data[-1] ^ 1])
            database.execute("UPDATE block SET rows = ? WHERE rowid = ?", (flipped, row))
    return Recording(path)


@pytest.mark.parametrize("block", [(USAGE, 1, 0), (USAGE, 0, 12), (USAGE, 0, 40), (BLAME, 0, 10)])
def test_a_block_or_its_rollup_makes_up_for_the_other(sound, tmp_path, block):
    recording = damaged(sound, tmp_path, block)
    for view in "tenants", "steal", "timeline":
        for window in (), ("--from", 10, "--to", 50):
            assert recording.rows(view, *window) == sound.rows(view, *window)
            assert "are low" not in str(recording.report(view, *window)["warnings"])


@pytest.mark.parametrize(
    "blocks, second", [([(USAGE, 0, 63)], 63), ([(USAGE, 1, 0), (USAGE, 0, 12)], 12)]
)
def test_what_is_lost_is_said_beside_the_rest(virtprof, sound, tmp_path, blocks, second):
    recording = damaged(sound, tmp_path, *blocks)
    assert recording.row("tenants", tenant="batch")["cpu_ns"] == 39 * 600_000_000
    assert recording.rows("exits") == sound.rows("exits")
    [warning] = recording.warnings
    assert re.search(rf"damaged.*usage.* 1\.0 s of these 70\.0 s, first at {second}\.0 s", warning)
    assert recording.report("tenants", "--from", 20, "--to", 60)["warnings"] == []
    for command in (
        ["report"],
        ["report", "--view", "functions"],
        ["top", "-b"],
        ["diff", sound.path],
        ["export", "--format", "folded"],
    ):
        result = virtprof(*command, recording.path)
        assert result.stdout and "damaged: its `usage`" in result.stderr


def test_a_loss_in_a_folder_is_told_by_its_file_and_time_of_day(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    for hour in 0, 3:
        script = served.run_of_serve(16, served.MIDNIGHT_S + 3600 * hour) + served.quiet(10)
        folder = stage(tmp_path / "folder", script)
    live = folder.path / "live.data"
    damaged(Recording(live), tmp_path, (USAGE, 0, 4)).path.replace(live)
    assert (
        f"{live} is damaged: its `usage` rows are missing for 1.0 s of these 20.0 s, "
        "first at 03:00:04,"
    ) in folder.warnings[0]


def test_a_loss_that_only_the_timeline_meets_is_said_there(sound, tmp_path):
    recording = damaged(sound, tmp_path, (USAGE, 0, 12), (USAGE, 0, 13))
    assert recording.rows("tenants") == sound.rows("tenants")
    assert recording.total("timeline", "cpu_ns", tenant="batch") == 38 * 600_000_000
    [warning] = recording.report("timeline")["warnings"]
    assert "2.0 s of these 70.0 s" in warning


def test_what_could_not_be_read_is_not_called_healthy(virtprof, tmp_path):
    quiet = stage(tmp_path / "data", scene() + calm(20))
    assert "Healthy" in virtprof("report", quiet.path).stdout
    summary = virtprof("report", damaged(quiet, tmp_path, (USAGE, 0, 3)).path).stdout
    assert "Healthy" not in summary and "damaged" in summary


def test_a_page_of_zeroes_costs_only_the_blocks_in_it(virtprof, tmp_path):
    recording = stage(tmp_path / "data", scene() + crowd(100) + contended(20))
    with closing(sqlite3.connect(recording.path)) as database:
        [(data,)] = database.execute(
            "SELECT rows FROM block WHERE series = ? AND start_ns = 0", [USAGE]
        )
    whole = recording.path.read_bytes()
    page = whole.rindex(data) // 4096 * 4096
    recording.path.write_bytes(whole[:page] + bytes(4096) + whole[page + 4096 :])
    [lost] = re.findall(r"`usage` rows are missing for (\d+)\.0 s", str(recording.warnings))
    assert 0 < int(lost) < 5
    assert recording.row("tenants", tenant="batch")["cpu_ns"] == (20 - int(lost)) * 600_000_000
    for command in ["report"], ["top", "-b"], ["export", "--format", "html"]:
        assert "web-01" in virtprof(*command, recording.path).stdout


def test_a_damaged_description_is_refused_with_its_cause(virtprof, sound, tmp_path):
    with closing(sqlite3.connect(sound.path)) as database:
        [(page,)] = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'meta'")
    whole, path = sound.path.read_bytes(), tmp_path / "damaged"
    path.write_bytes(whole[: (page - 1) * 4096] + bytes(4096) + whole[page * 4096 :])
    for command in ["report"], ["top", "-b"], ["export", "--format", "pprof", "-o", tmp_path / "p"]:
        stderr = virtprof(*command, path, status=1).stderr
        assert "is corrupt" in stderr and "copy it again" in stderr
