"""A recording of each format version opens, whole. They were made in the lab, and never change."""

import lzma

import pytest

from harness.program import DATA
from harness.recording import Recording


def unpack(version, folder):
    path = folder / "data"
    path.write_bytes(lzma.decompress((DATA / f"format-{version}.data.xz").read_bytes()))
    return Recording(path)


@pytest.fixture
def format_1(tmp_path):
    """web-01 and the container batch ran spin, and db-02 ran dd, all on CPU 1, for 30 s."""
    return unpack(1, tmp_path)


@pytest.fixture
def format_2(tmp_path):
    """web-01, and batch under a limit of 0.2, ran spin on CPU 1 for 12 s. Docker was asked for
    another container, late, at 3.3 s."""
    return unpack(2, tmp_path)


def test_format_1_keeps_its_totals_and_its_blame(format_1):
    assert format_1.duration_ns == pytest.approx(30e9, rel=0.01)
    ran = {row["tenant"]: row["run_ns"] for row in format_1.rows("cpus", cpu=1)}
    assert format_1.share(ran["web-01"] + ran["db-02"] + ran["batch"]) == pytest.approx(1, abs=0.01)
    blamed = format_1.row("steal", victim="web-01", role="vcpu", culprit="batch")
    assert blamed["wait_ns"] == pytest.approx(ran["batch"], rel=0.01)
    vcpus = {(row["tenant"], row["host_tid"]) for row in format_1.rows("vcpus")}
    assert vcpus == {("web-01", 419), ("db-02", 425), ("db-02", 426)}


def test_format_1_keeps_its_exits_and_its_names(format_1):
    assert format_1.row("exits", tenant="web-01", reason="msr")["count"] == 3037
    process = format_1.row("processes", tenant="batch")
    assert (process["pid"], process["user"], process["samples"]) == (1, "app", 1156)
    assert format_1.rows("functions", "--victim", "web-01")[0]["function"] == "hot_alpha"
    assert (
        format_1.row("functions", tenant="db-02", function="chacha_permute")["self_samples"] == 211
    )


def test_format_2_keeps_the_totals_that_schedstat_gave(format_2):
    for tenant, run, wait in ("web-01", 0.7207, 0.2793), ("batch", 0.1995, 0.8000):
        row = format_2.row("tenants", tenant=tenant)
        shares = format_2.share(row["cpu_ns"]), format_2.share(row["wait_ns"])
        assert shares == pytest.approx((run, wait), abs=0.002)
    assert format_2.total("steal", "wait_ns", victim="batch", cause="quota") > 0
    assert format_2.rows("functions", "--tenant", "batch")[0]["function"] == "hot_alpha"


def test_format_2_keeps_its_times_of_birth_and_its_warning(format_2):
    assert not format_2.rows("tenants", "--to", 3, tenant="late")
    assert format_2.rows("tenants", "--from", 10, tenant="late")
    assert "/nowhere" in format_2.report("tenants", "--from", 10)["warnings"][0]
